"""A calibration: the judge's verdicts laid beside people's, and whether that is enough to trust it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations

from assay.calibration.gathering import Reworded
from assay.calibration.history import is_open
from assay.calibration.labelled_set import UNDECIDED, LabelledSet, Verdicts
from assay.calibration.labels import Label, is_disputed
from assay.calibration.trust_rule import Shortfall, kappa_shortfall, too_few, too_lenient
from assay.core.errors import listed
from assay.core.hashing import digest
from assay.core.masking import excerpt
from assay.core.models import Record
from assay.core.score import Score
from assay.core.stats.agreement import (
    Confusion,
    Counts,
    counts_of,
    kappa,
    kappa_bound,
    true_negative_rate,
    true_positive_rate,
)
from assay.evals.judge.config import CalibrationRule
from assay.results.record.reader import HIDDEN, Reader


class Ceiling(Record):
    """How far people agree with each other, over the `n` answers that several labelled."""

    kappa: float | None
    agreement: float
    n: int


class Agreement(Record):
    """Over the `n` labels that the judge was not tuned to."""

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
    # A lower bound on kappa that allows for the number of tries.
    kappa_bound: float | None = None
    # On a scale: kappa weighted by the distance of grades, and the unguided labels by people's grade and the judge's.
    grade_kappa: float | None = None
    unguided_grades: Counts | None = None
    # Labels that don't count, since the judge may have been tuned to them.
    tuned_to: int = 0
    # Answers on which the judge failed. They count against it.
    unjudged: int = 0
    # Answers that the `unless` check let through, and those of them that people say no to.
    spared: int = 0
    spared_wrong: int = 0
    reworded: Reworded | None = None
    # Why it does not qualify.
    shortfall: str | None


class Disagreement(Record):
    criterion: str
    case_id: str
    input: str
    output: str
    people: bool | int
    judge: bool | int | None
    reason: str


class Variation(Record):
    """How many of `n` verdicts moved when the judge was asked another way."""

    change: str
    criterion: str
    moved: int
    n: int
    missing: int


class Candidate(Record):
    """A change that tuning tried, with each criterion's kappa on the hidden half."""

    change: str
    kappa: dict[str, float | None]
    # The chance of so large a gain from a change that does nothing.
    chance: float | None = None
    kept: bool = False


class TuningReport(Record):
    reason: str
    complete: bool = True
    hidden_labels: int = 0
    # The first is the judge as it was.
    candidates: list[Candidate] = []
    notes: list[str] = []
    file: str | None = None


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
    # Which of the judges tried on these labels it is.
    try_number: int = 1
    # About how many more labels would decide, where they would.
    labels_wanted: int = 0
    # USD paid by this command. Null where unknown.
    cost: float | None = None
    tuning: TuningReport | None = None
    # Of the open half only.
    disagreements: list[Disagreement] = []
    variations: list[Variation] = []
    file: str | None = None
    unexported_labels: int = 0


def confusion(pairs: Iterable[tuple[bool, bool]]) -> Confusion:
    """Each pair is what people say, and what the judge says."""
    counts = Counter(pairs)
    return Confusion(tp=counts[True, True], fn=counts[True, False], fp=counts[False, True], tn=counts[False, False])


def lack_of_labels(labelled_set: LabelledSet) -> str | None:
    rule = labelled_set.config.calibration
    return _first_of(labelled_set, {n: too_few(Counter(t.values()), rule) for n, t in labelled_set.truth.items()})


def _first_of(labelled_set: LabelledSet, shortfalls: Mapping[str, Shortfall | None]) -> str | None:
    said = [
        f"{name} {shortfall.text}" + (f"; {reworded}" if (reworded := labelled_set.reworded.get(name)) else "")
        for name, shortfall in shortfalls.items()
        if shortfall
    ]
    return said[0] + (f" (and {len(said) - 1} more)" if len(said) > 1 else "") if said else None


def judge_id(labelled_set: LabelledSet, served_model: str | None) -> str:
    return digest(labelled_set.judge_fingerprint, served_model)


def verdicts_id(labelled_set: LabelledSet, verdicts: Verdicts) -> str:
    return digest([sorted(paired_grades(labelled_set, name, verdicts).items()) for name in labelled_set.names])


def measure(
    labelled_set: LabelledSet,
    served_model: str | None,
    verdicts: Verdicts,
    failure: str = "",
    *,
    is_lasting: bool = False,
) -> Calibration:
    """A trust must hold with every missing verdict against the judge, and a refusal with all for it.

    `failure` says why verdicts are missing, and `is_lasting` that those calls have failed before.
    """
    rule, names = labelled_set.config.calibration, labelled_set.names
    number = labelled_set.history.try_number(
        judge_id(labelled_set, served_model), verdicts_id(labelled_set, verdicts), labelled_set.ids
    )
    shortfalls = {name: _shortfall(labelled_set, name, verdicts, number, missing_agree=False) for name in names}
    criteria = {name: _agreement(labelled_set, name, verdicts, number, shortfalls[name]) for name in names}
    found = [shortfall for shortfall in shortfalls.values() if shortfall]
    reason = _first_of(labelled_set, shortfalls) or f"kappa is at least {rule.min_kappa:g} on every criterion"
    missing = {key for name in names for key in _missing(labelled_set, name, verdicts)}
    is_complete = not missing or (bool(verdicts) and missing <= verdicts.keys())
    if missing and found and is_complete and not is_lasting:
        at_best = (_shortfall(labelled_set, name, verdicts, number, missing_agree=True) for name in names)
        is_complete = any(at_best)
    if not is_complete:
        lack = f"{len(missing):,} of {len(labelled_set.labelled):,} labelled answers have no verdict"
        reason = f"{lack}: {failure.rstrip('.')}" if failure else lack
    elif missing and found:
        failed = (labelled_set.labelled[key] for key in sorted(missing))
        reason += f". It failed on {listed((entry.place or entry.case.id for entry in failed), 3)}"
    evidence = [rule.min_kappa, rule.min_labels, number, sorted(labelled_set.counted), sorted(missing)]
    return Calibration(
        eval=labelled_set.file.eval.name,
        subject=labelled_set.subject,
        trusted=is_complete and not found,
        complete=is_complete,
        reason=reason,
        lacks_labels=is_complete and bool(found) and all(each.lacks_labels for each in found),
        calibration_id=digest(labelled_set.fingerprint, served_model, evidence, reason, length=12),
        fingerprint=labelled_set.fingerprint,
        model=labelled_set.config.model,
        served_model=served_model,
        rule=rule,
        criteria=criteria,
        try_number=number,
        labels_wanted=max(wanted) if (wanted := [each.labels_wanted for each in found]) and all(wanted) else 0,
    )


def _score(labelled_set: LabelledSet, key: str, name: str, verdicts: Verdicts) -> Score | None:
    score = labelled_set.spared.get(key, {}).get(name) or verdicts.get(key, {}).get(name)
    return None if score is None or score.status == "error" else score


def _missing(labelled_set: LabelledSet, name: str, verdicts: Verdicts) -> list[str]:
    return [key for key in labelled_set.truth[name] if not _score(labelled_set, key, name, verdicts)]


def paired_grades(labelled_set: LabelledSet, name: str, verdicts: Verdicts) -> dict[str, tuple[int, int]]:
    """People's grade and the judge's, by answer key. Yes and no are 1 and 0."""
    pairs = {}
    for key, people in labelled_set.grades[name].items():
        if not (score := _score(labelled_set, key, name, verdicts)):
            continue
        if name in labelled_set.scales:
            pairs[key] = people, int(score.value or 0)
        elif score.status != "not_applicable":
            pairs[key] = people, 1 - people if score.status == UNDECIDED else int(score.status == "pass")
    return pairs


def _as_verdicts(labelled_set: LabelledSet, name: str, pair: tuple[int, int]) -> tuple[bool, bool]:
    passes = labelled_set.scales[name].passes if name in labelled_set.scales else bool
    return passes(pair[0]), passes(pair[1])


def _shortfall(
    labelled_set: LabelledSet, name: str, verdicts: Verdicts, number: int, *, missing_agree: bool
) -> Shortfall | None:
    rule, grades, pairs = (
        labelled_set.config.calibration,
        labelled_set.range_of(name),
        paired_grades(labelled_set, name, verdicts),
    )
    missing = _missing(labelled_set, name, verdicts)
    for key in missing:
        people = labelled_set.grades[name][key]
        worst = grades[0] if _as_verdicts(labelled_set, name, (people, people))[0] else grades[-1]
        pairs[key] = people, people if missing_agree else worst
    counted = [pair for key, pair in pairs.items() if key in labelled_set.counted]
    table = confusion(_as_verdicts(labelled_set, name, pair) for pair in counted)
    every = Counter(_as_verdicts(labelled_set, name, pair)[0] for pair in pairs.values())
    if lack := too_few(every, rule, table):
        return lack
    # Noes that fail a check are easy to spot, and a run never shows them to the judge.
    unreached = labelled_set.unreached(name)
    reached = (pair for key, pair in pairs.items() if key in labelled_set.counted and key not in unreached)
    if unreached and (lenient := too_lenient(confusion(_as_verdicts(labelled_set, name, pair) for pair in reached))):
        return lenient
    unjudged, scale = len(labelled_set.counted.intersection(missing)), labelled_set.scales.get(name)
    tests = [("kappa", table.counts)] if not scale or scale.min is not None else []
    tests += [("weighted kappa", counts_of(counted, grades))] if labelled_set.gates_mean(name) else []
    return next((found for test in tests if (found := kappa_shortfall(*test, rule, number, unjudged))), None)


def _agreement(
    labelled_set: LabelledSet, name: str, verdicts: Verdicts, number: int, shortfall: Shortfall | None
) -> Agreement:
    truth, every = labelled_set.truth[name], paired_grades(labelled_set, name, verdicts)
    labels = {key: labelled_set.labelled[key].labels[name] for key in truth}
    pairs = {key: pair for key, pair in every.items() if key in labelled_set.counted}
    unguided = [
        pair
        for key, pair in pairs.items()
        if any(label.sampling not in ("by_verdict", "second_look") for label in labels[key])
        and key not in labelled_set.unreached(name)
    ]
    table = confusion(_as_verdicts(labelled_set, name, pair) for pair in pairs.values())
    scale, grades = labelled_set.scales.get(name), labelled_set.range_of(name)
    figures = {"grade_kappa": kappa(counts := counts_of(pairs.values(), grades))} if scale else {}
    if not scale or scale.min is not None:
        counts = table.counts
        figures |= {"kappa": kappa(counts), "tpr": true_positive_rate(table), "tnr": true_negative_rate(table)}
    known = {figure: estimate for figure, estimate in figures.items() if estimate}
    spared = [key for key in truth if name in labelled_set.spared.get(key, {})]
    unjudged = len(_missing(labelled_set, name, verdicts))
    return Agreement(
        **{figure: estimate.value for figure, estimate in known.items()},
        n=table.n,
        intervals={figure: (estimate.low, estimate.high) for figure, estimate in known.items()},
        table=table,
        unguided_table=confusion(_as_verdicts(labelled_set, name, pair) for pair in unguided),
        unguided_grades=counts_of(unguided, grades) if scale else None,
        not_applicable=len(truth) - len(every) - unjudged,
        disputed=sum(map(is_disputed, labels.values())),
        people=_ceiling(labels.values()),
        kappa_bound=kappa_bound(counts, number) if kappa(counts) else None,
        tuned_to=len(truth.keys() - labelled_set.counted),
        unjudged=unjudged,
        spared=len(spared),
        spared_wrong=sum(not truth[key] for key in spared),
        reworded=labelled_set.reworded.get(name),
        shortfall=shortfall.text if shortfall else None,
    )


def _ceiling(labels: Iterable[list[Label]]) -> Ceiling | None:
    """The first two people of each answer: a third is usually called in only where those two differ."""
    named = ([label for label in each if label.by][:2] for each in labels)
    pairs = (pair for two in named for pair in combinations(sorted(two, key=lambda label: label.by), 2))
    table = confusion((bool(one.verdict), bool(other.verdict)) for one, other in pairs)
    if not table.n:
        return None
    estimate = kappa(table.counts)
    return Ceiling(kappa=estimate.value if estimate else None, agreement=(table.tp + table.tn) / table.n, n=table.n)


def mistakes(labelled_set: LabelledSet, name: str, verdicts: Verdicts) -> dict[str, tuple[int, int]]:
    """Those of the open half. A judge's yes to a bad answer comes first, since that lets a bad release through."""
    pairs = paired_grades(labelled_set, name, verdicts).items()
    wrong = [(key, pair) for key, pair in pairs if pair[0] != pair[1] and is_open(labelled_set.labelled[key].id)]
    return dict(sorted(wrong, key=lambda item: item[1][0] - item[1][1]))


def disagreements(labelled_set: LabelledSet, verdicts: Verdicts, reader: Reader) -> Iterator[Disagreement]:
    for name in labelled_set.names:
        shown_as = int if name in labelled_set.scales else bool
        for key, (people, judge) in mistakes(labelled_set, name, verdicts).items():
            entry, score = labelled_set.labelled[key], _score(labelled_set, key, name, verdicts)
            assert score
            texts = {
                "input": excerpt(entry.case.question, 300),
                "output": " | ".join(excerpt(answer.text, 300) for answer in entry.answers),
                "reason": excerpt(score.reason, 2000),
            }
            yield Disagreement(
                criterion=name,
                case_id=entry.case.id,
                people=shown_as(people),
                judge=None if score.status == UNDECIDED else shown_as(judge),
                **(texts if reader.shows(labelled_set.file.eval.name, entry.case) else dict.fromkeys(texts, HIDDEN)),
            )
