"""The corrected rate: beside what the judge said of a run, an estimate of what people would say."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import hypot, sqrt

import numpy as np
import orjson
import polars as pl

from assay.calibration.agreement import Agreement, confusion
from assay.calibration.labels import TRIAL_COLUMNS, Label, consensus, label_in, read_labels, standing
from assay.core.metrics import ALL, HOLDOUT, MEAN, Figure, Metric
from assay.core.stats.agreement import Confusion, Counts, Estimate, corrected_rate
from assay.core.stats.distributions import student_critical
from assay.core.stats.intervals import wilson
from assay.results.gate.thresholds import held_to_people
from assay.results.record.figures import Figures
from assay.results.record.plan import Plan
from assay.results.record.stored import RunRecord, StoredRun, published
from assay.results.record.summary import OVERTURNED, Finding, Summary
from assay.results.record.tallies import CASE_MEAN
from assay.results.run_spec import RunSpec
from assay.store.store import Store
from assay.store.tables import CALIBRATIONS, SCORES

FEWEST_RANDOM_LABELS = 10

_FAILS = pl.col("status").is_in(["fail", "skipped"]) & (pl.col("role") != "measure")


def with_corrected(run: StoredRun) -> Summary:
    """The stored summary, with corrected rates from the labels that exist now."""
    summary = run.summary.model_copy(deep=True)
    for name, figures in corrected_figures(run).items():
        summary.systems[name].corrected = figures[ALL]
        for ruling in summary.systems[name].rulings:
            if ruling.verdict == "pass" and ruling.slice == ALL and ruling.limit is not None:
                now = held_to_people(ruling, figures[ALL], run.plan.metrics)
                if now.verdict == "fail":
                    again = f"This pass no longer holds, and --rescore {run.plan.run_id[:8]} gives the verdict anew"
                    summary.findings.insert(0, Finding(kind=OVERTURNED, system=name, message=f"{now.reason}. {again}"))
    return summary


def gated_slices(run: RunSpec) -> list[str]:
    tags = {f"tag:{tag}" for threshold in run.eval.gate.values() for tag in threshold.tags}
    return [ALL, *[HOLDOUT] * run.plan.holdout, *sorted(tags)]


def corrected_figures(record: RunRecord, slices: Sequence[str] = (ALL,)) -> dict[str, Figures]:
    """By system, slice and metric: each criterion's rate, a scale's mean, and the pass rate."""
    if record.plan.trust.state not in ("calibrated", "uncalibrated"):
        return {}
    curated, spot_checks = _agreements(record), _spot_checks(record)
    if not curated and spot_checks.is_empty():
        return {}
    figures: dict[str, Figures] = {}
    for system in record.plan.systems:
        columns = [*TRIAL_COLUMNS, "scorer", "role", "judged", "status", "value"]
        scores = record.read(SCORES, columns, system, pl.col("judged") | _FAILS)
        labels, outcomes = spot_checks.filter(system=system), record.tallies(system)
        figures[system] = {
            where: _corrected(
                record.plan,
                scores.join(cases, on="case_id", how="semi"),
                outcomes.of("pass_rate", cases),
                labels,
                curated,
            )
            for where in slices
            for cases in [record.cases_in(where)]
        }
    return figures


def _corrected(
    plan: Plan, scores: pl.DataFrame, outcomes: pl.DataFrame, labels: pl.DataFrame, curated: Mapping[str, Agreement]
) -> dict[str, Figure]:
    figures: dict[str, Figure | None] = {}
    pass_rates = []
    for (name, role), every in scores.filter("judged").group_by("scorer", "role", maintain_order=True):
        agreement, own_labels = curated.get(name), labels.filter(criterion=name)
        table = agreement.unguided_table if agreement else None
        own = every.filter(pl.col("status").is_in(["pass", "fail", "skipped"]))
        if agreement and agreement.unguided_grades:
            mean = f"{name}.{MEAN}"
            figures[mean] = _corrected_mean(every, agreement.unguided_grades, plan.metrics[mean])
        if plan.metrics[f"{name}.{MEAN}"].is_score and not own.filter(pl.col("status") != "skipped").height:
            continue
        figures[name] = corrected_figure(own, _against(own, own_labels), table)
        if role != "measure":
            # An answer that another scorer fails is lost whatever people say of this criterion.
            lost = scores.filter(_FAILS, pl.col("scorer") != name).select(*TRIAL_COLUMNS, lost=True).unique()
            own = own.join(lost, on=TRIAL_COLUMNS, how="left")
            own = own.with_columns(status=pl.when("lost").then(pl.lit("skipped")).otherwise("status"))
            if figure := corrected_figure(own, _against(own, own_labels), table):
                pass_rates.append(_over_all_cases(figure, own, outcomes))
    figures["pass_rate"] = min(pass_rates, key=lambda figure: figure.high or 0, default=None)
    return {name: figure for name, figure in figures.items() if figure}


def _over_all_cases(figure: Figure, scores: pl.DataFrame, outcomes: pl.DataFrame) -> Figure:
    """With the cases that the criterion does not apply to, as they were scored."""
    rest = outcomes.join(scores, on="case_id", how="anti").select(CASE_MEAN).to_series().drop_nulls().to_numpy()
    own = scores["case_id"].n_unique()
    value, low, high = (
        ((end or 0) * own + rest.sum()) / (own + len(rest)) for end in (figure.value, figure.low, figure.high)
    )
    return Figure(value=value, low=low, high=high, n=figure.n, missing=0)


def _corrected_mean(scores: pl.DataFrame, grades: Counts, metric: Metric) -> Figure | None:
    """The judged mean, moved by how much higher or lower people graded the labelled answers."""
    least, most = metric.range
    graded = scores.filter((pl.col("status") == "skipped") | pl.col("value").is_not_null())
    means = graded.group_by("case_id").agg(pl.col("value").fill_null(least).mean())["value"].to_numpy()
    gaps = np.repeat(np.subtract.outer(*[np.arange(len(grades))] * 2).ravel(), np.ravel(grades))
    if len(gaps) < FEWEST_RANDOM_LABELS or len(means) < 2:
        return None
    reached = 1 - graded["value"].null_count() / graded.height
    value = means.mean() + reached * gaps.mean()
    error = student_critical(0.95, min(len(means), len(gaps)) - 1) * hypot(
        means.std(ddof=1) / sqrt(len(means)), reached * gaps.std(ddof=1) / sqrt(len(gaps))
    )
    value, low, high = np.clip([value, value - error, value + error], least, most).tolist()
    return Figure(value=value, low=low, high=high, n=len(gaps), missing=0)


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
            # Where the estimate is cut off at 0 or 1, its interval would claim more than the judged rate's does.
            least, most = wilson(rate := yes / reached, judged)
            value, low, high = estimate
            if not is_random:
                estimate = Estimate(
                    value, max(0, min(low, value - rate + least)), min(1, max(high, value + most - rate))
                )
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
    """A run, and back through those whose answers it reused under the same judge.

    An earlier judge's spot check may have answered another question, and the new judge may be tuned to it.
    """

    def criteria(plan: Plan) -> dict[str, str]:
        return {name: each for name, each in plan.scorers.items() if name not in plan.config.get("checks", {})}

    yield plan.run_id
    while plan.reused_from:
        earlier = published(store, plan.reused_from)
        if earlier and criteria(earlier.plan) != criteria(plan):
            return
        yield plan.reused_from
        if not earlier:
            return
        plan = earlier.plan


def _spot_checks(record: RunRecord) -> pl.DataFrame:
    labels = read_labels(record.store, record.plan.eval, with_content=False).filter(sampling="random")
    if labels.is_empty():
        return labels
    return labels.filter(pl.col("run_id").is_in(list(lineage(record.store, record.plan))))


def _against(scores: pl.DataFrame, labels: pl.DataFrame) -> Confusion:
    said: dict[tuple[str, int, str], list[Label]] = defaultdict(list)
    judged = scores.filter(pl.col("status") != "skipped")
    for row in labels.join(judged, on=TRIAL_COLUMNS, maintain_order="left").iter_rows(named=True):
        said[row["case_id"], row["trial"], row["status"]].append(label_in(row))
    return confusion(
        (consensus(last), status == "pass") for (_, _, status), every in said.items() if (last := standing(every))
    )


def _agreements(record: RunRecord) -> Mapping[str, Agreement]:
    if not (wanted := record.plan.trust.calibration):
        return {}
    files = {key: size for key, size in record.store.files(CALIBRATIONS, record.plan.eval).items() if wanted in key}
    stored = record.store.read_files(CALIBRATIONS, files, ["criteria"])["criteria"]
    return {name: Agreement(**each) for text in stored for name, each in orjson.loads(text).items()}
