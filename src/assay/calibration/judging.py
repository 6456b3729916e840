"""The judging service: whether the judge may judge, who answers in its place, and judging under that decision."""

import asyncio
import os
import shlex
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from assay.calibration.agreement import Calibration, lack_of_labels
from assay.calibration.calibrator import Calibrator
from assay.calibration.labelled_set import LabelledSet
from assay.calibration.labels import Label, Labelled, answer_key, consensus, usual_grade
from assay.core.answers import Answer
from assay.core.concurrency import Pool
from assay.core.score import Score
from assay.evals.calls.caller import CallSession
from assay.evals.cases.attachments import Attachment
from assay.evals.cases.case import Case
from assay.evals.judge.config import JudgeConfig
from assay.evals.judge.criterion import Criterion, Question
from assay.evals.judge.jobs import Job, restore_jobs, run_jobs
from assay.evals.judge.judge import Assessor, Consultation, Judge, Judgement
from assay.results.record.plan import Trust
from assay.results.run_spec import RunSpec
from assay.store.journal import Journal

# Stands for the served model of an endpoint that names none.
UNNAMED = "(unnamed)"


@dataclass(frozen=True)
class Advice:
    """What to do after each kind of refusal, and the commands that come first."""

    lacks_labels: str
    disagrees: str
    failed: str
    review: str = ""
    calibrate: str = ""

    @classmethod
    def for_run(cls, run: RunSpec) -> Advice:
        path, store, run_id = typed_path(run.plan.path), run.store.option, run.plan.run_id[:8]
        resume = f"`assay run {path} --resume {run_id}{store}`"
        review, calibrate = f"assay review {run_id}{store}", f"assay calibrate {path}{store}"
        return cls(
            review=review,
            calibrate=calibrate,
            lacks_labels=f"Label answers with `{review}`, then finish with {resume}",
            disagrees=f"See where it differs with `{calibrate}`, and improve it with --tune. After a change to "
            f"the judge, go on with `assay run {path} --rescore {run_id}{store}`",
            failed=f"Go on with {resume}",
        )

    def refusal(self, calibration: Calibration) -> Trust:
        if not calibration.complete:
            return Trust(state="refused", reason=f"the judge is not calibrated: {calibration.reason}. {self.failed}")
        advice = self.lacks_labels if calibration.lacks_labels else self.disagrees
        advice = self.if_reworded([name for name, each in calibration.criteria.items() if each.reworded]) + advice
        if calibration.labels_wanted:
            advice = f"About {calibration.labels_wanted:,} more labels would decide it. {advice}"
        reason = f"the judge ({calibration.served_model or calibration.model}) is not trusted: {calibration.reason}"
        return Trust(
            state="refused",
            reason=f"{reason}. {advice}",
            next_command=self.review if calibration.lacks_labels else self.calibrate,
            calibration=calibration.calibration_id,
            labels_wanted=calibration.labels_wanted,
        )

    def if_reworded(self, names: Collection[str]) -> str:
        return f"If the question means the same, say so with `{keeping(self.calibrate, names)}`. " if names else ""


def keeping(calibrate: str, names: Iterable[str]) -> str:
    return calibrate + "".join(f" --keep-labels {shlex.quote(name)}" for name in names)


def typed_path(path: str | os.PathLike[str] | None) -> str:
    """As the user would type it in a command."""
    return shlex.quote(os.path.relpath(path)) if path else "EVAL"


class JudgingService:
    """Runs, ingests and pairwise comparisons all judge through this. The session's budget covers its calls."""

    def __init__(
        self, config: JudgeConfig | None, session: CallSession, labelled_set: Callable[[], LabelledSet], advice: Advice
    ) -> None:
        """`config` is None where there is nothing to judge."""
        self._config, self._session, self._labelled_set, self._advice = config, session, labelled_set, advice
        self._assessors: dict[str, Assessor] = {}

    @cached_property
    def _calibrator(self) -> Calibrator:
        return Calibrator(self._labelled_set(), self._session.budget)

    async def decide_trust(self) -> Trust:
        """Use a matching calibration, or make one. Too few labels for one cost no call."""
        if not self._config:
            return Trust()
        if not self._config.model:
            await asyncio.to_thread(lambda: self._labelled_set().history.save())
            return Trust(state="people", next_command=self._advice.review)
        if not self._config.calibration.required:
            return Trust(state="uncalibrated")
        calibrator = await asyncio.to_thread(lambda: self._calibrator)
        if lack := lack_of_labels(calibrator.labelled_set):
            await asyncio.to_thread(calibrator.labelled_set.history.save)
            advice = self._advice.if_reworded(calibrator.labelled_set.reworded) + self._advice.lacks_labels
            reason = f"the judge is not calibrated: {lack}. {advice}"
            return Trust(state="refused", reason=reason, next_command=self._advice.review)
        # Which model is served shows only in the judge's replies, so any that has earned trust will do until then.
        if trusted := calibrator.trusted():
            await asyncio.to_thread(calibrator.stored.record, trusted[-1])
            return self._trust(trusted[-1])
        return self._trust(await calibrator.calibrate())

    async def recalibrate(self, trust: Trust, served: Iterable[str | None]) -> Trust | None:
        """Decide anew if a model has replied that has no calibration. None if no such model has."""
        strangers = sorted({model for model in served if model} - set(trust.served_models))
        if trust.state != "calibrated" or not strangers:
            return None
        return self._trust(await self._calibrator.calibrate_model(None if strangers[0] == UNNAMED else strangers[0]))

    def _trust(self, calibration: Calibration) -> Trust:
        cost = self._calibrator.cost
        if not calibration.trusted:
            return self._advice.refusal(calibration).model_copy(update={"cost": cost})
        served = [each.served_model or UNNAMED for each in self._calibrator.trusted()]
        return Trust(state="calibrated", calibration=calibration.calibration_id, served_models=served, cost=cost)

    def assessor(self, trust: Trust) -> Assessor:
        """Whoever may answer criteria under this decision. All its callers share one pool."""
        if (key := trust.model_dump_json()) not in self._assessors:
            self._assessors[key] = self._new_assessor(trust)
        return self._assessors[key]

    def _new_assessor(self, trust: Trust) -> Assessor:
        if trust.state == "people":
            labelled_set = self._labelled_set()
            return People(labelled_set.labelled, self._advice.if_reworded(labelled_set.reworded), trust.next_command)
        if self._config and trust.state == "calibrated":
            return CalibratedJudge(self._config, self._session, trust.served_models)
        if self._config and trust.state == "uncalibrated":
            return Judge(self._config, self._session)
        return RefusedJudge()

    async def judge_all(self, trust: Trust, jobs: Sequence[Job], journal: Journal) -> Trust:
        """Run the jobs that the journal lacks, and give the trust afterwards: another served model may turn up."""

        def is_trusted(judgement: Judgement) -> bool:
            return trust.state == "uncalibrated" or judgement.served_model in (None, *trust.served_models)

        await asyncio.to_thread(restore_jobs, jobs, journal, is_trusted)
        restored, fresh = [job for job in jobs if not job.is_open], [job for job in jobs if job.is_open]
        await run_jobs(self.assessor(trust), fresh, journal)
        if changed := await self.recalibrate(trust, _served(fresh)):
            # The judge has stopped itself, even if the model that it met is gone again.
            self._assessors.clear()
            if (trust := changed).state == "calibrated":
                await run_jobs(self.assessor(trust), fresh, journal)
        # What an earlier try got from a model that is no longer served would mix two judges in one result.
        if trust.state != "refused" and (serving := _served(job for job in fresh if not job.is_open)):
            outdated = [job for job in restored if _served([job]) - serving]
            for job in outdated:
                job.reopen()
            await run_jobs(self.assessor(trust), outdated, journal)
        return trust


def _served(jobs: Iterable[Job]) -> set[str]:
    return {job.judgement.served_model for job in jobs if job.judgement and job.judgement.served_model}


class RefusedJudge:
    """Stands in for a judge that may not judge, so that its criteria are missing."""

    def __init__(self) -> None:
        self.pool = Pool(1)

    async def assess(self, case: Case, answer: Answer, criteria: Mapping[str, Criterion]) -> Judgement:
        return Judgement(dict.fromkeys(criteria, Score.error("not judged: the judge is not calibrated")))


class CalibratedJudge(Judge):
    """Stops at the first verdict from a served model that has not been measured."""

    def __init__(self, config: JudgeConfig, session: CallSession, served_models: Collection[str]) -> None:
        super().__init__(config, session)
        self._served_models = served_models

    async def consult(
        self, material: Mapping[str, str], questions: Mapping[str, Question], files: Sequence[Attachment] = ()
    ) -> Consultation:
        result = await super().consult(material, questions, files)
        served = result.served_model or UNNAMED
        if result.failure or served in self._served_models:
            return result
        reason = f"its served model is now {served}, which is not calibrated"
        self.client.caller.halt(reason)
        return Consultation({}, Score.error(f"the judge failed: {reason}"), served, result.cost)


class People:
    """Scores from labels, for an eval without a judge model."""

    def __init__(self, labelled: Mapping[str, Labelled], if_reworded: str, review: str) -> None:
        self.pool, self._labelled = Pool(1), labelled
        self._unlabelled = Score.error(
            f"waiting for people's labels. {if_reworded}Give them with `{review}`, then resume"
        )

    async def assess(self, case: Case, answer: Answer, criteria: Mapping[str, Criterion]) -> Judgement:
        entry = self._labelled.get(answer_key(case, answer))
        labels = entry.labels if entry else {}
        return Judgement(
            {name: self._score(each, case, answer, labels.get(name, [])) for name, each in criteria.items()}
        )

    def _score(self, criterion: Criterion, case: Case, answer: Answer, labels: list[Label]) -> Score:
        if isinstance(asked := criterion.ask(case, answer), Score):
            return asked
        if not labels:
            return self._unlabelled
        grade = usual_grade(labels)
        said = ", ".join(f"{label.by or 'the labels file'} said {label.word}" for label in labels)
        if grade is not None:
            return criterion.read({"grade": grade, "reason": said}, case, answer)
        return Score.of(consensus(labels), said)
