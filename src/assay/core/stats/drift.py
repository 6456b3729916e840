"""Has a rate fallen? A self-starting CUSUM, which learns the normal level from the runs themselves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from assay.core.stats.distributions import Floats
from assay.core.stats.intervals import Counts

SLACK = 1.0
ALARM_ABOVE = 4.0
RUNS_FOR_SPREAD = 5
WIDEST_RECOVERY = 3.0
# A rise counts once it has lasted so many runs, and is so many standard errors high.
RUNS_FOR_RISE, RISE_ABOVE = 3, 5.0
MOST_RISES = 4


class RunRate(NamedTuple):
    rate: float
    rerun_noise: float | None
    results: int


class Step(NamedTuple):
    """One run as the detector saw it. A run that could not be judged has z = 0 and no alarm."""

    z: float
    """Standard deviations below the reference: a drop is positive."""
    s: float
    alarm: bool
    reference: float | None
    """The mean of the earlier runs that count as normal; None for the first run."""
    judged: bool


def rerun_noise(totals: Counts, trials: Counts) -> float | None:
    """The standard deviation of a run's rate if the same cases ran again. None unless some case was repeated.

    `totals` holds each case's sum of scores. For scores between 0 and 1 the figure is an upper bound.
    """
    repeated = trials > 1
    if not repeated.any():
        return None
    sizes = trials[repeated].astype(float)
    means = totals[repeated].astype(float) / sizes
    variances = np.maximum(means * (1 - means), 0) * sizes / (sizes - 1)
    # A case left with one trial is taken to vary like the others.
    singles = int((trials == 1).sum())
    return math.sqrt((variances / sizes).sum() + singles * variances.mean()) / (len(sizes) + singles)


def cusum(history: Sequence[RunRate]) -> list[Step]:
    """Judge each run, oldest first, by the runs before it.

    Runs in alarm, and those that built up to it, stay out of the reference, so a lasting drop doesn't become
    the new normal. An alarm ends, and S restarts, with the first run back at the old level.
    """
    reference = before_climb = _Reference()
    steps: list[Step] = []
    s, alarm_runs, alarm_depth = 0.0, 0, 0.0
    for run in history:
        deviation = reference.deviation_of(run)
        z = (reference.mean - run.rate) / deviation if deviation else 0.0
        recovered = alarm_runs > 0 and z <= _recovery_limit(alarm_depth / alarm_runs)
        if deviation:
            s = 0.0 if recovered else max(0.0, s + z - SLACK)
        alarm = bool(deviation) and s > ALARM_ABOVE
        steps.append(Step(z, s, alarm, reference.mean if reference.runs else None, judged=bool(deviation)))
        if alarm:
            reference, alarm_runs, alarm_depth = before_climb, alarm_runs + 1, alarm_depth + z
        elif s <= ALARM_ABOVE:
            reference, alarm_runs, alarm_depth = reference.including(run), 0, 0.0
        if s == 0:
            before_climb = reference
    return steps


def at_latest_level(history: Sequence[RunRate], is_normal: Sequence[bool]) -> list[RunRate]:
    """The history with the runs before each lasting rise lifted by that rise.

    So the new level is the normal one, and the rise doesn't count as noise, while the older runs still show the noise.
    """
    rates, normal = np.array([run.rate for run in history]), np.flatnonzero(is_normal)
    least_variance = sum(max(run.rerun_noise or 0, 0.5 / run.results) ** 2 for run in history) / len(history)
    for _ in range(MOST_RISES):
        if not (rise := _lasting_rise(rates[normal], least_variance)):
            break
        rates[: normal[rise[0]]] += rise[1]
    return [run._replace(rate=rate) for run, rate in zip(history, rates.tolist(), strict=True)]


def _lasting_rise(rates: Floats, least_variance: float) -> tuple[int, float] | None:
    """The index and size of the clearest step up, if it is far beyond chance and has lasted."""
    count = len(rates)
    before = np.arange(1, count - RUNS_FOR_RISE + 1)
    if not len(before):
        return None
    sums, after = np.cumsum(rates)[before - 1], count - before
    steps = (rates.sum() - sums) / after - sums / before
    explained = steps**2 * before * after / count
    variances = np.maximum((rates.var() * count - explained) / (count - 2), least_variance)
    best = int(np.argmax(np.sign(steps) * explained / variances))
    # Few runs give a poor measure of the noise.
    needed = RISE_ABOVE * (1 + 3 / (count - 2))
    if steps[best] <= 0 or explained[best] / variances[best] < needed**2:
        return None
    return int(before[best]), float(steps[best])


def _recovery_limit(depth: float) -> float:
    """The z that counts as back to normal. A shallow drop gets a strict one, or noise alone would end its alarm."""
    return min(WIDEST_RECOVERY, max(SLACK, depth / 3))


class _Reference(NamedTuple):
    """Running moments of the runs that count as normal."""

    runs: int = 0
    mean: float = 0.0
    squared_gaps: float = 0.0
    repeated_runs: int = 0
    rerun_variances: float = 0.0

    def including(self, run: RunRate) -> _Reference:
        mean = self.mean + (run.rate - self.mean) / (self.runs + 1)
        return _Reference(
            self.runs + 1,
            mean,
            self.squared_gaps + (run.rate - self.mean) * (run.rate - mean),
            self.repeated_runs + (run.rerun_noise is not None),
            self.rerun_variances + (run.rerun_noise or 0.0) ** 2,
        )

    def deviation_of(self, run: RunRate) -> float | None:
        """The standard deviation of this run's distance from the mean, or None while nothing shows it."""
        variances = []
        if self.runs and run.rerun_noise is not None:
            variances.append((self.rerun_variances + run.rerun_noise**2) / (self.repeated_runs + 1))
        if self.runs >= RUNS_FOR_SPREAD:
            # Alone, the spread of a few runs is too often too small. Widen it as Student's t does at z = 3.
            widening = 1 + 2.5 / (self.runs - 1) if run.rerun_noise is None else 1
            variances.append(widening**2 * self.squared_gaps / (self.runs - 1))
        if not variances:
            return None
        return math.sqrt(max(*variances, 1 / run.results**2) * (1 + 1 / self.runs))
