"""The few distributions that the methods need. Importing scipy for them would add over a second to every run."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def normal_tail(z: float) -> float:
    """P(Z > z), which keeps its precision far out in the tail."""
    return math.erfc(z / math.sqrt(2)) / 2


def normal_critical(confidence: float) -> float:
    """The z with P(|Z| < z) = confidence."""
    return NormalDist().inv_cdf((1 + confidence) / 2)


def student_critical(confidence: float, freedom: int) -> float:
    """The t with P(|T| < t) = confidence, to about six digits."""
    # With t = √freedom · tan(angle) the density is cos(angle)^(freedom − 1): smooth, and on a finite range.
    edges = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(freedom)), 8193)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(confidence * mass[-1], np.append(0, mass), edges))


def binomial_chances(size: int, log_odds: float) -> Floats:
    """P(X = 0), …, P(X = size). Log odds can state a chance that is too near 1 for a float."""
    successes = np.arange(1, size + 1)
    logs = np.append(0, np.cumsum(np.log((size - successes + 1) / successes) + log_odds))
    chances: Floats = np.exp(logs - logs.max())
    return chances / float(chances.sum())


def beta_binomial_tail(count: int, size: int, mean: float, variance: float) -> float:
    """P(X ≥ count) in `size` trials whose chance is itself drawn, with this mean and variance."""
    weight = max(mean * (1 - mean) / variance - 1, 0.5)
    a, b, steps = mean * weight, (1 - mean) * weight, np.arange(size)
    logs = np.append(0, np.cumsum(np.log((size - steps) * (steps + a) / ((steps + 1) * (size - steps - 1 + b)))))
    chances = np.exp(logs - logs.max())
    return float(chances[count:].sum() / chances.sum())


def logit(chance: float) -> float:
    return math.log(chance / (1 - chance))
