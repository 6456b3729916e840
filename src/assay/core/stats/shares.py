"""Has the share of bad requests risen? Traffic differs from day to day by itself, so the test is beta-binomial."""

import math
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from itertools import groupby
from typing import NamedTuple

import numpy as np

from assay.core.stats.distributions import beta_binomial_tail

# The chance of a false alarm at one look at a day's requests. Fewer rows get their part of it.
ALPHA, ROWS_FOR_WHOLE_ALPHA, LEAST_ALPHA_PART = 3e-5, 300, 0.05
YOUNG_DAYS, MOST_YOUNG_ALPHA = 21, 40
# The standard deviation of a day's true share is taken to be at least this, or a tenth of a request's near 0 or 1.
LEAST_DAILY_NOISE = 0.02
HISTORY, LONGEST_WINDOW = timedelta(days=35), timedelta(days=7)
# Older periods are joined by day.
PERIODS_KEPT_APART = 200
MOST_PERIODS_TO_RECOVER = 8


class Period(NamedTuple):
    """The requests of one day that one pass has read."""

    day: date
    rows: int
    bad: int


class Rise(NamedTuple):
    """From the usual share, or from the limit, to that of the latest periods."""

    before: float
    share: float
    rows: int
    since: date
    is_past_limit: bool


def share_of(periods: Sequence[Period]) -> float:
    return sum(period.bad for period in periods) / sum(period.rows for period in periods)


def find_rise(periods: Sequence[Period], limit: float | None, alpha: float) -> tuple[Rise, int] | None:
    """Test the latest 1, 2, 4, … periods against those before them, and against the limit. Gives how many rose."""
    alpha *= min(1, max(LEAST_ALPHA_PART, periods[-1].rows / ROWS_FOR_WHOLE_ALPHA))
    # A young history tells less, and there are only a few looks at one.
    days = (periods[-1].day - periods[0].day).days + 1
    alpha *= min(MOST_YOUNG_ALPHA, max(1, (YOUNG_DAYS / days) ** 3))
    for window in _windows(periods):
        # Two periods have the best chance to show a sudden change in time.
        part = alpha if len(window) == 2 else alpha / 4
        rows, share, earlier = sum(period.rows for period in window), share_of(window), periods[: -len(window)]
        if earlier and share > share_of(earlier):
            noise = daily_noise(earlier)
            usual = _off_the_ends(share_of(earlier), sum(period.rows for period in earlier))
            variance = noise**2 / _days(window) + _variance(earlier, usual, noise)
            if beta_binomial_tail(round(share * rows), rows, usual, variance) < part:
                return Rise(share_of(earlier), share, rows, window[0].day, is_past_limit=False), len(window)
        if limit is not None and share > limit:
            mean = _off_the_ends(limit, ROWS_FOR_WHOLE_ALPHA)
            if beta_binomial_tail(round(share * rows), rows, mean, _least_noise(mean) ** 2 / _days(window)) < part:
                return Rise(limit, share, rows, window[0].day, is_past_limit=True), len(window)
    return None


def find_recovery(rise: Rise, since: Sequence[Period]) -> int:
    """How many of the latest periods show that the share is back, or 0. `since` are those after the rise."""
    gap = rise.share - rise.before
    highest = rise.before if rise.is_past_limit else rise.before + gap / 4
    for size in range(1, min(len(since), MOST_PERIODS_TO_RECOVER) + 1):
        window, middle = since[-size:], rise.before + gap / 2
        # The fewest periods whose noise could not bridge the gap.
        if _variance(window, middle, _least_noise(middle)) <= (gap / 6) ** 2 or size == MOST_PERIODS_TO_RECOVER:
            return size if share_of(window) <= highest else 0
    return 0


def daily_noise(periods: Sequence[Period]) -> float:
    """How far the periods' true shares lie apart: their spread, less what sampling explains."""
    mean, least = share_of(periods), _least_noise(_off_the_ends(share_of(periods), ROWS_FOR_WHOLE_ALPHA))
    if len(periods) < 3:
        return least
    rows, bad = (np.array(column, float) for column in list(zip(*periods, strict=True))[1:])
    sampling = mean * (1 - mean) / rows
    weights = 1 / (least**2 + sampling) ** 2
    squares = (bad / rows - mean) ** 2 * len(rows) / (len(rows) - 1)
    excess = float(np.average(squares - sampling, weights=weights))
    # A few periods often spread widely by chance, so half a standard error of that is taken off.
    return math.sqrt(max(least**2, excess - math.sqrt(2 / weights.sum()) / 2))


def trimmed(periods: Sequence[Period]) -> list[Period]:
    """The history that is worth keeping."""
    recent = [period for period in periods if period.day > periods[-1].day - HISTORY]
    days = [list(own) for _, own in groupby(recent[:-PERIODS_KEPT_APART], lambda period: period.day)]
    joined = [Period(own[0].day, sum(each.rows for each in own), sum(each.bad for each in own)) for own in days]
    return joined + recent[-PERIODS_KEPT_APART:]


def _windows(periods: Sequence[Period]) -> Iterator[Sequence[Period]]:
    size = 1
    while size == 1 or (size <= len(periods) and periods[-1].day - periods[-size].day <= LONGEST_WINDOW):
        yield periods[-size:]
        size *= 2


def _least_noise(share: float) -> float:
    return min(LEAST_DAILY_NOISE, 0.1 * math.sqrt(share * (1 - share)))


def _off_the_ends(share: float, rows: int) -> float:
    """No number of good requests shows that a bad one can't happen."""
    return (share * rows + 0.5) / (rows + 1)


def _days(periods: Sequence[Period]) -> float:
    """How many days' noise the periods average over. Two that are as good as one count as one."""
    sizes = [sum(period.rows for period in own) for _, own in groupby(periods, lambda period: period.day)]
    return sum(sizes) ** 2 / sum(size**2 for size in sizes)


def _variance(periods: Sequence[Period], share: float, noise: float) -> float:
    return share * (1 - share) / sum(period.rows for period in periods) + noise**2 / _days(periods)
