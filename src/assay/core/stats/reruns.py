"""Did these very cases get worse, by more than a rerun would move them?

For an unchanged system, a case's trials could as well have fallen in either run. So the tests permute them.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from assay.core.stats.distributions import Floats

NEGLIGIBLE = 1e-30


class Trials(NamedTuple):
    """Per case, how many trials passed and how many there were."""

    passed: Floats
    asked: Floats

    @property
    def rates(self) -> Floats:
        return self.passed / np.maximum(self.asked, 1)

    def of(self, cases: np.ndarray) -> Trials:
        return Trials(self.passed[cases], self.asked[cases])


def fewer_passes_p(before: Trials, after: Trials) -> float:
    """The chance of so few passes falling in the second run: the exact, one-sided Cochran–Mantel–Haenszel test."""
    terms = [(_split_chances(*kind), cases) for kind, cases in _kinds(before, after).items()]
    return _chance_of_at_least(round(before.passed[_varies(before, after)].sum()), terms)


def outright_breaks_p(before: Trials, after: Trials) -> float:
    """The chance of so many cases passing every trial of the first run and none of the second.

    Flaky cases seldom do that, so this sees a few breaks that their noise would hide from a count of passes.
    """
    terms = [
        (np.array([1 - (chance := 1 / math.comb(first + second, first)), chance]), cases)
        for (first, second, passes), cases in _kinds(before, after).items()
        if passes == first
    ]
    broke = (before.passed == before.asked) & (after.passed == 0) & _varies(before, after)
    return _chance_of_at_least(int(broke.sum()), terms)


def _varies(before: Trials, after: Trials) -> np.ndarray:
    passes = before.passed + after.passed
    return np.asarray((passes > 0) & (passes < before.asked + after.asked) & (before.asked > 0) & (after.asked > 0))


def _kinds(before: Trials, after: Trials) -> Counter[tuple[int, int, int]]:
    """The cases that have both passes and failures, counted by their trials in each run and their passes in all."""
    columns = np.stack([before.asked, after.asked, before.passed + after.passed], axis=1)[_varies(before, after)]
    return Counter(map(tuple, columns.round().astype(int).tolist()))


def _split_chances(first: int, second: int, passes: int) -> Floats:
    """The hypergeometric chances that 0, 1, … of a case's passes fall in the first run."""
    ways = math.comb(first + second, passes)
    return np.array([math.comb(first, n) * math.comb(second, passes - n) / ways for n in range(min(first, passes) + 1)])


def _chance_of_at_least(seen: int, terms: list[tuple[Floats, int]]) -> float:
    """For a sum of independent terms, each given as its chances of 0, 1, … and how many times it occurs."""
    total = 0, np.ones(1)
    for chances, times in terms:
        doubled = 0, chances
        while times:
            total = _added(total, doubled) if times & 1 else total
            doubled, times = _added(doubled, doubled) if times > 1 else doubled, times >> 1
    least, chances = total
    return min(1.0, max(NEGLIGIBLE, float(chances[max(0, seen - least) :].sum())))


def _added(one: tuple[int, Floats], other: tuple[int, Floats]) -> tuple[int, Floats]:
    """Each is its least value and the chances from there on."""
    chances = np.convolve(one[1], other[1])
    kept = np.flatnonzero(chances > NEGLIGIBLE)
    return one[0] + other[0] + int(kept[0]), chances[kept[0] : kept[-1] + 1]
