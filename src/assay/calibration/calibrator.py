"""Putting labelled answers to the judge, for as many as have no verdict yet."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast, get_args

import orjson
import polars as pl

from assay.calibration.agreement import Calibration, judge_id, measure, verdicts_id
from assay.calibration.labelled_set import LabelledSet, Verdicts
from assay.core.errors import listed
from assay.core.hashing import digest, new_id
from assay.core.metrics import known_sum
from assay.core.score import Score, Status
from assay.evals.calls.caller import Budget, CallSession
from assay.evals.judge.jobs import Job, forget_jobs, restore_jobs, run_jobs
from assay.evals.judge.judge import Judge
from assay.results.record.reader import HIDDEN
from assay.store.journal import Journal
from assay.store.schema import path_part
from assay.store.store import current_user
from assay.store.tables import CALIBRATION_VERDICTS, CALIBRATIONS

JOURNALS = "judging"
# A second round is for a served model that changed, a third for one that changed midway.
MOST_ROUNDS = 3

_NO_REASON = "(the reason is in the store where this was calibrated)"
_NOT_IN_FILE = {"disagreements", "variations", "file", "unexported_labels", "cost", "tuning"}


class StoredJudgements:
    """One judge's verdicts on labelled answers. The first stands, unless it was an error."""

    def __init__(self, labelled_set: LabelledSet) -> None:
        self._labelled_set, self._eval = labelled_set, labelled_set.file.eval.name
        # By served model, with the one that was seen last at the end.
        self.verdicts: dict[str | None, Verdicts] = {}
        self._unsaved: list[dict[str, Any]] = []
        self._load()
        self._adopt_file()

    def _load(self) -> None:
        store, is_ours = self._labelled_set.store, pl.col("judge_fingerprint") == self._labelled_set.judge_fingerprint
        rows = store.read_files(CALIBRATION_VERDICTS, store.files(CALIBRATION_VERDICTS, self._eval), where=is_ours)
        columns = ("served_model", "answer_key", "criterion", "status", "reason")
        for model, key, name, said, reason in rows.sort("at").select(columns).iter_rows():
            self._put(model, key, name, _score_of(said, reason))

    def _put(self, model: str | None, key: str, name: str, score: Score) -> bool:
        known = self.verdicts.get(model, {}).get(key, {}).get(name)
        if known and (known.status != "error" or score.status == "error"):
            return False
        self.verdicts[model] = self.verdicts.pop(model, {})
        self.verdicts[model].setdefault(key, {})[name] = score
        return True

    def _adopt_file(self) -> None:
        file, labelled = self._labelled_set.history.file, self._labelled_set.labelled
        if file.fingerprint == self._labelled_set.fingerprint:
            verdicts = {
                key: {name: _score_of(str(said), _NO_REASON) for name, said in file.verdicts[key].items()}
                for key in labelled.keys() & file.verdicts.keys()
            }
            self.add(file.served_model, verdicts)

    def unanswered(self, model: str | None, *, with_failed: bool = True) -> list[str]:
        def is_answered(score: Score | None) -> bool:
            return score is not None and not (with_failed and score.status == "error")

        known = self.verdicts.get(model, {})
        return [
            key
            for key in self._labelled_set.labelled
            if not all(is_answered(known.get(key, {}).get(name)) for name in self._labelled_set.to_judge(key))
        ]

    def add(self, model: str | None, verdicts: Mapping[str, Mapping[str, Score]]) -> None:
        labelled_set = self._labelled_set
        shared = {"eval": self._eval, "judge_fingerprint": labelled_set.judge_fingerprint, "served_model": model}
        self._unsaved += [
            shared
            | {"answer_key": key, "split": labelled_set.labelled[key].case.split, "criterion": name}
            | {"status": str(self._said(name, score)), "reason": score.reason, "at": datetime.now(UTC)}
            for key, scores in verdicts.items()
            for name, score in scores.items()
            if self._put(model, key, name, score)
        ]

    def _said(self, name: str, score: Score) -> str | int:
        return int(score.value) if name in self._labelled_set.scales and score.value is not None else score.status

    def save(self, model: str | None) -> None:
        """Any verdicts at all make a try, since their figures can be seen."""
        labelled_set, verdicts = self._labelled_set, self.verdicts.get(model)
        if verdicts:
            tried = judge_id(labelled_set, model), labelled_set.wording, verdicts_id(labelled_set, verdicts)
            labelled_set.history.note_try(*tried, labelled_set.ids)
        labelled_set.history.save()
        if self._unsaved:
            labelled_set.store.add(CALIBRATION_VERDICTS, self._eval, new_id(), self._unsaved)
            self._unsaved = []

    def record(self, calibration: Calibration) -> None:
        """Once for each judge, labels, served model and rule."""
        self.save(calibration.served_model)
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
        head = calibration.model_dump(mode="json", exclude=_NOT_IN_FILE)
        for agreement in head["criteria"].values():
            del agreement["reworded"]
        known = self.verdicts.get(calibration.served_model, {})
        head["verdicts"] = {
            key: orjson.Fragment(orjson.dumps({name: self._said(name, score) for name, score in known[key].items()}))
            for key in sorted(self._labelled_set.labelled.keys() & known.keys())
        }
        self._labelled_set.history.write_file(head)
        return self._labelled_set.history.path


def _score_of(said: str, reason: str) -> Score:
    """From a status, or on a scale a grade."""
    if said in get_args(Status):
        return Score(cast("Status", said), reason)
    return Score("not_applicable", reason, float(said))


class Round:
    """What putting some labelled answers to the judge once has brought."""

    def __init__(self) -> None:
        self.by_model: dict[str | None, Verdicts] = defaultdict(dict)
        # Why, by answer key.
        self.failures: dict[str, str] = {}
        self.cost: float | None = None
        # Those of answers, or pairs, with no call left to make.
        self.finished: list[Job] = []

    @property
    def verdicts(self) -> Verdicts:
        return {key: scores for verdicts in self.by_model.values() for key, scores in verdicts.items()}

    @property
    def failure(self) -> str:
        return Counter(self.failures.values()).most_common(1)[0][0] if self.failures else ""


def journal_for(labelled_set: LabelledSet, *purpose: object, runs: Sequence[str] = ()) -> Journal:
    """`runs` are those whose answers are judged. They stand in its name, so that a purge finds it."""
    name = "-".join([digest(labelled_set.judge_fingerprint, *purpose), *runs])
    return Journal(labelled_set.store.objects, f"{JOURNALS}/{path_part(labelled_set.file.eval.name)}/{name}")


async def judge_labelled(
    labelled_set: LabelledSet, keys: Sequence[str], budget: Budget, journal: Journal | None = None
) -> Round:
    """Put labelled answers to the judge, except those that the journal has a judgement for."""
    by_key = {key: labelled_set.jobs(key) for key in keys if labelled_set.to_judge(key)}
    jobs = [job for own in by_key.values() for job in own]
    if journal:
        await asyncio.to_thread(restore_jobs, jobs, journal)
    async with CallSession([labelled_set.config], budget) as session:
        await run_jobs(Judge(labelled_set.config, session), jobs, journal)
    result = Round()
    for key, own in by_key.items():
        judgement = labelled_set.judgement(own)
        result.finished += [] if any(job.is_open for job in own) else own
        result.cost = known_sum([result.cost, judgement.cost])
        if error := judgement.error:
            quotes_holdout = labelled_set.labelled[key].case.split == "holdout" and error.details
            result.failures[key] = HIDDEN if quotes_holdout else error.reason
        else:
            result.by_model[judgement.served_model][key] = judgement.scores
    return result


class Calibrator:
    def __init__(self, labelled_set: LabelledSet, budget: Budget) -> None:
        self.labelled_set, self.budget, self.stored = labelled_set, budget, StoredJudgements(labelled_set)
        # USD, of the verdicts that it has got.
        self.cost: float | None = None

    def trusted(self) -> list[Calibration]:
        """Those that need no call, one for each served model, oldest first."""
        measured = (
            measure(self.labelled_set, model, verdicts)
            for model, verdicts in self.stored.verdicts.items()
            if not self.stored.unanswered(model, with_failed=False)
        )
        return [calibration for calibration in measured if calibration.trusted]

    @property
    def last_model(self) -> str | None:
        return next(reversed(self.stored.verdicts), None)

    async def calibrate(self) -> Calibration:
        """For the served model that was seen last, or for the one that turns out to be served now."""
        return await self.calibrate_model(self.last_model)

    async def probe(self) -> Calibration:
        """Spends one call on learning which model is served now."""
        result = await self.judge(list(filter(self.labelled_set.to_judge, self.labelled_set.labelled))[:1], None)
        if not result.by_model:
            return measure(self.labelled_set, None, {}, result.failure)
        return await self.calibrate_model(next(iter(result.by_model)))

    async def judge(self, keys: Sequence[str], journal: Journal | None) -> Round:
        result = await judge_labelled(self.labelled_set, keys, self.budget, journal)
        self.cost = known_sum([self.cost, result.cost])
        for model, verdicts in result.by_model.items():
            self.stored.add(model, verdicts)
            await asyncio.to_thread(self.stored.save, model)
        if journal:
            await asyncio.to_thread(forget_jobs, result.finished, journal)
        return result

    async def calibrate_model(self, model: str | None) -> Calibration:
        """Verdicts of different served models are never pooled. Gives another's where `model` is no longer served."""
        failure, is_lasting = "", False
        for _ in range(MOST_ROUNDS):
            if not (keys := self.stored.unanswered(model)):
                break
            result = await self.judge(keys, journal_for(self.labelled_set))
            served = result.by_model
            if served and model not in served:
                model = max(served, key=lambda name: len(served[name]))
            if failure := result.failure:
                is_new = result.failures.keys() & self.stored.unanswered(model, with_failed=False)
                is_lasting = not (is_new or self.budget.is_spent)
                self._note_failures(model, result)
                break
            failure = f"the endpoint serves several models in turn ({listed(map(str, self.stored.verdicts))})"
        calibration = measure(
            self.labelled_set, model, self.stored.verdicts.get(model, {}), failure, is_lasting=is_lasting
        )
        if calibration.complete and self.labelled_set.labelled:
            await asyncio.to_thread(self.stored.record, calibration)
        else:
            await asyncio.to_thread(self.stored.save, model)
        return calibration

    def _note_failures(self, model: str | None, result: Round) -> None:
        """An answer that the judge can never judge then counts against it, and holds nothing up."""
        if model in self.stored.verdicts and not self.budget.is_spent:
            errors = {key: Score.error(why) for key, why in result.failures.items()}
            self.stored.add(
                model, {key: dict.fromkeys(self.labelled_set.to_judge(key), e) for key, e in errors.items()}
            )
