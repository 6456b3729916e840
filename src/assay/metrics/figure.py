from assay.metrics.names import is_rate, percent, written
from assay.runs.plan import Record


class Figure(Record):
    """`value` is over the results that exist, `n` counts their cases, and `missing` counts results."""

    value: float | None
    low: float | None = None
    high: float | None = None
    n: int
    missing: int

    def written(self, metric: str, decimals: int = 1) -> str:
        """A rate with its 95% interval, as in `71% (55–83)`."""
        value = written(metric, self.value, decimals)
        if self.low is None or self.high is None or not is_rate(metric):
            return value
        return f"{value} ({percent(self.low, min(decimals, 1))[:-1]}–{percent(self.high, min(decimals, 1))[:-1]})"


# Of a metric or slice that has no rows.
NO_FIGURE = Figure(value=None, n=0, missing=0)
