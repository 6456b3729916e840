"""Intervals for one run's figures, and rates over repeats. The unit of evidence is the case, never the trial."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from assay.core.stats.distributions import Floats, binomial_chances, logit, normal_critical, student_critical

Counts = NDArray[np.number[Any]]


class Interval(NamedTuple):
    low: float
    high: float


def wilson(rate: float, size: float, confidence: float = 0.95) -> Interval:
    """Wilson's score interval. The size may be fractional; a size of 0 gives 0 to 1."""
    if size <= 0:
        return Interval(0.0, 1.0)
    pull = normal_critical(confidence) ** 2 / size
    centre = (rate + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    # Rounding must not leave a rate of exactly 0 or 1 outside its own interval.
    return Interval(max(0.0, min(rate, centre - reach)), min(1.0, max(rate, centre + reach)))


def rate_interval(cases: int, total: float, squares: float, results: int, confidence: float = 0.95) -> Interval:
    """The interval of a rate, from the sum and the sum of squares of each case's mean over its trials.

    Repeats count only as far as they are seen to differ. If every case's trials agree, as when all pass,
    the size is the number of cases.
    """
    if cases == 0:
        return Interval(0.0, 1.0)
    smoothed = (total + 1) / (cases + 2)
    variance = (squares + 1) / (cases + 2) - smoothed**2
    size = cases * smoothed * (1 - smoothed) / variance
    return wilson(total / cases, max(cases, min(size, results)), confidence)


def mean_interval(
    cases: int, total: float, squares: float, confidence: float = 0.95, within: tuple[float, float] = (0, math.inf)
) -> Interval | None:
    """Student's interval, cut to the range of one result. None under two cases."""
    if cases < 2:
        return None
    mean = total / cases
    variance = max(0.0, squares - total * mean) / (cases - 1)
    reach = student_critical(confidence, cases - 1) * math.sqrt(variance / cases)
    return Interval(max(within[0], mean - reach), min(within[1], mean + reach))


def quantile_interval(sorted_values: Floats, q: float, confidence: float = 0.95) -> Interval:
    """Two of the values (at least one is needed) that enclose the q-quantile, for 0 < q < 1.

    With too few values an end stops at the most extreme one and covers less than asked: the upper end of
    a 95th percentile needs 72.
    """
    size = len(sorted_values)
    at_most = np.cumsum(binomial_chances(size, logit(q)))
    low, high = np.searchsorted(at_most, [(1 - confidence) / 2, (1 + confidence) / 2]).tolist()
    return Interval(float(sorted_values[max(low - 1, 0)]), float(sorted_values[min(high, size - 1)]))


def pass_every(passed: Counts, trials: Counts, k: int) -> Floats:
    """pass^k per case: the chance that all k trials pass. NaN for a case with fewer than k trials."""
    # Unsigned counts would wrap around below zero.
    passes, size = passed.astype(float), trials.astype(float)
    chance = np.ones(len(size))
    for drawn in range(k):
        chance *= np.maximum(passes - drawn, 0) / np.maximum(size - drawn, 1)
    return np.where(size < k, np.nan, chance)


def pass_some(passed: Counts, trials: Counts, k: int) -> Floats:
    """pass@k per case: the chance that at least one of k trials passes. NaN for a case with fewer than k trials."""
    return 1 - pass_every(trials - passed, trials, k)
