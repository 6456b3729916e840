"""Whether the judge itself has drifted: today's verdicts on the labelled answers, against those it was trusted for."""

import asyncio
from dataclasses import dataclass
from math import comb

from assay.calibration.calibration import paired_verdicts
from assay.calibration.exam import CriteriaExam
from assay.calibration.examining import Examiner, sit
from assay.runs.run import Run

# For each of two tests, shared among the criteria. It is strict since a monitor asks every day.
ALPHA = 0.01


@dataclass(frozen=True)
class Recheck:
    drifted: bool
    complete: bool
    message: str


async def recheck_judge(run: Run) -> Recheck | None:
    """None without a calibrated judge. Nothing of it is kept as a calibration."""
    if not (run.eval.judge and run.eval.judge.model and run.criteria):
        return None
    examiner = await asyncio.to_thread(lambda: Examiner(CriteriaExam.of(run), run.budget))
    if not (trusted := {each.served_model for each in examiner.trusted()}):
        return None
    exam = examiner.exam
    sitting = await sit(exam, list(exam.labelled), run.budget)
    # Against the same served model where it has been calibrated, else against the last that was.
    models = [model for model in examiner.book.verdicts if model in trusted]
    stored = examiner.book.verdicts[max(reversed(models), key=lambda model: model in sitting.by_model)]
    drifts, moved, compared = [], 0, 0
    for name in exam.names:
        before, now = paired_verdicts(exam, name, stored), paired_verdicts(exam, name, sitting.verdicts)
        flips = [now[key] for key in before.keys() & now.keys() if before[key] != now[key]]
        moved, compared = moved + len(flips), compared + len(before.keys() & now.keys())
        to_yes, to_wrong = sum(judge for _, judge in flips), sum(people != judge for people, judge in flips)
        # Noise flips verdicts both ways alike. Drift leans: towards one verdict, or away from people.
        chance = min(2 * _tail(max(to_yes, len(flips) - to_yes), len(flips)), _tail(to_wrong, len(flips)))
        if chance < ALPHA / len(exam.names):
            drifts.append(
                f"{name}: {len(flips):,} of {len(before):,} verdicts on labelled answers changed since calibration "
                f"({to_yes:,} to yes, {to_wrong:,} away from people)"
            )
    message = "; ".join(drifts) or f"{moved:,} of {compared:,} verdicts on labelled answers changed, within noise"
    if sitting.failures:
        message += f"; {sitting.failures.total():,} answers have no verdict: {sitting.failure}"
    return Recheck(drifted=bool(drifts), complete=not sitting.failures, message=message)


def _tail(heads: int, tosses: int) -> float:
    """The chance of so many heads or more from a fair coin."""
    chance: float = sum(comb(tosses, count) for count in range(heads, tosses + 1)) / 2**tosses
    return chance
