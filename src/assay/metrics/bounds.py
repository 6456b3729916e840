"""What a metric could be, at least and at most, given the results that are missing."""

from math import floor

import polars as pl

from assay.metrics.names import is_rate

# 9 of 10 must meet 0.9, whatever floating point makes of it.
SLACK = 1e-9


def excused(results: int, allow_errors: float) -> int:
    return floor(results * allow_errors + SLACK)


def bounded(metric: str, tallies: pl.DataFrame, allow_errors: float) -> pl.DataFrame:
    """Per case `least` and `most`, with the `results` that they rest on. Cases with none are left out."""
    total, scored, missing, counted = pl.col("total"), pl.col("scored"), pl.col("missing"), pl.col("counted")
    allowed = excused(tallies.select((scored + missing).sum()).item(), allow_errors)
    # A violation counts 1 at the most, as a rate's result does; a cost has no limit.
    highest = 1.0 if is_rate(metric) or metric == "violations" else float("inf")
    return (
        tallies.with_columns(counted=(missing.cum_sum() - allowed).clip(0, missing))
        .filter(scored + counted > 0)
        .select(
            "case_id",
            least=total / (scored + counted),
            most=pl.when(counted > 0).then(total + counted * highest).otherwise(total) / (scored + counted),
            results=scored + counted,
            counted=counted,
        )
    )
