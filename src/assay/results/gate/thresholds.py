"""The thresholds in the eval's `gate`."""

from collections.abc import Iterator, Mapping
from math import inf, log

import numpy as np
import polars as pl

from assay.core.metrics import ALL, HOLDOUT, NO_FIGURE, SLACK, Figure, Metric, Metrics
from assay.core.stats.intervals import Interval, quantile_interval
from assay.core.stats.paired import difference_interval
from assay.evals.config import Limits
from assay.results.gate.system_results import SystemResults, decide, named
from assay.results.record.figures import interval_of, quantile
from assay.results.record.summary import Ruling
from assay.results.record.tallies import excused


def threshold_rulings(results: SystemResults) -> Iterator[Ruling]:
    run = results.run
    splits = {case.split for case in run.cases}
    for metric, threshold in run.eval.gate.items():
        if "dev" in splits:
            yield from _absolute(results, metric, ALL, threshold)
            yield from _relative(results, metric, ALL, threshold)
        if "holdout" in splits:
            yield from _absolute(results, metric, HOLDOUT, threshold)
            yield from _relative(results, metric, HOLDOUT, threshold)
        for tag, limits in threshold.tags.items():
            rulings = [
                *_absolute(results, metric, f"tag:{tag}", limits),
                *_relative(results, metric, f"tag:{tag}", limits),
            ]
            if (run.plan.tags and tag not in run.plan.tags) or run.plan.case_ids:
                untested = {
                    "verdict": "untested",
                    "reason": f"{named(metric, f'tag:{tag}')} is not held to its limit in this part of the set",
                }
                rulings = [ruling.model_copy(update=untested | {"within_noise": False}) for ruling in rulings]
            yield from rulings


def _absolute(results: SystemResults, metric: str, slice_name: str, limits: Limits) -> Iterator[Ruling]:
    if limits.min is None and limits.max is None:
        return
    figure = results.figures.get(slice_name, {}).get(metric, NO_FIGURE)
    declared = results.run.plan.metrics[metric]
    least, most = _extremes(results, metric, slice_name, limits.confidence)
    for rule, limit in (("min", limits.min), ("max", limits.max)):
        if limit is None:
            continue
        if rule == "min":
            verdict = decide(surely_holds=least.low >= limit - SLACK, may_hold=most.low >= limit - SLACK)
        else:
            verdict = decide(surely_holds=most.high <= limit + SLACK, may_hold=least.high <= limit + SLACK)
        demand = declared.format(limit, 4) + (f" with {limits.confidence:.0%} confidence" if limits.confidence else "")
        needs = demand if rule == "min" else f"at most {demand}"
        reason = f"{named(metric, slice_name)} is {_apart(figure, declared, limit)}, needs {needs}"
        if figure.value is None and verdict != "fail":
            verdict, reason = "incomplete", f"{named(metric, slice_name)} has no results, needs {needs}"
        elif verdict == "incomplete":
            reason += f", but {figure.missing:,} missing result{'s' * (figure.missing != 1)} could decide it"
        ruling = Ruling(
            rule=rule,
            metric=metric,
            slice=slice_name,
            verdict=verdict,
            needs=f"{'≥' if rule == 'min' else '≤'} {demand}",
            reason=reason,
            limit=limit,
            within_noise=figure.low is not None and figure.high is not None and figure.low < limit < figure.high,
        )
        yield (
            held_to_people(ruling, results.corrected.get(slice_name, {}), results.run.plan.metrics)
            if verdict == "pass"
            else ruling
        )


def held_to_people(ruling: Ruling, corrected: Mapping[str, Figure], metrics: Metrics) -> Ruling:
    """A pass by a lenient judge is none: it fails where all of the corrected interval misses the limit."""
    # No case passes every trial more often than it passes one.
    metric = "pass_rate" if (ruling.metric, ruling.rule) == ("pass_all", "min") else ruling.metric
    figure, limit = corrected.get(metric), ruling.limit
    if limit is None or not figure or figure.value is None or figure.low is None or figure.high is None:
        return ruling
    sign, nearest = (1, figure.high) if ruling.rule == "min" else (-1, figure.low)
    if sign * (figure.value - limit) >= -SLACK:
        return ruling
    reason = f"{ruling.reason}, but people would say {figure.format(metrics[metric])}"
    if sign * (nearest - limit) < -SLACK:
        return ruling.model_copy(update={"verdict": "fail", "reason": reason, "within_noise": False})
    return ruling.model_copy(update={"reason": reason, "is_caution": True})


def _apart(figure: Figure, declared: Metric, limit: float) -> str:
    """With enough decimals that a near miss doesn't read as the limit itself."""
    decimals = 1
    while (
        decimals < 4 and figure.value != limit and declared.format(figure.value, decimals) == declared.format(limit, 4)
    ):
        decimals += 1
    return figure.format(declared, decimals)


def _extremes(
    results: SystemResults, metric: str, slice_name: str, confidence: float | None
) -> tuple[Interval, Interval]:
    """The metric at its least and at its most. Each is a point, or with `confidence` an interval."""
    cases = results.record.cases_in(slice_name)
    if (declared := results.run.plan.metrics[metric]).kind == "percentile":
        return _latency_extremes(results, declared, cases, confidence)
    bounds = results.bounds(metric, cases)
    if bounds.is_empty():
        return Interval(-inf, -inf), Interval(inf, inf)
    return _estimate(declared, bounds, "least", confidence), _estimate(declared, bounds, "most", confidence)


def _estimate(metric: Metric, bounds: pl.DataFrame, column: str, confidence: float | None) -> Interval:
    values, results = bounds[column].to_numpy(), bounds["results"].to_numpy()
    value = float((values * results).sum() if metric.kind == "count" else values.mean())
    if not confidence or metric.kind == "count" or abs(value) == inf:
        return Interval(value, value)
    interval = interval_of(metric, len(values), values.sum(), (values**2).sum(), results.sum(), confidence)
    return interval or Interval(*metric.range)


def _latency_extremes(
    results: SystemResults, metric: Metric, cases: pl.DataFrame, confidence: float | None
) -> tuple[Interval, Interval]:
    answers = results.side.tallies.answers
    assert answers is not None
    if metric.column not in answers:
        return Interval(-inf, -inf), Interval(inf, inf)
    latencies, q = answers.join(cases, on="case_id")[metric.column], metric.quantile
    counted = max(0, latencies.null_count() - excused(len(latencies), results.run.eval.allow_errors))
    known = np.sort(latencies.drop_nulls().to_numpy())
    if not len(known):
        return Interval(-inf, -inf), Interval(inf, inf)

    def estimate(values: np.ndarray) -> Interval:
        if not confidence:
            return Interval(quantile(values, q), quantile(values, q))
        low, high = quantile_interval(values, q, confidence)
        # With too few values, even the most extreme one is no bound.
        reach = log((1 - confidence) / 2) / len(values)
        return Interval(low if log(1 - q) <= reach else 0, high if log(q) <= reach else inf)

    return estimate(np.concatenate([np.zeros(counted), known])), estimate(
        np.concatenate([known, np.full(counted, inf)])
    )


def _relative(results: SystemResults, metric: str, slice_name: str, limits: Limits) -> Iterator[Ruling]:
    name, declared = named(metric, slice_name), results.run.plan.metrics[metric]
    for rule, limit in (("max_drop", limits.max_drop), ("max_ratio", limits.max_ratio)):
        if limit is None:
            continue
        way = "rise" if declared.is_score and declared.lower_is_better else "drop"
        needs = f"{way} ≤ {declared.format(limit, 4)}" if rule == "max_drop" else f"≤ {limit:g}× baseline"
        ruling = {"rule": rule, "metric": metric, "slice": slice_name, "needs": needs}
        if not (results.compares_holdout if slice_name == HOLDOUT else results.baseline):
            which = " that ran it" if slice_name == HOLDOUT else ""
            yield Ruling(**ruling, verdict="untested", reason=f"{rule} on {name} waits for a baseline{which}")
            continue
        before, least, most = _paired_extremes(results, metric, slice_name, limits.confidence)
        if before is None:
            yield Ruling(**ruling, verdict="incomplete", reason=f"{name} has no results to compare with the baseline")
            continue
        if rule == "max_drop" and way == "rise":
            ceiling = before + limit + SLACK
            verdict = decide(surely_holds=most.high <= ceiling, may_hold=least.high <= ceiling)
        elif rule == "max_drop":
            floor = before - limit - SLACK
            verdict = decide(surely_holds=least.low >= floor, may_hold=most.low >= floor)
        else:
            ceiling = before * limit + SLACK
            verdict = decide(surely_holds=most.high <= ceiling, may_hold=least.high <= ceiling)
        now = results.figures.get(slice_name, {}).get(metric, NO_FIGURE)
        reason = f"{name} went from {declared.format(before)} to {declared.format(now.value)}, needs {needs}"
        reason += f", but {now.missing:,} missing results could decide it" if verdict == "incomplete" else ""
        yield Ruling(**ruling, verdict=verdict, reason=reason)


def _paired_extremes(
    results: SystemResults, metric: str, slice_name: str, confidence: float | None
) -> tuple[float | None, Interval, Interval]:
    """The baseline's value, and today's extremes, on the cases that both have."""
    assert results.baseline
    if (declared := results.run.plan.metrics[metric]).kind == "percentile":
        before = results.baseline.profile.latencies.get(slice_name, {}).get(metric)
        return before, *_extremes(results, metric, slice_name, confidence)
    pairs = results.against_baseline(metric, slice_name)
    if pairs.is_empty():
        return None, Interval(-inf, -inf), Interval(inf, inf)
    before = _estimate(declared, pairs, "before", None).low

    def estimate(column: str) -> Interval:
        if not (confidence and declared.is_rate):
            return _estimate(declared, pairs, column, confidence)
        low, high = difference_interval((pairs[column] - pairs["before"]).to_numpy(), confidence)
        return Interval(before + low, before + high)

    return before, estimate("least"), estimate("most")
