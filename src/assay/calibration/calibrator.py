"""Putting labelled answers to the judge, for as many as have no verdict yet."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

import orjson
import polars as pl
from pydantic import ValidationError

from assay.calibration.agreement import Calibration, Verdicts, measure
from assay.calibration.labelled_set import LabelledSet
from assay.core.errors import InputError, listed
from assay.core.files.text import decode, read_bytes, write_whole
from assay.core.hashing import digest, new_id
from assay.core.models import Record
from assay.core.score import Score, Status
from assay.evals.calls.caller import Budget, CallSession
from assay.evals.judge.jobs import Job, forget_jobs, restore_jobs, run_jobs
from assay.evals.judge.judge import Judge
from assay.results.record.reader import HIDDEN
from assay.store.journal import Journal
from assay.store.schema import path_part
from assay.store.store import current_user
from assay.store.tables import CALIBRATION_VERDICTS, CALIBRATIONS

# A second round is for a served model that changed, a third for one that changed midway.
JOURNALS = "judging"
MOST_ROUNDS = 3


_NO_REASON = "(the reason is in the store where this was calibrated)"


class _Travelling(Record):
    """What is read of the file in git. Its figures are for people, and are worked out anew from the verdicts."""

    fingerprint: str
    served_model: str | None
    verdicts: dict[str, dict[str, Status]]


class StoredJudgements:
    def __init__(self, labelled_set: LabelledSet) -> None:
        self._labelled_set, self._eval = labelled_set, labelled_set.file.eval.name
        self._path = labelled_set.file.beside(labelled_set.suffix)
        # By served model, with the one that was seen last at the end.
        self.verdicts: dict[str | None, Verdicts] = {}
        self._load()
        self._adopt_file()

    def _load(self) -> None:
        store, is_ours = self._labelled_set.store, pl.col("judge_fingerprint") == self._labelled_set.judge_fingerprint
        rows = store.read_files(CALIBRATION_VERDICTS, store.files(CALIBRATION_VERDICTS, self._eval), where=is_ours)
        columns = ("served_model", "answer_key", "criterion", "status", "reason")
        for model, key, name, status, reason in rows.sort("at").select(columns).iter_rows():
            self._latest(model).setdefault(key, {}).setdefault(name, Score(status, reason))

    def _latest(self, model: str | None) -> Verdicts:
        self.verdicts[model] = self.verdicts.pop(model, {})
        return self.verdicts[model]

    def _adopt_file(self) -> None:
        if not self._path.exists():
            return
        try:
            file = _Travelling.model_validate_json(decode(read_bytes(str(self._path))))
        except ValidationError:
            raise InputError(f"{self._path.name} is damaged, perhaps by a merge. Restore it from git.") from None
        if file.fingerprint == self._labelled_set.fingerprint:
            verdicts = {
                key: {name: Score(status, _NO_REASON) for name, status in statuses.items()}
                for key, entry in self._labelled_set.labelled.items()
                if entry.labels.keys() <= (statuses := file.verdicts.get(key, {})).keys()
                and "error" not in statuses.values()
            }
            self.add(file.served_model, verdicts)

    def unanswered(self, model: str | None) -> list[str]:
        known = self.verdicts.get(model, {})
        return [
            key
            for key, entry in self._labelled_set.labelled.items()
            if not entry.labels.keys() <= known.get(key, {}).keys()
        ]

    def add(self, model: str | None, verdicts: Mapping[str, Mapping[str, Score]]) -> None:
        labelled_set, known = self._labelled_set, self.verdicts.get(model, {})
        shared = {"eval": self._eval, "judge_fingerprint": labelled_set.judge_fingerprint, "served_model": model}
        new = {key: scores for key, scores in verdicts.items() if key not in known}
        rows = [
            shared
            | {"answer_key": key, "split": labelled_set.labelled[key].case.split, "criterion": name}
            | {"status": score.status, "reason": score.reason, "at": datetime.now(UTC)}
            for key, scores in new.items()
            for name, score in scores.items()
        ]
        if rows:
            labelled_set.store.add(CALIBRATION_VERDICTS, self._eval, new_id(), rows)
            self._latest(model).update({key: dict(scores) for key, scores in new.items()})

    def record(self, calibration: Calibration) -> None:
        """Once for each judge, labels, served model and rule."""
        row = calibration.model_dump(mode="json")
        row |= row["rule"] | {"criteria": orjson.dumps(row["criteria"]).decode()}
        row |= {
            "judge_fingerprint": self._labelled_set.judge_fingerprint,
            "at": datetime.now(UTC),
            "by": current_user(),
        }
        self._labelled_set.store.add(CALIBRATIONS, self._eval, calibration.calibration_id, [row])

    def write_file(self, calibration: Calibration) -> Path:
        """It holds no text of a case or an answer, and has a line per answer so that a diff shows what moved."""
        head = calibration.model_dump(mode="json", exclude={"disagreements", "variations", "file", "unexported_labels"})
        known = self.verdicts[calibration.served_model]
        head["verdicts"] = {
            key: orjson.Fragment(orjson.dumps({name: score.status for name, score in known[key].items()}))
            for key in sorted(self._labelled_set.labelled)
        }
        write_whole(self._path, orjson.dumps(head, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
        return self._path


class Round:
    """What putting some labelled answers to the judge once has brought."""

    def __init__(self) -> None:
        self.by_model: dict[str | None, Verdicts] = defaultdict(dict)
        self.failures: Counter[str] = Counter()
        # Those of answers, or pairs, with no call left to make.
        self.finished: list[Job] = []

    @property
    def verdicts(self) -> Verdicts:
        return {key: scores for verdicts in self.by_model.values() for key, scores in verdicts.items()}

    @property
    def failure(self) -> str:
        return self.failures.most_common(1)[0][0] if self.failures else ""


def journal_for(labelled_set: LabelledSet, *purpose: object, runs: Sequence[str] = ()) -> Journal:
    """`runs` are those whose answers are judged. They stand in its name, so that a purge finds it."""
    name = "-".join([digest(labelled_set.judge_fingerprint, *purpose), *runs])
    return Journal(labelled_set.store.objects, f"{JOURNALS}/{path_part(labelled_set.file.eval.name)}/{name}")


async def judge_labelled(
    labelled_set: LabelledSet, keys: Sequence[str], budget: Budget, journal: Journal | None = None
) -> Round:
    """Put labelled answers to the judge, except those that the journal has a judgement for."""
    by_key = {key: labelled_set.jobs(key) for key in keys}
    jobs = [job for own in by_key.values() for job in own]
    if journal:
        await asyncio.to_thread(restore_jobs, jobs, journal)
    async with CallSession([labelled_set.config], budget) as session:
        await run_jobs(Judge(labelled_set.config, session), jobs, journal)
    result = Round()
    for key, own in by_key.items():
        judgement = labelled_set.judgement(own)
        result.finished += [] if any(job.is_open for job in own) else own
        if error := judgement.error:
            quotes_holdout = labelled_set.labelled[key].case.split == "holdout" and error.details
            result.failures[HIDDEN if quotes_holdout else error.reason] += 1
        else:
            result.by_model[judgement.served_model][key] = judgement.scores
    return result


class Calibrator:
    def __init__(self, labelled_set: LabelledSet, budget: Budget) -> None:
        self.labelled_set, self.budget, self.stored = labelled_set, budget, StoredJudgements(labelled_set)

    def finished(self) -> list[Calibration]:
        """Those that need no call: one for each served model that has judged every labelled answer, oldest first."""
        stored = self.stored
        return [
            measure(self.labelled_set, m, verdicts)
            for m, verdicts in stored.verdicts.items()
            if not stored.unanswered(m)
        ]

    def trusted(self) -> list[Calibration]:
        return [calibration for calibration in self.finished() if calibration.trusted]

    async def calibrate(self) -> Calibration:
        """For the served model that was seen last, or for the one that turns out to be served now."""
        return await self.calibrate_model(next(reversed(self.stored.verdicts), None))

    async def probe(self) -> Calibration:
        """Spends one call on learning which model is served now."""
        result = await self._judge(list(self.labelled_set.labelled)[:1], None)
        if not result.by_model:
            return measure(self.labelled_set, None, {}, result.failure)
        return await self.calibrate_model(next(iter(result.by_model)))

    async def _judge(self, keys: Sequence[str], journal: Journal | None) -> Round:
        result = await judge_labelled(self.labelled_set, keys, self.budget, journal)
        for model, verdicts in result.by_model.items():
            await asyncio.to_thread(self.stored.add, model, verdicts)
        if journal:
            await asyncio.to_thread(forget_jobs, result.finished, journal)
        return result

    async def calibrate_model(self, model: str | None) -> Calibration:
        """Verdicts of different served models are never pooled. Gives another's where `model` is no longer served."""
        failure = ""
        for _ in range(MOST_ROUNDS):
            if not (keys := self.stored.unanswered(model)):
                break
            result = await self._judge(keys, journal_for(self.labelled_set))
            served = result.by_model
            if served and model not in served:
                model = max(served, key=lambda name: len(served[name]))
            if failure := result.failure:
                break
            failure = f"the endpoint serves several models in turn ({listed(map(str, self.stored.verdicts))})"
        calibration = measure(self.labelled_set, model, self.stored.verdicts.get(model, {}), failure)
        if calibration.complete and self.labelled_set.labelled:
            await asyncio.to_thread(self.stored.record, calibration)
        return calibration
