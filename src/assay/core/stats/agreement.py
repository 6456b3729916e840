"""How far a judge agrees with people, and what people would have said of the answers that it judged."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from assay.core.stats.distributions import Floats
from assay.core.stats.intervals import wilson

DRAWS = 10_000
SEED = 0
# Jeffreys' prior: half a count in every cell.
PRIOR = 0.5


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


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


def kappa(c: Confusion) -> Estimate | None:
    """Cohen's kappa. None without labels, or when judge and people gave one and the same verdict throughout."""
    if c.n in (c.tp, c.tn):
        return None
    counts = np.array([c.tp, c.fn, c.fp, c.tn], dtype=float)
    tables = np.random.default_rng(SEED).dirichlet(counts + PRIOR, DRAWS)
    return _estimate(float(_kappa(counts)), _kappa(tables.T))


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


def _kappa(cells: Floats) -> Floats:
    tp, fn, fp, tn = cells
    return np.asarray(2 * (tp * tn - fn * fp) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)))


def _share(count: int, size: int) -> Estimate | None:
    return Estimate(count / size, *wilson(count / size, size)) if size else None


def _beta(random: np.random.Generator, yes: float, no: float) -> Floats:
    return random.beta(yes + PRIOR, no + PRIOR, DRAWS)


def _estimate(value: float, draws: Floats) -> Estimate:
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    # No draw reaches a perfect score, which must still lie inside its own interval.
    return Estimate(value, min(low, value), max(high, value))
