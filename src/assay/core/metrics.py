"""What each metric is, and the figure that it has in a run."""

import re
from collections.abc import Iterable
from math import inf
from typing import Literal

from pydantic import ConfigDict, RootModel

from assay.core.formatting import dollars, percent, seconds
from assay.core.models import Record
from assay.core.stats.intervals import wilson

# The slices of a set, beside `tag:x` and `kind:x`.
ALL = "all"
HOLDOUT = "split:holdout"
# 9 of 10 must meet 0.9, whatever floating point makes of it.
SLACK = 1e-9
OVER_REPEATS = re.compile(r"pass[\^@]([1-9]\d*)")


class Metric(Record):
    """How a metric's results are reduced, bounded and written. The default is a rate, of which more is better."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["mean", "count", "percentile"] = "mean"
    unit: Literal["share", "usd", "seconds", "number"] = "share"
    # The range of one result. None is no limit.
    least: float | None = 0
    most: float | None = 1
    lower_is_better: bool = False
    # Of a percentile: the answers' column, and which.
    column: str = "latency"
    quantile: float = 0.5
    # For a figure that an answer can avoid, as it avoids precision by abstaining: a metric of the same scorer
    # that it can't avoid. `ANY_OTHER` stands for all answers.
    covered_by: str | None = None

    @property
    def is_rate(self) -> bool:
        return self.unit == "share"

    @property
    def is_score(self) -> bool:
        """A mean on a scale of the scorer's own."""
        return (self.kind, self.unit) == ("mean", "number")

    @property
    def range(self) -> tuple[float, float]:
        return -inf if self.least is None else self.least, inf if self.most is None else self.most

    def format(self, value: float | None, decimals: int = 1) -> str:
        if value is None:
            return "–"
        match self.unit:
            case "share":
                return percent(value, decimals)
            case "usd":
                return dollars(value)
            case "seconds":
                return seconds(value)
        return f"{value:,.0f}" if self.kind == "count" else _significant(value, decimals + 2)


def _significant(value: float, digits: int) -> str:
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


RATE = Metric()
LOW_RATE = Metric(lower_is_better=True)
COST = Metric(unit="usd", most=None, lower_is_better=True)
LATENCIES = {
    f"{column}_p{percent}": Metric(
        kind="percentile", column=column, quantile=percent / 100, unit="seconds", most=None, lower_is_better=True
    )
    for column in ("latency", "first_token")
    for percent in (50, 95)
}
BUILT_IN = {
    "pass_rate": RATE,
    "pass_all": RATE,
    "pass_any": RATE,
    "unstable": LOW_RATE,
    "violations": Metric(kind="count", unit="number", lower_is_better=True),
    "cost_per_case": COST,
    **LATENCIES,
}
# In a scorer's declarations, these stand for its own pass rate, and for any metric that only a run will name.
OWN_RATE, ANY_OTHER = "", "*"
# The metric of a scorer that gives each answer a number.
MEAN = "mean"


class Metrics(RootModel[dict[str, Metric]]):
    """A run's metrics by name. It holds what scorers declare, where that is not a plain rate."""

    root: dict[str, Metric] = {}

    def __getitem__(self, name: str) -> Metric:
        scorer, dot, _ = name.partition(".")
        return self.root.get(name) or BUILT_IN.get(name) or (dot and self.root.get(f"{scorer}.{ANY_OTHER}")) or RATE


def is_built_in(name: str) -> bool:
    return name in BUILT_IN or bool(OVER_REPEATS.fullmatch(name))


class Figure(Record):
    """`value` is over the results that exist, `n` counts their cases, and `missing` counts results."""

    value: float | None
    low: float | None = None
    high: float | None = None
    n: int
    missing: int

    def format(self, metric: Metric = RATE, decimals: int = 1) -> str:
        """Write the value. A rate or a score gets its 95% interval, as in `71% (55–83)`."""
        value = metric.format(self.value, decimals)
        if self.low is None or self.high is None or metric.unit not in ("share", "number"):
            return value
        low, high = (metric.format(end, min(decimals, 1)).removesuffix("%") for end in (self.low, self.high))
        return f"{value} ({low}–{high})" if self.low >= 0 else f"{value} ({low} to {high})"


# Of a metric or slice that has no rows.
NO_FIGURE = Figure(value=None, n=0, missing=0)


def rate(count: int, of: int, missing: int = 0) -> Figure:
    if not of:
        return Figure(value=None, n=0, missing=missing)
    low, high = wilson(count / of, of)
    return Figure(value=count / of, low=low, high=high, n=of, missing=missing)


def known_sum(costs: Iterable[float | None]) -> float | None:
    """The sum of the costs that are known, or None where none is."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None
