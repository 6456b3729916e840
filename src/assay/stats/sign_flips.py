"""The distribution behind the paired test: the sum of weights that each count on the toss of a fair coin."""

import math

import numpy as np
from numpy.typing import NDArray

from assay.stats.distributions import Floats, binomial_chances, normal_tail

Integers = NDArray[np.int64]

# Every number of trials up to 8 divides this, so cases that lost trials to errors still share a grid.
FINEST_EXACT_GRID = 840
ROUNDED_GRID = 256
NEGLIGIBLE = 1e-15
MOST_MULTIPLICATIONS = 5e7


def whole_weights(magnitudes: Floats) -> Integers:
    """Positive magnitudes as whole numbers in the same proportions, rounded if they share no grid.

    Rounding is blind to the signs, so the test on rounded weights keeps its false-alarm rate.
    """
    shares = magnitudes / magnitudes.max()
    distinct = np.unique(shares.round(12))
    grid = ROUNDED_GRID
    if len(distinct) <= ROUNDED_GRID:
        scaled = np.outer(np.arange(1, FINEST_EXACT_GRID + 1), distinct)
        fits = np.abs(scaled - scaled.round()).max(axis=1) < 1e-4
        if fits.any():
            grid = int(fits.argmax()) + 1
    weights: Integers = np.rint(shares * grid).astype(np.int64)
    return weights


def chance_of_at_most(limit: int, all_weights: Integers) -> float:
    """P(sum ≤ limit), for a limit of at most half the weights' total."""
    weights, counts = np.unique(all_weights[all_weights > 0], return_counts=True)
    if limit == 0:
        return 0.5 ** int(counts.sum())
    total, deviation = int(weights @ counts), math.sqrt(weights**2 @ counts) / 2
    terms = np.minimum(counts + 1, 8 * np.sqrt(counts)).sum()
    if terms * min(total, 16 * deviation) / 2 > MOST_MULTIPLICATIONS:
        # Only a sum of many comparable weights costs this much, and such a sum is close to normal.
        return normal_tail((total / 2 - limit - 0.5) / deviation)

    # Biased coins move the bulk of the distribution onto the limit. Negligible terms can then be dropped
    # without losing a chance of 1e-200, and the bias is divided out at the end.
    bias = _bias_towards(limit, weights, counts)
    first, chances = 0, np.ones(1)
    for weight, count in zip(weights.tolist(), counts.tolist(), strict=True):
        fewest, heads = _trimmed(binomial_chances(count, bias * weight))
        dropped, chances = _trimmed(_convolve(chances, heads, weight))
        first += fewest * weight + dropped
    tail = chances[: limit - first + 1]
    unbiased = tail @ np.exp(bias * (limit - first - np.arange(len(tail))))
    return float(unbiased * math.exp(counts @ (np.logaddexp(0, bias * weights) - math.log(2)) - bias * limit))


def _bias_towards(limit: int, weights: Integers, counts: Integers) -> float:
    """The log odds per unit of weight at which the sum's mean is the limit."""
    low, high = -40.0, 0.0
    for _ in range(30):
        bias = (low + high) / 2
        odds = np.exp(bias * weights)
        low, high = (low, bias) if (weights * counts) @ (odds / (1 + odds)) > limit else (bias, high)
    return high


def _trimmed(chances: Floats) -> tuple[int, Floats]:
    """How many leading terms were negligible, and the terms between the negligible ends."""
    kept = chances > NEGLIGIBLE * chances.max()
    first = int(kept.argmax())
    return first, chances[first : len(chances) - int(kept[::-1].argmax())]


def _convolve(chances: Floats, heads: Floats, weight: int) -> Floats:
    """The distribution after adding weight × heads, by whichever loop is shorter."""
    result = np.zeros(len(chances) + weight * (len(heads) - 1))
    if len(heads) < weight:
        for count, chance in enumerate(heads):
            result[count * weight : count * weight + len(chances)] += chance * chances
    else:
        for offset in range(min(weight, len(chances))):
            result[offset::weight] = np.convolve(chances[offset::weight], heads)
    return result
