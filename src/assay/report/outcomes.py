"""How each case fared in a run, worst first, and why. Outputs that can't hold every case choose from these."""

from collections.abc import Sequence

import polars as pl

from assay.results.record.reader import HIDDEN, Reader, among
from assay.results.record.stored import StoredRun
from assay.results.record.summary import Comparison
from assay.store.tables import ANSWERS, SCORES

REASON_LENGTH = 400


def case_outcomes(run: StoredRun, system: str, comparison: Comparison | None) -> pl.DataFrame:
    """A row per case: its trials by outcome, and whether it crossed a boundary, broke or was fixed."""
    outcome = pl.col("outcome")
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
            broke=among(comparison.broke if comparison else []), fixed=among(comparison.fixed if comparison else [])
        )
    )


def worst_first(outcomes: pl.DataFrame) -> pl.DataFrame:
    """Crossed boundaries, then what broke since the baseline, then what fails most often, then what is missing."""
    failed, missing = pl.col("failed"), pl.col("missing")
    share = failed / pl.max_horizontal(failed + pl.col("passed") + missing, 1)
    return outcomes.sort("crossed", "broke", share, missing, "fixed", "case_id", descending=[True] * 5 + [False])


def reasons(run: StoredRun, system: str, case_ids: Sequence[str], reader: Reader) -> dict[str, list[str]]:
    """By case, the different reasons why its answers failed or are missing. A crossed boundary comes first."""
    found: dict[str, dict[str, None]] = {}
    status, wanted = pl.col("status"), among(case_ids)

    def shown(column: str) -> pl.Expr:
        return pl.when(reader.is_shown(run)).then(pl.col(column).str.head(REASON_LENGTH)).otherwise(pl.lit(HIDDEN))

    unfinished = run.read(ANSWERS, ["case_id", "status", shown("error")], system, wanted & (status != "ok"))
    for case_id, state, error in unfinished.rows():
        found.setdefault(case_id, {})["the answer was cut off" if state == "truncated" else error or "no answer"] = None
    is_unmet = wanted & status.is_in(["fail", "error"]) & (pl.col("role") != "measure")
    unmet = run.read(SCORES, ["case_id", "scorer", "role", "status", shown("reason")], system, is_unmet)
    for case_id, scorer, _, state, reason in unmet.sort("role", maintain_order=True).rows():
        found.setdefault(case_id, {})[f"{scorer}: {reason or state}"] = None
    return {case_id: list(texts) for case_id, texts in found.items()}
