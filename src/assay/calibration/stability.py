"""How far a judge's answers move when it is asked again: later, in another order, or in other words."""

import asyncio
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from math import comb

from assay.calibration.agreement import Variation, paired_grades
from assay.calibration.calibrator import Calibrator, journal_for, judge_labelled
from assay.calibration.labelled_set import LabelledAnswers, LabelledSet, Verdicts
from assay.core.errors import InputError, suggest
from assay.core.masking import excerpt
from assay.evals.calls.caller import Budget
from assay.evals.judge.criterion import Criterion, Written
from assay.evals.scorer import Setup
from assay.results.run_spec import RunSpec

# For each of two tests, shared among the criteria. It is strict since a monitor asks every day.
ALPHA = 0.01


class Variant:
    def __init__(
        self, labelled_set: LabelledAnswers, change: str, criteria: dict[str, Criterion], names: list[str]
    ) -> None:
        self.labelled_set, self.change, self.names = copy(labelled_set), change, names
        self.labelled_set.criteria = criteria
        self.journal = journal_for(labelled_set, change, [criterion.model_dump() for criterion in criteria.values()])

    async def against(self, stored: Verdicts, budget: Budget) -> list[Variation]:
        today = (
            await judge_labelled(self.labelled_set, list(self.labelled_set.labelled), budget, self.journal)
        ).verdicts
        variations = []
        for name in self.names:
            before, now = (paired_grades(self.labelled_set, name, verdicts) for verdicts in (stored, today))
            moved = [before[key] != now[key] for key in before.keys() & now.keys()]
            missing = len(before) - len(moved)
            variations.append(
                Variation(change=self.change, criterion=name, moved=sum(moved), n=len(moved), missing=missing)
            )
        return variations


def variants_of(labelled_set: LabelledSet, *, reorder: bool, rewordings: Sequence[str]) -> list[Variant]:
    """The first changes nothing: it shows the noise that the others must be read against."""
    if not (reorder or rewordings):
        return []
    if not isinstance(labelled_set, LabelledAnswers):
        raise InputError("--reorder and --reword apply to criteria. Pairs are always judged in both orders.")
    variants = [Variant(labelled_set, "asked again", labelled_set.criteria, labelled_set.names)]
    if reorder:
        if len(labelled_set.criteria) < 2:
            raise InputError("--reorder needs two criteria or more. Leave it out.")
        variants.append(
            Variant(labelled_set, "in reverse order", dict(reversed(labelled_set.criteria.items())), labelled_set.names)
        )
    return variants + [_reworded(labelled_set, rewording) for rewording in rewordings]


def _reworded(labelled_set: LabelledAnswers, rewording: str) -> Variant:
    name, _, question = (part.strip() for part in rewording.partition("="))
    questions = [name for name, criterion in labelled_set.criteria.items() if isinstance(criterion, Written)]
    if name not in questions or not question:
        raise InputError(
            f"--reword takes NAME=QUESTION, where NAME is a criterion with a question. {suggest(name, questions)}"
        )
    criterion = labelled_set.criteria[name].model_copy(update={"question": question})
    try:
        criterion.prepare(
            Setup(
                labelled_set.file.sources.for_part(name), None, [entry.case for entry in labelled_set.labelled.values()]
            )
        )
    except ValueError as error:
        raise InputError(f"--reword {name}: {error}") from None
    return Variant(labelled_set, f'as "{excerpt(question, 60)}"', labelled_set.criteria | {name: criterion}, [name])


@dataclass(frozen=True)
class Recheck:
    drifted: bool
    complete: bool
    message: str


async def recheck_judge(run: RunSpec, budget: Budget) -> Recheck | None:
    """None without a calibrated judge. Nothing of it is kept as a calibration."""
    if not (run.eval.judge and run.eval.judge.model and run.criteria):
        return None
    calibrator = await asyncio.to_thread(lambda: Calibrator(LabelledAnswers.of(run), budget))
    if not (trusted := {each.served_model for each in calibrator.trusted()}):
        return None
    labelled_set = calibrator.labelled_set
    today = await judge_labelled(labelled_set, list(labelled_set.labelled), budget)
    # Against the same served model where it has been calibrated, else against the last that was.
    models = [model for model in calibrator.stored.verdicts if model in trusted]
    stored = calibrator.stored.verdicts[max(reversed(models), key=lambda model: model in today.by_model)]
    drifts, moved, compared = [], 0, 0
    for name in labelled_set.names:
        before, now = paired_grades(labelled_set, name, stored), paired_grades(labelled_set, name, today.verdicts)
        flips = [(*before[key], now[key][1]) for key in before.keys() & now.keys() if before[key] != now[key]]
        moved, compared = moved + len(flips), compared + len(before.keys() & now.keys())
        to_yes = sum(new > old for _, old, new in flips)
        to_wrong = sum(abs(new - people) > abs(old - people) for people, old, new in flips)
        # Noise flips verdicts both ways alike. Drift leans: towards one verdict, or away from people.
        chance = min(2 * _tail(max(to_yes, len(flips) - to_yes), len(flips)), _tail(to_wrong, len(flips)))
        if chance < ALPHA / len(labelled_set.names):
            drifts.append(
                f"{name}: {len(flips):,} of {len(before):,} verdicts on labelled answers changed since calibration "
                f"({to_yes:,} to yes, {to_wrong:,} away from people)"
            )
    message = "; ".join(drifts) or f"{moved:,} of {compared:,} verdicts on labelled answers changed, within noise"
    # What it could not judge at its calibration either has already counted against it.
    failures = [key for key in today.failures if all(s.status != "error" for s in stored.get(key, {}).values())]
    if failures:
        message += f"; {len(failures):,} answers have no verdict: {today.failure}"
    return Recheck(drifted=bool(drifts), complete=not failures, message=message)


def _tail(heads: int, tosses: int) -> float:
    """The chance of so many heads or more from a fair coin."""
    chance: float = sum(comb(tosses, count) for count in range(heads, tosses + 1)) / 2**tosses
    return chance
