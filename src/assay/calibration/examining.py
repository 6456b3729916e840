"""Putting labelled answers to the judge, for as many as have no verdict yet."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence

from assay.calibration.calibration import Calibration, Verdicts, measure
from assay.calibration.exam import Exam
from assay.calibration.labels import Labelled
from assay.calibration.verdict_book import VerdictBook
from assay.calls.caller import Budget
from assay.calls.network import Network
from assay.cases.holdout import HIDDEN
from assay.concurrency import Crew
from assay.errors import listed
from assay.judge.judge import Judge, Judgement

# A second round is for a served model that changed, a third for one that changed midway.
MOST_ROUNDS = 3
SAVE_EVERY = 200

Ask = Callable[[Judge, Labelled], Awaitable[Judgement]]


class Sitting:
    """What one pass over labelled answers brought."""

    def __init__(self) -> None:
        self.by_model: dict[str | None, Verdicts] = defaultdict(dict)
        self.failures: Counter[str] = Counter()

    @property
    def verdicts(self) -> Verdicts:
        return {key: scores for verdicts in self.by_model.values() for key, scores in verdicts.items()}

    @property
    def failure(self) -> str:
        return self.failures.most_common(1)[0][0] if self.failures else ""


async def sit(
    exam: Exam, keys: Sequence[str], budget: Budget, ask: Ask | None = None, book: VerdictBook | None = None
) -> Sitting:
    """With a book, verdicts are kept as they come, also when the pass is interrupted."""
    sitting, saving = Sitting(), asyncio.Lock()

    def save(by_model: dict[str | None, Verdicts]) -> None:
        for model, verdicts in by_model.items():
            if book:
                book.add(model, verdicts)

    async def one(key: str) -> None:
        entry = exam.labelled[key]
        judgement = await (ask or exam.ask)(judge, entry)
        errors = [score for score in judgement.scores.values() if score.status == "error"]
        # An error that `ask` gave without a call is no fault of the judge's, where nothing was labelled.
        if any(judgement.scores[name].status == "error" for name in entry.labels):
            quotes_holdout = entry.case.split == "holdout" and errors[0].details
            sitting.failures[HIDDEN if quotes_holdout else errors[0].reason] += 1
            return
        verdicts = sitting.by_model[judgement.served_model]
        verdicts[key] = {name: score for name, score in judgement.scores.items() if score.status != "error"}
        if len(verdicts) % SAVE_EVERY == 0:
            async with saving:
                await asyncio.to_thread(save, {judgement.served_model: dict(verdicts)})

    async with Network([exam.config], budget) as network:
        judge = Judge(exam.config, network)
        try:
            await Crew(judge.crew_size).each(keys, one)
        finally:
            save(sitting.by_model)
    return sitting


class Examiner:
    def __init__(self, exam: Exam, budget: Budget) -> None:
        self.exam, self.budget, self.book = exam, budget, VerdictBook(exam)

    def finished(self) -> list[Calibration]:
        """Those that need no call: one for each served model that has judged every labelled answer, oldest first."""
        book = self.book
        return [measure(self.exam, m, verdicts) for m, verdicts in book.verdicts.items() if not book.unanswered(m)]

    def trusted(self) -> list[Calibration]:
        return [calibration for calibration in self.finished() if calibration.trusted]

    async def calibrate(self) -> Calibration:
        """For the served model that was seen last, or for the one that turns out to be served now."""
        return await self.calibrate_model(next(reversed(self.book.verdicts), None))

    async def probe(self) -> Calibration:
        """Spends one call on learning which model is served now."""
        sitting = await sit(self.exam, list(self.exam.labelled)[:1], self.budget, book=self.book)
        if not sitting.by_model:
            return measure(self.exam, None, {}, sitting.failure)
        return await self.calibrate_model(next(iter(sitting.by_model)))

    async def calibrate_model(self, model: str | None) -> Calibration:
        """Verdicts of different served models are never pooled. Gives another's where `model` is no longer served."""
        failure = ""
        for _ in range(MOST_ROUNDS):
            if not (keys := self.book.unanswered(model)):
                break
            sitting = await sit(self.exam, keys, self.budget, book=self.book)
            served = sitting.by_model
            if served and model not in served:
                model = max(served, key=lambda name: len(served[name]))
            if failure := sitting.failure:
                break
            failure = f"the endpoint serves several models in turn ({listed(map(str, self.book.verdicts))})"
        calibration = measure(self.exam, model, self.book.verdicts.get(model, {}), failure)
        if calibration.complete and self.exam.labelled:
            await asyncio.to_thread(self.book.record, calibration)
        return calibration
