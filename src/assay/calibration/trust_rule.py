"""The evidence that a judge needs on one criterion, and how many more labels would decide."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil

from assay.core.formatting import counted
from assay.core.metrics import SLACK
from assay.core.stats.agreement import Confusion, Counts, kappa, kappa_bound
from assay.evals.judge.config import CalibrationRule

FEWEST_OF_A_CLASS = 10
# One miss alone says little about a judge.
FEWEST_MISSED = 2
# How far below `min_kappa` the lower bound may lie.
MARGIN = 0.2
# Beyond this, a better judge is the cheaper way.
MOST_WANTED = 500


@dataclass(frozen=True)
class Shortfall:
    text: str
    # About how many more labels would decide. 0 where they would not.
    labels_wanted: int = 0
    # Whether labels are all that is lacking.
    lacks_labels: bool = False


def too_few(every: Mapping[bool, int], rule: CalibrationRule, untuned: Confusion | None = None) -> Shortfall | None:
    """`every` counts people's yes and no. Of the labels that the judge was not tuned to, half as many will do."""
    yes, no = every[True], every[False]
    if yes + no < rule.min_labels or min(yes, no) < FEWEST_OF_A_CLASS:
        has = f"{yes:,} yes and {no:,} no labels" if yes + no else "no labels"
        needs = f"{max(rule.min_labels, 2 * FEWEST_OF_A_CLASS)} with {FEWEST_OF_A_CLASS} of each verdict"
        wanted = max(rule.min_labels - yes - no, 2 * (FEWEST_OF_A_CLASS - min(yes, no)))
        return Shortfall(f"has {has}, needs {needs}", _rounded(wanted), lacks_labels=True)
    yes, no = (untuned.tp + untuned.fn, untuned.fp + untuned.tn) if untuned else (yes, no)
    if (lack := max(rule.min_labels // 2 - yes - no, FEWEST_OF_A_CLASS - 2 * min(yes, no))) > 0:
        has = f"has only {yes:,} yes and {no:,} no labels that the judge was not tuned to"
        return Shortfall(has, _rounded(lack), lacks_labels=True)
    return None


def too_lenient(reached: Confusion) -> Shortfall | None:
    """`reached` counts the labelled answers that pass the checks, which are all that a run puts to the judge."""
    if reached.fp >= FEWEST_MISSED and reached.fp > reached.tn:
        bad = reached.fp + reached.tn
        return Shortfall(f"says yes to {reached.fp:,} of the {bad:,} bad answers that pass the checks")
    return None


def kappa_shortfall(figure: str, counts: Counts, rule: CalibrationRule, number: int, unjudged: int) -> Shortfall | None:
    """`number` is that of the try. An interval narrows with the root of the labels, which gives the number wanted."""
    estimate, n, floor = kappa(counts), sum(map(sum, counts)), rule.min_kappa - MARGIN
    assert estimate
    has = f"has {figure} {estimate.value:.4f}"
    has += f" with the {counted(unjudged, 'answer')} that it failed on counted as wrong" if unjudged else ""
    if estimate.value < rule.min_kappa - SLACK:
        wanted = n * ((estimate.high - estimate.value) / (rule.min_kappa - estimate.value)) ** 2 - n
        return Shortfall(f"{has}, needs {rule.min_kappa:g}", _rounded(wanted) if 0 < wanted <= MOST_WANTED else 0)
    if (bound := kappa_bound(counts, number)) < floor:
        where = f"on {n:,} labels" + (f" and at try {number}" if number > 1 else "")
        wanted = n * ((estimate.value - bound) / (estimate.value - floor)) ** 2 - n
        text = f"{has}, but {where} it may be as low as {bound:.3f}, needs {floor:.2g}"
        return Shortfall(text, _rounded(wanted), lacks_labels=True)
    return None


def _rounded(labels: float) -> int:
    return 10 * ceil(labels / 10)
