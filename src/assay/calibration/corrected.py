"""The corrected rate: beside what the judge said of a run, an estimate of what people would say."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import hypot

import orjson
import polars as pl

from assay.calibration.agreement import confusion
from assay.calibration.labels import TRIAL_COLUMNS, Label, consensus, label_in, standing
from assay.core.metrics import Figure
from assay.core.stats.agreement import Confusion, Estimate, corrected_rate
from assay.core.stats.intervals import wilson
from assay.results.record.plan import Plan
from assay.results.record.stored import RunRecord, StoredRun, published
from assay.results.record.summary import Summary
from assay.store.store import Store
from assay.store.tables import CALIBRATIONS, LABELS, SCORES

FEWEST_RANDOM_LABELS = 10


def with_corrected(run: StoredRun) -> Summary:
    """The stored summary, with corrected rates from the labels that exist now."""
    summary = run.summary.model_copy(deep=True)
    fill_corrected(run, summary)
    return summary


def fill_corrected(record: RunRecord, summary: Summary) -> None:
    if summary.judge.state not in ("calibrated", "uncalibrated"):
        return
    curated, spot_checks = _calibration_tables(record), _spot_checks(record)
    if not curated and spot_checks.is_empty():
        return
    counts = pl.col("judged") & (pl.col("split") == "dev") & pl.col("status").is_in(["pass", "fail", "skipped"])
    scores = record.read(SCORES, [*TRIAL_COLUMNS, "scorer", "status"], where=counts)
    for (system, name), own in scores.group_by("system", "scorer", maintain_order=True):
        labels = spot_checks.filter(system=system, criterion=name)
        if figure := corrected_figure(own, _against(own, labels), curated.get(name)):
            summary.systems[system].corrected[name] = figure


def corrected_figure(scores: pl.DataFrame, sampled: Confusion, curated: Confusion | None) -> Figure | None:
    """From one system's scores on one criterion. Labels drawn at random from those very answers come first."""
    status = pl.col("status")
    cases = scores.group_by("case_id").agg(yes=(status == "pass").mean(), reached=(status != "skipped").mean())
    yes, reached = round(float(cases["yes"].sum()), 10), round(float(cases["reached"].sum()), 10)
    # Repeats of a case are not independent, so cases set the size.
    judged = cases.filter(pl.col("reached") > 0).height
    tables = [(sampled, True)] * (sampled.n >= FEWEST_RANDOM_LABELS) + ([(curated, False)] if curated else [])
    for table, is_random in tables if judged else ():
        if estimate := corrected_rate(yes / reached * judged, judged, table, is_random):
            value, low, high = _with_skipped(estimate, reached / cases.height, cases.height)
            return Figure(value=value, low=low, high=high, n=table.n, missing=0)
    return None


def _with_skipped(estimate: Estimate, share: float, cases: int) -> Estimate:
    """Answers that failed a check never reached the judge. They count as failing here as in the judged rate."""
    if share == 1:
        return estimate
    (rate, low, high), (least, most) = estimate, wilson(share, cases)
    below, above = (
        hypot(share * (rate - low), rate * (share - least)),
        hypot(share * (high - rate), rate * (most - share)),
    )
    return Estimate(rate * share, max(0.0, rate * share - below), min(1.0, rate * share + above))


def lineage(store: Store, plan: Plan) -> Iterator[str]:
    """A run, and back through those whose answers it reused."""
    yield plan.run_id
    while plan.reused_from:
        yield plan.reused_from
        if not (earlier := published(store, plan.reused_from)):
            return
        plan = earlier.plan


def _spot_checks(record: RunRecord) -> pl.DataFrame:
    columns = [*TRIAL_COLUMNS, "answer_key", "criterion", "verdict", "by", "at", "sampling", "run_id", "question"]
    labels = record.store.read(LABELS, record.plan.eval, columns).filter(sampling="random")
    if labels.is_empty():
        return labels
    return labels.filter(pl.col("run_id").is_in(list(lineage(record.store, record.plan)))).sort("at")


def _against(scores: pl.DataFrame, labels: pl.DataFrame) -> Confusion:
    said: dict[tuple[str, int, str], list[Label]] = defaultdict(list)
    judged = scores.filter(pl.col("status") != "skipped")
    for row in labels.join(judged, on=TRIAL_COLUMNS, maintain_order="left").iter_rows(named=True):
        said[row["case_id"], row["trial"], row["status"]].append(label_in(row))
    return confusion(
        (consensus(last), status == "pass") for (_, _, status), every in said.items() if (last := standing(every))
    )


def _calibration_tables(record: RunRecord) -> Mapping[str, Confusion]:
    if not (wanted := record.plan.trust.calibration):
        return {}
    files = {key: size for key, size in record.store.files(CALIBRATIONS, record.plan.eval).items() if wanted in key}
    stored = record.store.read_files(CALIBRATIONS, files, ["criteria"])["criteria"]
    return {name: Confusion(**each["unguided_table"]) for text in stored for name, each in orjson.loads(text).items()}
