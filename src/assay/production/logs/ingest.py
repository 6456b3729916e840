"""One ingest, from its request to all that is settled before the first row is read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import PurePath
from unicodedata import normalize

import numpy as np
from pydantic import BaseModel, Field

from assay.calibration.judging import Advice, JudgingService, typed_path
from assay.calibration.labelled_set import LabelledAnswers, require_judge
from assay.core.errors import AssayError
from assay.core.formatting import dollars
from assay.core.hashing import digest
from assay.evals.admission import read_eval_set
from assay.evals.calls.caller import Budget, CallSession
from assay.evals.cases.case import Case
from assay.evals.checks.own import OWN_CHECKS
from assay.evals.fingerprints import bind_scorers
from assay.evals.judge.config import CASE_CRITERIA
from assay.evals.judge.jobs import forget_jobs
from assay.evals.loading import load_eval
from assay.production.logs.batches import Batch, ingest_folder
from assay.production.logs.reader import LogReader
from assay.production.logs.sampling import Sampled, Sampler
from assay.results.record.plan import Trust
from assay.store.journal import Journal
from assay.store.store import Store

# Fewer failures may be the answers' own, such as one that is too long, and must not hold up a log for good.
FAILURES_THAT_STOP = 3
SHARE_WITH_JUDGE = 0.1

# Chinese and Japanese put no spaces between words, so each sign counts as one.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
COMMON_SHARE = 0.1


class IngestRequest(BaseModel):
    eval: str = Field(description="The eval file.")
    logs: list[str] = Field(min_length=1, description="Files, folders or globs, local or s3://.")
    store: str | None = None
    fields: dict[str, str] = Field({}, description="The column for a field, where its name differs.")
    sample: float | None = Field(None, ge=0, le=1, description="The share to score: all, or a tenth with a judge.")
    seed: int = 0
    budget: float | None = Field(None, gt=0, description="USD.")
    name: str | None = Field(None, description="What Prefect calls the run. Default: the eval file's name.")

    @property
    def label(self) -> str:
        return self.name or PurePath(self.eval).stem


class Ingest:
    def __init__(self, request: IngestRequest) -> None:
        self.file = load_eval(request.eval)
        config = self.file.eval
        self.store = Store(request.store)
        self.reader = LogReader(self.store, config, request.logs, request.fields, only_feedback=False)
        self._case_set = read_eval_set(self.file)
        self._fingerprints = bind_scorers(self.file, self._case_set.cases)
        self.judge = config.judge if config.judge and config.judge.model and config.judge.criteria else None
        # People label the answers of runs, so without a model to judge them, criteria don't apply to logs.
        scorers = config.scorers if self.judge else config.checks
        share = request.sample if request.sample is not None else SHARE_WITH_JUDGE if self.judge else 1
        scorers = {
            name: scorer for name, scorer in scorers.items() if name not in (CASE_CRITERIA, *OWN_CHECKS.values())
        }
        self.sampler = Sampler(scorers, self._fingerprints, share, request.seed)
        self.budget = Budget(request.budget, whole=request.budget or 0)
        folder = f"{ingest_folder(config.name)}/judging/{digest([self._fingerprints[name] for name in scorers])}"
        self._journal = Journal(self.store.objects, folder)
        if self.judge and share:
            require_judge(self.file, has_budget=request.budget is not None)
        self._index = CaseIndex(self._case_set.cases)

    def judging(self, session: CallSession) -> JudgingService:
        """The judge is measured on what a run measures it on, so one calibration serves both."""
        criteria = self.file.eval.criteria_for(self._case_set.cases)
        labelled_set = partial(
            LabelledAnswers.gathered, self.file, self.store, self._case_set, criteria, self._fingerprints
        )
        calibrate = f"assay calibrate {typed_path(self.file.path)}{self.store.option}"
        advice = Advice(
            calibrate=calibrate,
            lacks_labels="Label the answers of a run with `assay review`",
            disagrees=f"See where it differs with `{calibrate}`",
            failed=f"Try `{calibrate}`",
        )
        return JudgingService(self.judge if self.sampler.share else None, session, labelled_set, advice)

    async def judge_sample(self, service: JudgingService, trust: Trust, sample: list[Sampled]) -> Trust:
        """Raises AssayError where the judge doesn't work, since a batch that was stored now would never be judged."""
        jobs = self.sampler.jobs(sample)
        trust = await service.judge_all(trust, jobs, self._journal)
        errors = [error for job in jobs if job.judgement and (error := job.judgement.error)]
        has_stopped = self.budget.is_spent or (
            trust.state != "refused" and len(errors) == len(jobs) >= FAILURES_THAT_STOP
        )
        if errors and has_stopped:
            cause = (
                f"the budget of {dollars(self.budget.whole)} is spent"
                if self.budget.is_spent
                else errors[0].reason.rstrip(".")
            )
            raise AssayError(
                f"The ingest stopped with {len(errors):,} of {len(jobs):,} answers not judged, since {cause}. "
                "Run it again to go on, or add --sample 0 for no scores."
            )
        return trust

    def store_batch(self, batch: Batch, sample: list[Sampled], trust: Trust) -> None:
        if batch.answers and not batch.scoring:
            self.sampler.record(batch, sample)
            batch.scoring["judge"] = trust.state
        self.reader.store_batch(batch)
        if jobs := [sampled.job for sampled in sample if sampled.job]:
            forget_jobs(jobs, self._journal)

    def find_nearest_cases(self, batch: Batch) -> None:
        for logged in batch.answers:
            logged.row["overlap"], logged.row["nearest_case"] = self._index.nearest(logged.masked.case.question)


def words(text: str) -> list[str]:
    return _WORD.findall(normalize("NFKC", text).casefold())


class CaseIndex:
    def __init__(self, cases: Sequence[Case]) -> None:
        self._ids = [case.id for case in cases]
        own = [set(words(case.question)) for case in cases]
        self._sizes = np.array(list(map(len, own)), np.int32)
        having = defaultdict(list)
        for position, case_words in enumerate(own):
            for word in case_words:
                having[word].append(position)
        # A common word is quicker to add as a whole column than position by position.
        self._columns = {
            word: np.bincount(having.pop(word), minlength=len(cases)).astype(np.int32)
            for word in [word for word, positions in having.items() if len(positions) > COMMON_SHARE * len(cases)]
        }
        self._having = {word: np.array(positions) for word, positions in having.items()}

    def nearest(self, text: str) -> tuple[float, str | None]:
        """The overlap, from 0 to 1, and the case's id."""
        own = set(words(text))
        shared = np.zeros(len(self._ids), np.int32)
        for word in own:
            if word in self._columns:
                shared += self._columns[word]
            elif word in self._having:
                shared[self._having[word]] += 1
        if not shared.any():
            return 0.0, None
        overlaps = shared / (self._sizes + len(own) - shared)
        best = int(overlaps.argmax())
        return float(overlaps[best]), self._ids[best]
