"""May the gate stop early? A betting test for the mean of a finite set, valid however often it is consulted."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from assay.core.stats.distributions import Floats

STAKES = (0.05, 0.1, 0.2, 0.4, 0.8)
ROUNDING_ERROR = 1e-9


def decide_early(
    values: Floats, population: int, threshold: float, alpha: float
) -> tuple[Literal["above", "below"], int] | None:
    """The side of the threshold that the whole set's mean is on, and how many cases it took to tell.

    `values` are the means, from 0 to 1, of the first cases in a shuffled order; the order in which they
    finished would favour quick answers. A mean equal to the threshold is "above". The side is wrong with a
    chance of at most `alpha`. None while it is too early to tell.
    """
    taken = np.arange(1, len(values) + 1)
    lacking = population * (threshold - ROUNDING_ERROR) - np.cumsum(values, dtype=float)
    surely_above, surely_below = lacking <= 0, lacking > population - taken
    # What the cases not yet seen must average for the set to land on the threshold.
    needed = np.clip((lacking + values) / (population - taken + 1), ROUNDING_ERROR, 1 - ROUNDING_ERROR)
    above = surely_above | (_bets_won((values - needed) / needed, alpha) & ~surely_below)
    below = surely_below | _bets_won((needed - values) / (1 - needed), alpha)
    decided = np.flatnonzero(above | below)
    if len(decided) == 0:
        return None
    return "above" if above[decided[0]] else "below", int(decided[0]) + 1


def _bets_won(returns: Floats, alpha: float) -> NDArray[np.bool_]:
    """After each case: has a unit of money, split evenly between the stakes, grown to 1/alpha?"""
    goal = len(STAKES) / alpha
    wealth = np.zeros(len(returns))
    for stake in STAKES:
        # Growth past the goal changes nothing and would overflow.
        wealth += np.exp(np.minimum(np.cumsum(np.log1p(stake * returns)), np.log(2 * goal)))
    return wealth >= goal
