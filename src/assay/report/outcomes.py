"""How each case fared in a run, worst first, and why. Outputs that can't hold every case choose from these."""

from collections.abc import Sequence

import polars as pl

from assay.results.record.reader import HIDDEN, Reader
from assay.results.record.stored import StoredRun
from assay.store.tables import ANSWERS, SCORES

REASON_LENGTH = 400


def case_outcomes(run: StoredRun, system: str) -> pl.DataFrame:
    """A row per case: its trials by outcome, and whether it crossed a boundary, broke or was fixed."""
    outcome, comparison = pl.col("outcome"), run.summary.systems[system].comparison
    return (
        run.read(ANSWERS, ["case_id", "outcome", "violated"], system)
        .group_by("case_id")
        .agg(
            passed=(outcome == "pass").sum(),
            failed=(outcome == "fail").sum(),
            missing=(outcome == "missing").sum(),
            crossed=pl.col("violated").any(),
        )
        .with_columns(
            broke=pl.col("case_id").is_in(comparison.broke if comparison else []),
            fixed=pl.col("case_id").is_in(comparison.fixed if comparison else []),
        )
    )


def worst_first(outcomes: pl.DataFrame) -> pl.DataFrame:
    """Crossed boundaries, then what broke since the baseline, then what fails most often, then what is missing."""
    failed, missing = pl.col("failed"), pl.col("missing")
    share = failed / pl.max_horizontal(failed + pl.col("passed") + missing, 1)
    return outcomes.sort("crossed", "broke", share, missing, "fixed", "case_id", descending=[True] * 5 + [False])


def reasons(run: StoredRun, system: str, case_ids: Sequence[str]) -> dict[str, list[str]]:
    """By case, the different reasons why its answers failed or are missing."""
    found: dict[str, dict[str, None]] = {}
    status, reader = pl.col("status"), Reader(run.store)
    for rows in reader.rows(run, ANSWERS, run.files(ANSWERS, system), case_ids, ["status", "error"]):
        for case_id, split, state, error in rows.filter(status != "ok").iter_rows():
            why = "the answer was cut off" if state == "truncated" else error if split == "dev" else HIDDEN
            found.setdefault(case_id, {})[(why or "no answer")[:REASON_LENGTH]] = None
    for rows in reader.rows(run, SCORES, run.files(SCORES, system), case_ids, ["scorer", "role", "status", "reason"]):
        unmet = rows.filter(status.is_in(["fail", "error"]), pl.col("role") != "measure")
        for case_id, split, scorer, _, state, reason in unmet.iter_rows():
            why = (reason or state) if split == "dev" else HIDDEN
            found.setdefault(case_id, {})[f"{scorer}: {why[:REASON_LENGTH]}"] = None
    return {case_id: list(texts) for case_id, texts in found.items()}
