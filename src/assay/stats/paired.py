"""Did B get worse than A? Differences are per case, B − A, and lie between −1 and 1."""

import math
from collections.abc import Sequence

import numpy as np

from assay.stats.distributions import Floats, binomial_chances, logit, normal_critical, normal_tail
from assay.stats.intervals import Interval
from assay.stats.sign_flips import chance_of_at_most, whole_weights

ROUNDING_ERROR = 1e-9
POWER = 0.8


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
