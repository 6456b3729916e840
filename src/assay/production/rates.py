"""A share of requests, with its denominator and its 95% interval."""

from assay.metrics.figure import Figure
from assay.stats.intervals import wilson


def rate(count: int, of: int, missing: int = 0) -> Figure:
    if not of:
        return Figure(value=None, n=0, missing=missing)
    low, high = wilson(count / of, of)
    return Figure(value=count / of, low=low, high=high, n=of, missing=missing)
