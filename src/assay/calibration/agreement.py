"""A calibration: the judge's verdicts laid beside people's, and whether that is enough to trust it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from assay.calibration.labelled_set import UNDECIDED, LabelledSet
from assay.calibration.labels import Label, is_disputed
from assay.core.hashing import digest
from assay.core.masking import excerpt
from assay.core.models import Record
from assay.core.score import Score
from assay.core.stats.agreement import Confusion, kappa, true_negative_rate, true_positive_rate
from assay.evals.judge.config import CalibrationRule
from assay.results.record.reader import HIDDEN, Reader

FEWEST_OF_A_CLASS = 10

# One served model's, by answer key and criterion.
Verdicts = dict[str, dict[str, Score]]


class Ceiling(Record):
    """How far people agree with each other, over the `n` answers that several labelled."""

    kappa: float | None
    agreement: float
    n: int


class Agreement(Record):
    kappa: float | None = None
    tpr: float | None = None
    tnr: float | None = None
    n: int
    # 95%, for each of the three.
    intervals: dict[str, tuple[float, float]] = {}
    table: Confusion
    # Without the labels that were picked by the judge's verdicts, which would bend a corrected rate.
    unguided_table: Confusion
    not_applicable: int
    disputed: int
    people: Ceiling | None
    # Why it does not qualify.
    shortfall: str | None


class Disagreement(Record):
    criterion: str
    case_id: str
    input: str
    output: str
    people: bool
    judge: bool | None
    reason: str


class Variation(Record):
    """How many of `n` verdicts moved when the judge was asked another way."""

    change: str
    criterion: str
    moved: int
    n: int
    missing: int


class Calibration(Record):
    eval: str
    subject: str
    trusted: bool
    # False where the judge failed on some answers, so that nothing can be said.
    complete: bool
    reason: str
    lacks_labels: bool
    calibration_id: str
    fingerprint: str
    model: str
    served_model: str | None
    rule: CalibrationRule
    criteria: dict[str, Agreement]
    disagreements: list[Disagreement] = []
    variations: list[Variation] = []
    file: str | None = None
    unexported_labels: int = 0


def confusion(pairs: Iterable[tuple[bool, bool]]) -> Confusion:
    """Each pair is what people say, and what the judge says."""
    counts = Counter(pairs)
    return Confusion(tp=counts[True, True], fn=counts[True, False], fp=counts[False, True], tn=counts[False, False])


def too_few(yes: int, no: int, rule: CalibrationRule) -> str | None:
    if yes + no >= rule.min_labels and min(yes, no) >= FEWEST_OF_A_CLASS:
        return None
    has = f"{yes:,} yes and {no:,} no labels" if yes + no else "no labels"
    return f"has {has}, needs {max(rule.min_labels, 2 * FEWEST_OF_A_CLASS)} with {FEWEST_OF_A_CLASS} of each verdict"


def lack_of_labels(labelled_set: LabelledSet) -> str | None:
    counts = {name: Counter(truth.values()) for name, truth in labelled_set.truth.items()}
    return _first_of({name: too_few(c[True], c[False], labelled_set.config.calibration) for name, c in counts.items()})


def _first_of(shortfalls: Mapping[str, str | None]) -> str | None:
    said = [f"{name} {shortfall}" for name, shortfall in shortfalls.items() if shortfall]
    return said[0] + (f" (and {len(said) - 1} more)" if len(said) > 1 else "") if said else None


def measure(labelled_set: LabelledSet, served_model: str | None, verdicts: Verdicts, failure: str = "") -> Calibration:
    """`failure` says why verdicts are missing."""
    rule = labelled_set.config.calibration
    criteria = {name: _agreement(labelled_set, name, verdicts) for name in labelled_set.names}
    missing = len(labelled_set.labelled.keys() - verdicts.keys())
    shortfall = _first_of({name: agreement.shortfall for name, agreement in criteria.items()})
    reason = shortfall or f"kappa is at least {rule.min_kappa:g} on every criterion"
    if missing:
        reason = (
            f"{missing:,} of {len(labelled_set.labelled):,} labelled answers have no verdict: {failure.rstrip('.')}"
        )
    return Calibration(
        eval=labelled_set.file.eval.name,
        subject=labelled_set.subject,
        trusted=not (missing or shortfall),
        complete=not missing,
        reason=reason,
        lacks_labels=not missing and any(_too_few_in(each.table, rule) for each in criteria.values()),
        calibration_id=digest(labelled_set.fingerprint, served_model, rule.min_kappa, rule.min_labels, length=12),
        fingerprint=labelled_set.fingerprint,
        model=labelled_set.config.model,
        served_model=served_model,
        rule=rule,
        criteria=criteria,
    )


def _too_few_in(table: Confusion, rule: CalibrationRule) -> str | None:
    return too_few(table.tp + table.fn, table.fp + table.tn, rule)


def paired_verdicts(labelled_set: LabelledSet, name: str, verdicts: Verdicts) -> dict[str, tuple[bool, bool]]:
    """People's verdict and the judge's, by answer key."""
    statuses = {key: verdicts[key][name].status for key in labelled_set.truth[name] if key in verdicts}
    return {
        key: (people, not people if statuses[key] == UNDECIDED else statuses[key] == "pass")
        for key, people in labelled_set.truth[name].items()
        if statuses.get(key) in ("pass", "fail", UNDECIDED)
    }


def _agreement(labelled_set: LabelledSet, name: str, verdicts: Verdicts) -> Agreement:
    rule, pairs = labelled_set.config.calibration, paired_verdicts(labelled_set, name, verdicts)
    labels = {key: labelled_set.labelled[key].labels[name] for key in labelled_set.truth[name]}
    table = confusion(pairs.values())
    figures = {"kappa": kappa(table), "tpr": true_positive_rate(table), "tnr": true_negative_rate(table)}
    known = {figure: estimate for figure, estimate in figures.items() if estimate}
    shortfall = _too_few_in(table, rule)
    if not shortfall and round(known["kappa"].value, 12) < rule.min_kappa:
        shortfall = f"has kappa {known['kappa'].value:.4f}, needs {rule.min_kappa:g}"
    return Agreement(
        **{figure: estimate.value for figure, estimate in known.items()},
        n=table.n,
        intervals={figure: (estimate.low, estimate.high) for figure, estimate in known.items()},
        table=table,
        unguided_table=confusion(
            pair for key, pair in pairs.items() if any(label.sampling != "by_verdict" for label in labels[key])
        ),
        not_applicable=len(labels.keys() & verdicts.keys()) - table.n,
        disputed=sum(map(is_disputed, labels.values())),
        people=_ceiling(labels.values()),
        shortfall=shortfall,
    )


def _ceiling(labels: Iterable[list[Label]]) -> Ceiling | None:
    """The first two people of each answer: a third is usually called in only where those two differ."""
    named = ([label for label in each if label.by][:2] for each in labels)
    pairs = (pair for two in named for pair in combinations(sorted(two, key=lambda label: label.by), 2))
    table = confusion((bool(one.verdict), bool(other.verdict)) for one, other in pairs)
    if not table.n:
        return None
    estimate = kappa(table)
    return Ceiling(kappa=estimate.value if estimate else None, agreement=(table.tp + table.tn) / table.n, n=table.n)


def disagreements(labelled_set: LabelledSet, verdicts: Verdicts, reader: Reader) -> Iterator[Disagreement]:
    """A judge's yes to a bad answer comes first, since that is what lets a bad release through."""
    for name in labelled_set.names:
        for key, (people, judge) in sorted(
            paired_verdicts(labelled_set, name, verdicts).items(), key=lambda item: item[1]
        ):
            if people != judge:
                entry, score = labelled_set.labelled[key], verdicts[key][name]
                texts = {
                    "input": excerpt(entry.case.question, 300),
                    "output": " | ".join(excerpt(answer.text, 300) for answer in entry.answers),
                    "reason": excerpt(score.reason, 2000),
                }
                yield Disagreement(
                    criterion=name,
                    case_id=entry.case.id,
                    people=people,
                    judge=None if score.status == UNDECIDED else judge,
                    **(
                        texts if reader.shows(labelled_set.file.eval.name, entry.case) else dict.fromkeys(texts, HIDDEN)
                    ),
                )
