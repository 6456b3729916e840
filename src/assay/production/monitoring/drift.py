"""The drift detector: has the pass rate fallen, on the cases that today's run shares with the earlier ones?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from assay.core.stats.drift import RunRate, at_latest_level, cusum, rerun_noise
from assay.results.compare.paired import drop_p

HISTORY_RUNS = 60
# Only an alarm's first runs join the history, so that a long one can't push the normal runs out of it.
ALARM_RUNS_KEPT = 5
YOUNG_HISTORY_RUNS = 3
# The history of a grown set is young each time it grows, and tests on so few runs would add up to false alarms.
SHORTEST_SECOND_HISTORY = 10

# The paired test against the last normal run. It stands in while the CUSUM has too few runs. After that it
# catches a plunge that the CUSUM would take for noise because a rise, too recent to count, has widened its spread.
YOUNG_HISTORY_P, PLUNGE_P = 0.01, 1e-5
# Once an alarm is raised it takes less to keep it, or noise alone would end it.
LASTING_YOUNG_HISTORY_P, LASTING_PLUNGE_P = 0.1, 0.001

Keys = NDArray[np.uint64]


@dataclass(eq=False)
class Point:
    """A run in the history. `cases` is sorted. An edited case has another key, and an unanswered one no trials."""

    run_id: str
    cases: Keys
    passed: NDArray[np.int64]
    trials: NDArray[np.int64]
    alarm: bool = False

    def on(self, cases: Keys) -> Point:
        """Narrowed to some of its cases."""
        if len(cases) == len(self.cases):
            return self
        kept = np.searchsorted(self.cases, cases)
        return Point(self.run_id, cases, self.passed[kept], self.trials[kept], self.alarm)

    def filled_from(self, other: Point) -> Point:
        """With the other run's results for the cases that have none in this one."""
        if self.trials.all():
            return self
        _, here, there = np.intersect1d(self.cases, other.cases, assume_unique=True, return_indices=True)
        gaps = self.trials[here] == 0
        passed, trials = self.passed.copy(), self.trials.copy()
        passed[here[gaps]], trials[here[gaps]] = other.passed[there[gaps]], other.trials[there[gaps]]
        return Point(self.run_id, self.cases, passed, trials, self.alarm)

    def scored(self) -> Point:
        return self.on(self.cases[self.trials > 0]) if not self.trials.all() else self

    @cached_property
    def rate(self) -> RunRate:
        noise = rerun_noise(self.passed, self.trials)
        return RunRate(float((self.passed / self.trials).mean()), noise, int(self.trials.sum()))


class Drift(NamedTuple):
    alarm: bool
    joins_history: bool
    rate: float
    cases: int
    # The usual rate, and the last run at that level. None where there is nothing to compare with.
    usual: float | None = None
    normal_run: str | None = None


def detect_drift(history: Sequence[Point], today: Point, *, was_alarmed: bool) -> Drift:
    """`history` is the last `HISTORY_RUNS` runs that joined it, oldest first."""
    today = today.scored()
    views = _views(_without_gaps(history), today)
    drifts = [_judge(view, today.on(view[0].cases), was_alarmed, is_longest=view is views[0]) for view in views]
    first_run = Drift(False, True, today.rate.rate, len(today.cases))
    return next((drift for drift in drifts if drift.alarm), drifts[0] if drifts else first_run)


def _without_gaps(history: Sequence[Point]) -> list[Point]:
    """A case that lacks a result keeps its last, or each run's few errors would soon leave no case in common."""
    filled = list(accumulate(history, lambda before, point: point.filled_from(before)))
    return [point.scored() for point in accumulate(reversed(filled), lambda after, point: point.filled_from(after))][
        ::-1
    ]


def _views(history: Sequence[Point], today: Point) -> list[list[Point]]:
    """The long history on the cases that it shares. After the set has grown, also the short history of all of it."""
    shared: list[Keys] = []
    cases = today.cases
    for point in reversed(history):
        if point.cases is not cases and not np.array_equal(point.cases, cases):
            cases = np.intersect1d(cases, point.cases, assume_unique=True)
        # Beyond a rewrite of most of the set, older runs would cost more cases than they are worth.
        if not len(cases) or (shared and 2 * len(cases) < min(len(shared[-1]), len(point.cases))):
            break
        shared.append(cases)
    with_all_cases = sum(len(cases) == len(today.cases) for cases in shared)
    views = []
    for runs in filter(None, dict.fromkeys([len(shared), with_all_cases])):
        points = [point.on(shared[runs - 1]) for point in history[-runs:]]
        # The detector takes its first run for the normal level.
        start = next((index for index, point in enumerate(points) if not point.alarm), runs)
        views += [points[start:]] if start < runs else []
    return views


def _judge(earlier: list[Point], today: Point, was_alarmed: bool, *, is_longest: bool) -> Drift:
    levelled = at_latest_level([point.rate for point in earlier], [not point.alarm for point in earlier])
    *steps, step = cusum([*levelled, today.rate])
    normal = next(p for p, at in zip(earlier[::-1], steps[::-1], strict=True) if at.s == 0 and not p.alarm)
    facts = today.rate.rate, len(today.cases)
    if step.alarm and (is_longest or len(earlier) >= SHORTEST_SECOND_HISTORY):
        is_kept = not all(point.alarm for point in earlier[-ALARM_RUNS_KEPT:])
        return Drift(True, is_kept, *facts, step.reference, normal.run_id)
    if is_longest and (len(earlier) < YOUNG_HISTORY_RUNS or not step.judged):
        limit = LASTING_YOUNG_HISTORY_P if was_alarmed else YOUNG_HISTORY_P
    else:
        limit = LASTING_PLUNGE_P if was_alarmed else PLUNGE_P
    if drop_p(today.passed / today.trials - normal.passed / normal.trials) < limit:
        # The CUSUM would take this run for a normal one.
        return Drift(True, False, *facts, normal.rate.rate, normal.run_id)
    return Drift(False, True, *facts, step.reference, normal.run_id)
