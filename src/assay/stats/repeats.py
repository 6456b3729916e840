"""What k of a case's trials, drawn without replacement, would show."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from assay.stats.distributions import Floats

Counts = NDArray[np.number[Any]]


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
