"""Figures with intervals, for each metric and slice."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl

from assay.core.metrics import BUILT_IN, LATENCIES, Figure, Metric
from assay.core.stats.intervals import Interval, mean_interval, quantile_interval, rate_interval
from assay.results.record.tallies import CASE_MEAN, Tallies, repeat_metrics

# By slice, then by metric.
Figures = dict[str, dict[str, Figure]]


def figures_of(tallies: Tallies, slices: pl.DataFrame, scorers: Iterable[str]) -> Figures:
    mean = pl.col("mean")
    sums = (
        tallies.every()
        .lazy()
        .with_columns(mean=CASE_MEAN)
        .join(slices.lazy(), on="case_id")
        .group_by("slice", "metric")
        .agg(
            n=mean.count(),
            means=mean.sum(),
            squares=(mean * mean).sum(),
            total=pl.col("total").sum(),
            results=pl.col("scored").sum(),
            missing=pl.col("missing").sum(),
        )
        .collect()
    )
    figures: Figures = defaultdict(dict)
    for slice_name, metric, n, means, squares, total, results, missing in sums.iter_rows():
        if (declared := tallies.declared[metric]).kind == "count":
            figure = _figure(total if n else None, None, n, missing)
        else:
            # Rounded, since the order of a parallel sum must not show in the figures.
            means, squares = round(means, 10), round(squares, 10 if declared.is_rate else 14)
            interval = interval_of(declared, n, means, squares, results)
            figure = _figure(means / n if n else None, interval, n, missing)
        figures[slice_name][metric] = figure
    assert tallies.answers is not None
    times = ["latency"]
    times += ["first_token"] if "first_token" in tallies.answers and tallies.answers["first_token"].count() else []
    for (slice_name,), answers in (
        tallies.answers.select("case_id", *times).join(slices, on="case_id").group_by("slice")
    ):
        for column in times:
            figures[str(slice_name)] |= _latencies(answers, column)
    order = {name: rank for rank, name in enumerate([*BUILT_IN, *scorers, *repeat_metrics(tallies.trials)])}
    return {
        name: dict(sorted(metrics.items(), key=lambda item: (order[item[0].partition(".")[0]], item[0])))
        for name, metrics in sorted(figures.items())
    }


def interval_of(
    metric: Metric, cases: int, means: float, squares: float, results: int, confidence: float = 0.95
) -> Interval | None:
    if not cases:
        return None
    if metric.is_rate:
        return rate_interval(cases, means, squares, results, confidence)
    return mean_interval(cases, means, squares, confidence, metric.range)


def _latencies(answers: pl.DataFrame, column: str) -> dict[str, Figure]:
    timed = answers.drop_nulls(column)
    values, cases, missing = (
        np.sort(timed[column].to_numpy()),
        timed["case_id"].n_unique(),
        answers.height - timed.height,
    )
    return {
        metric: _figure(quantile(values, q), quantile_interval(values, q), cases, missing)
        if cases
        else _figure(None, None, 0, missing)
        for metric, q in ((name, latency.quantile) for name, latency in LATENCIES.items() if latency.column == column)
    }


def quantile(sorted_values: np.ndarray, q: float) -> float:
    """The nearest rank, so that it is always a latency that occurred."""
    return float(sorted_values[max(int(np.ceil(q * len(sorted_values) - 1e-9)) - 1, 0)])


def _figure(value: float | None, interval: Interval | None, n: int, missing: int) -> Figure:
    low, high = interval or (None, None)
    return Figure(value=value, low=low, high=high, n=n, missing=missing)
