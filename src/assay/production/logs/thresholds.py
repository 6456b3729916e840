"""The gate's thresholds, as far as logged answers can be held to them."""

from collections.abc import Iterator, Sequence

import polars as pl

from assay.core.errors import listed
from assay.core.metrics import LATENCIES, MEAN, SLACK, Figure
from assay.core.stats.intervals import Interval, wilson
from assay.evals.config import Eval
from assay.evals.scorer import metrics_of
from assay.production.logs.summary import IngestSummary
from assay.production.logs.traffic import Traffic
from assay.results.gate.system_results import decide
from assay.results.record.figures import quantile
from assay.results.record.summary import Ruling


def log_rulings(config: Eval, traffic: Traffic, batch_ids: Sequence[str], summary: IngestSummary) -> Iterator[Ruling]:
    """One for each `min` and `max`. Limits for a tag, or against the baseline, are about the set's own cases."""
    declared = metrics_of(config.scorers)
    deciding = [name for name, scorer in config.scorers.items() if scorer.role == "hard"]
    unused = [name for name in deciding if name in summary.not_applicable]
    for metric, limits in config.gate.items():
        figure = summary.metrics.get(metric) or _measured(metric, traffic, batch_ids, summary)
        for rule, limit in (("min", limits.min), ("max", limits.max)):
            if limit is None:
                continue
            demand = declared[metric].format(limit, 4)
            about = {
                "rule": rule,
                "metric": metric,
                "limit": limit,
                "needs": f"{'≥' if rule == 'min' else '≤'} {demand}",
            }
            if not figure:
                yield Ruling(**about, verdict="untested", reason=f"{metric} can't be measured on these answers")
                continue
            least, most = _extremes(figure, limits.confidence if metric in summary.metrics else None)
            if rule == "min":
                verdict = decide(surely_holds=least.low >= limit - SLACK, may_hold=most.low >= limit - SLACK)
            else:
                verdict = decide(surely_holds=most.high <= limit + SLACK, may_hold=least.high <= limit + SLACK)
            reason = f"{metric} is {figure.format(declared[metric])}, needs {'at most ' * (rule == 'max')}{demand}"
            if (metric, verdict) == ("pass_rate", "pass") and (unused or not summary.metrics.keys() & deciding):
                # The scorers that do apply can fail an answer, but can't pass it in the others' place.
                lacking = listed(unused) or "any scorer that tells a right answer"
                yield Ruling(**about, verdict="untested", reason=f"{reason}, but that is without {lacking}")
            else:
                is_near = figure.low is not None and figure.high is not None and figure.low < limit < figure.high
                yield Ruling(**about, verdict=verdict, reason=reason, within_noise=is_near)


def _extremes(figure: Figure, confidence: float | None) -> tuple[Interval, Interval]:
    """With every missing result a fail, and with every one a pass."""
    size, total = figure.n + figure.missing, (figure.value or 0) * figure.n
    least, most = total / size, (total + figure.missing) / size
    if confidence:
        return wilson(least, size, confidence), wilson(most, size, confidence)
    return Interval(least, least), Interval(most, most)


def _measured(metric: str, traffic: Traffic, batch_ids: Sequence[str], summary: IngestSummary) -> Figure | None:
    scorer, _, part = metric.partition(".")
    if metric == "violations":
        return Figure(value=summary.violations, n=summary.checked, missing=0)
    if part == MEAN:
        is_own = (pl.col("scorer") == scorer) & ~pl.col("status").is_in(["error", "skipped"])
        pieces = [traffic.scores(batch_id, "value", where=is_own)["value"] for batch_id in batch_ids]
    elif metric == "cost_per_case" or metric.startswith("latency_"):
        column = metric.partition("_")[0]
        pieces = [traffic.requests(batch_id, column)[column] for batch_id in batch_ids]
    else:
        return None
    if not len(values := pl.concat(pieces).drop_nulls().sort().to_numpy()):
        return None
    value = quantile(values, LATENCIES[metric].quantile) if metric in LATENCIES else float(values.mean())
    return Figure(value=value, n=len(values), missing=0)
