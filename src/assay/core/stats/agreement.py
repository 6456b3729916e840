"""How far a judge agrees with people, and what people would have said of the answers that it judged."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np

from assay.core.stats.distributions import Floats
from assay.core.stats.intervals import wilson

DRAWS = 10_000
SEED = 0
# Jeffreys' prior: half a count in every cell.
PRIOR = 0.5
# The chance, over all tries together, that a lower bound on kappa is wrong.
ALPHA = 0.05
MOST_DRAWN_CELLS = 4_000_000
PERMUTATIONS = 2000

# Counts by people's grade and then by the judge's. Yes and no are the grades 1 and 0.
Counts = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Confusion:
    """People are the truth: `fp` counts the judge's yes where people said no."""

    tp: int
    fn: int
    fp: int
    tn: int

    @property
    def n(self) -> int:
        return self.tp + self.fn + self.fp + self.tn

    @property
    def counts(self) -> Counts:
        return (self.tn, self.fp), (self.fn, self.tp)


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


def counts_of(pairs: Iterable[tuple[int, int]], grades: Sequence[int]) -> Counts:
    seen = Counter(pairs)
    return tuple(tuple(seen[people, judge] for judge in grades) for people in grades)


def kappa(counts: Counts) -> Estimate | None:
    """Cohen's kappa, weighted by the squared distance of grades. None without labels, or with one grade throughout."""
    table = np.array(counts, dtype=float)
    if table.sum() == table.diagonal().max():
        return None
    return _estimate(float(_kappa(table)), _kappa_draws(counts, DRAWS))


def kappa_bound(counts: Counts, try_number: int) -> float:
    """A lower bound that allows for the tries before. The chances of all tries add up to `ALPHA`."""
    chance = ALPHA / (try_number * (try_number + 1))
    draws = min(max(DRAWS, ceil(50 / chance)), MOST_DRAWN_CELLS // len(counts) ** 2)
    return float(np.quantile(_kappa_draws(counts, draws), chance))


@lru_cache(maxsize=16)
def _kappa_draws(counts: Counts, draws: int) -> Floats:
    size = len(counts)
    cells = np.ravel(counts) + 4 * PRIOR / size**2
    return _kappa(np.random.default_rng(SEED).dirichlet(cells, draws).reshape(draws, size, size))


def kappa_gain_chance(triples: Sequence[tuple[int, int, int]], grades: Sequence[int]) -> float:
    """How often a change that does nothing would raise kappa so much. Each is people's grade, before, and after."""
    random, size = np.random.default_rng(SEED), len(grades)
    # The first pair of tables is the real one. In the others, each answer's two verdicts swap at random.
    tables = np.zeros((2, PERMUTATIONS + 1, size, size))
    for triple, count in Counter(triples).items():
        people, before, after = map(grades.index, triple)
        swapped = np.append(0, random.binomial(count, 0.5, PERMUTATIONS))
        for side, (kept, other) in enumerate(((before, after), (after, before))):
            tables[side, :, people, kept] += count - swapped
            tables[side, :, people, other] += swapped
    gains = _kappa(tables[1]) - _kappa(tables[0])
    return float(np.mean(gains >= gains[0] - 1e-12))


def true_positive_rate(c: Confusion) -> Estimate | None:
    """How often the judge says yes where people do. None if people never did."""
    return _share(c.tp, c.tp + c.fn)


def true_negative_rate(c: Confusion) -> Estimate | None:
    """How often the judge says no where people do. None if people never did."""
    return _share(c.tn, c.tn + c.fp)


def corrected_rate(judge_yes: float, judged: int, labels: Confusion, random_sample: bool) -> Estimate | None:
    """The rate that people would give, when the judge said yes to `judge_yes` (a count) of `judged` cases.

    `random_sample` says that the labels were drawn at random from these very answers. None when the labels
    lack a class that is needed, or when curated labels don't show the judge to be better than chance.
    """
    if judged == 0:
        return None
    random = np.random.default_rng(SEED)
    rates = _beta(random, judge_yes, judged - judge_yes)
    correct = _by_predictive_values if random_sample else _by_rogan_gladen
    return correct(judge_yes / judged, rates, labels, random)


def _by_predictive_values(rate: float, rates: Floats, c: Confusion, random: np.random.Generator) -> Estimate | None:
    said_yes, said_no = c.tp + c.fp, c.fn + c.tn
    if (rate > 0 and said_yes == 0) or (rate < 1 and said_no == 0):
        return None
    value = rate * c.tp / max(said_yes, 1) + (1 - rate) * c.fn / max(said_no, 1)
    return _estimate(value, rates * _beta(random, c.tp, c.fp) + (1 - rates) * _beta(random, c.fn, c.tn))


def _by_rogan_gladen(rate: float, rates: Floats, c: Confusion, random: np.random.Generator) -> Estimate | None:
    if c.tp * c.tn <= c.fn * c.fp:
        return None
    hits, false_hits = _beta(random, c.tp, c.fn), _beta(random, c.fp, c.tn)
    if np.quantile(hits - false_hits, 0.025) <= 0:
        return None
    hit, false_hit = c.tp / (c.tp + c.fn), c.fp / (c.fp + c.tn)
    value = min(1.0, max(0.0, (rate - false_hit) / (hit - false_hit)))
    return _estimate(value, np.clip((rates - false_hits) / (hits - false_hits), 0, 1))


def _kappa(tables: Floats) -> Floats:
    grades = np.arange(tables.shape[-1])
    distance = np.subtract.outer(grades, grades) ** 2.0
    by_chance = ((tables.sum(-1) @ distance) * tables.sum(-2)).sum(-1)
    seen = (tables * distance).sum((-1, -2)) * tables.sum((-1, -2))
    return np.asarray(1 - np.divide(seen, by_chance, out=np.ones_like(seen), where=by_chance > 0))


def _share(count: int, size: int) -> Estimate | None:
    return Estimate(count / size, *wilson(count / size, size)) if size else None


def _beta(random: np.random.Generator, yes: float, no: float) -> Floats:
    return random.beta(yes + PRIOR, no + PRIOR, DRAWS)


def _estimate(value: float, draws: Floats) -> Estimate:
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    # No draw reaches a perfect score, which must still lie inside its own interval.
    return Estimate(value, min(low, value), max(high, value))
