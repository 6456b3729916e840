"""Did B get worse than A? Differences are per case, B − A, and lie between −1 and 1."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from assay.core.stats.distributions import Floats, binomial_chances, logit, normal_critical, normal_tail
from assay.core.stats.intervals import Interval

ROUNDING_ERROR = 1e-9
POWER = 0.8

Integers = NDArray[np.int64]

# Every number of trials up to 8 divides this, so cases that lost trials to errors still share a grid.
FINEST_EXACT_GRID = 840
ROUNDED_GRID = 256
NEGLIGIBLE = 1e-15
MOST_MULTIPLICATIONS = 5e7


def sign_flip_p(differences: Floats) -> float:
    """The two-sided p of the sign-flip test, which with one trial a case is McNemar's exact test."""
    if not np.isfinite(differences).all():
        raise ValueError("A difference is missing. Pair only the cases that have a score on both sides.")
    changed = differences[np.abs(differences) > ROUNDING_ERROR]
    if len(changed) == 0:
        return 1.0
    weights = whole_weights(np.abs(changed))
    lesser_side = int(min(weights[changed > 0].sum(), weights[changed < 0].sum()))
    return min(1.0, 2 * chance_of_at_most(lesser_side, weights))


def difference_interval(differences: Floats, confidence: float = 0.95) -> Interval:
    """A score interval for the mean difference. Where it and the test would disagree, it ends at exactly 0."""
    cases = len(differences)
    if cases == 0:
        return Interval(-1.0, 1.0)
    z = normal_critical(confidence)
    total = float(differences.sum())
    squares = float(differences @ differences) + _unseen_flips(z)
    # The two means d that solve (total − cases·d)² = z²·(squares − cases·d²).
    reach = z * math.sqrt((squares * (cases + z**2) - total**2) / cases)
    low, high = max(-1.0, (total - reach) / (cases + z**2)), min(1.0, (total + reach) / (cases + z**2))
    if sign_flip_p(differences) >= 1 - confidence:
        return Interval(min(low, 0.0), max(high, 0.0))
    return Interval(low, min(high, 0.0)) if total < 0 else Interval(max(low, 0.0), high)


def smallest_visible_change(differences: Floats) -> float | None:
    """The smallest drop that the test, at 5%, would see 80% of the time on a set of this size and noise.

    The drop is taken to come from cases that break outright. None under six cases, where not even a total
    collapse is significant.
    """
    cases = len(differences)
    z = normal_critical(0.95)
    if cases <= z * math.sqrt(cases + _unseen_flips(z)):
        return None
    broken = np.arange(cases + 1)
    noise = (cases - broken) * float(differences.var())
    margins = (broken - z * np.sqrt(broken + noise + _unseen_flips(z))) / np.sqrt(noise + ROUNDING_ERROR)
    seen = np.array([normal_tail(-margin) for margin in margins.tolist()])
    low, high = 0.0, 1.0
    for _ in range(24):
        drop = (low + high) / 2
        low, high = (low, drop) if binomial_chances(cases, logit(drop)) @ seen >= POWER else (drop, high)
    return high


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, (len(p_values) - rank) * p_values[place])
        adjusted[place] = min(1.0, highest)
    return adjusted


def _unseen_flips(z: float) -> float:
    """Whole flips added to the observed variance (about two at 95%), since a small set may happen to show none."""
    return z**2 / 2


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
