"""One ingest: reading the new rows of logs, and judging those of them, and of the stored ones, that are drawn."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from heapq import nsmallest
from pathlib import PurePath

import polars as pl
from pydantic import BaseModel, Field

from assay.calibration.judging import Advice, JudgingService, typed_path
from assay.calibration.labelled_set import LabelledAnswers, require_judge
from assay.core.errors import InputError
from assay.core.formatting import counted, dollars
from assay.core.hashing import digest
from assay.core.metrics import known_sum
from assay.core.score import Score
from assay.evals.admission import read_eval_set
from assay.evals.calls.caller import Budget, CallSession
from assay.evals.cases.case import Case
from assay.evals.fingerprints import bind_scorers
from assay.evals.judge.jobs import forget_jobs
from assay.evals.loading import EvalFile, load_eval
from assay.production.logs.batches import Batch, ingest_folder
from assay.production.logs.reader import LogReader
from assay.production.logs.scoring import LogScorer, Sample, draw, scorers_for_logs
from assay.production.logs.similar import CaseIndex
from assay.production.logs.summary import IngestSummary, summarise_batches
from assay.production.logs.thresholds import log_rulings
from assay.production.logs.traffic import KEY, Traffic
from assay.results.record.plan import Trust
from assay.store.journal import Journal
from assay.store.log_tables import TRAFFIC_JUDGEMENTS, TRAFFIC_SCORES
from assay.store.store import Store

SHARE_WITH_JUDGE = 0.1
# Older answers are judged only on request, so that no ingest pays for months of them unasked.
RECENT = timedelta(days=7)
# The state of a batch whose judge was trusted, but did not answer for all of it.
FAILED = "failed"
_MAY_JUDGE = ("calibrated", "uncalibrated")
# Any other error is the answer's own, such as that it is too long, and would come again.
_WORTH_ANOTHER_TRY = r"^(not judged|the judge failed)"
_IS_THE_ANSWERS = r"HTTP (400|413|422)"


class IngestRequest(BaseModel):
    eval: str = Field(description="The eval file.")
    logs: list[str] = Field([], description="Files, folders or globs, local or s3://. Default: `monitor.logs`.")
    store: str | None = None
    fields: dict[str, str] = Field({}, description="The column for a field, where its name differs.")
    sample: float | None = Field(None, ge=0, le=1, description="The share that the judge gets. Default: a tenth.")
    seed: int = 0
    since: datetime | None = Field(None, description="Judge stored answers that were read since. Default: a week ago.")
    budget: float | None = Field(None, gt=0, description="USD.")
    most_judged: int | None = Field(None, ge=0, description="For a monitor: the sample's size, in place of a share.")
    name: str | None = Field(None, description="What Prefect calls the run. Default: the eval file's name.")

    @property
    def label(self) -> str:
        return self.name or PurePath(self.eval).stem


def monitored_logs(file: EvalFile) -> list[str]:
    with file.at("monitor", "logs"):
        return list(map(file.sources.locate, file.eval.monitor.logs))


class Ingest:
    def __init__(self, request: IngestRequest) -> None:
        self.request, self.file, self.store = request, load_eval(request.eval), Store(request.store)
        config = self.file.eval
        logs = request.logs or monitored_logs(self.file)
        self.reader = LogReader(self.store, self.file, logs, config.monitor.log_fields | request.fields)
        if request.most_judged is None:
            self.reader.require_logs()
        if not logs and not Traffic(self.store, config.name).batch_ids:
            raise InputError("Name the logs to read, after the eval file or in it, as in monitor: {logs: [logs/]}.")
        self._case_set = read_eval_set(self.file)
        self._fingerprints = bind_scorers(self.file, self._case_set.cases)
        self.scorer = LogScorer(scorers_for_logs(config), self._fingerprints)
        self.judge = config.judge if self.scorer.criteria and 0 not in (request.sample, request.most_judged) else None
        # A sample of a given size can be drawn only once all the rows are stored.
        self._share = (request.sample or SHARE_WITH_JUDGE) if self.judge and not request.most_judged else 0
        self.budget = Budget(request.budget, whole=request.budget or 0)
        scorers = digest([self._fingerprints[name] for name in self.scorer.scorers])
        self._journal = Journal(self.store.objects, f"{ingest_folder(config.name)}/judging/{scorers}")
        if self.judge:
            require_judge(self.file, has_budget=request.budget is not None)
        self._index = CaseIndex(self._case_set.cases)
        self._judged_later: dict[str, int] = {}
        self._costs: list[float | None] = []
        self._failures: list[str] = []

    def judging(self, session: CallSession) -> JudgingService:
        """The judge is measured on what a run measures it on, so one calibration serves both."""
        criteria = self.file.eval.criteria_for(self._case_set.cases)
        labelled_set = partial(
            LabelledAnswers.gathered, self.file, self.store, self._case_set, criteria, self._fingerprints
        )
        review, calibrate, ingest = (
            f"assay {command} {typed_path(self.file.path)}{self.store.option}"
            for command in ("review", "calibrate", "ingest")
        )
        advice = Advice(
            review=review,
            calibrate=calibrate,
            lacks_labels=f"Label logged answers with `{review}`. After that, `{ingest}` judges what is missing",
            disagrees=f"See where it differs with `{calibrate}`",
            failed=f"Try `{calibrate}`",
        )
        return JudgingService(self.judge, session, labelled_set, advice)

    def check(self, batch: Batch) -> Sample:
        for logged in batch.answers:
            given = logged.masked.input
            question = given if isinstance(given, str) else Case(input=given).question
            logged.row["overlap"], logged.row["nearest_case"] = self._index.nearest(question)
        return self.scorer.check(batch, self._share, self.request.seed)

    async def judge_sample(self, service: JudgingService, trust: Trust, sample: Sample) -> Trust:
        return await service.judge_all(trust, sample.jobs, self._journal) if sample.jobs else trust

    def store_batch(self, batch: Batch, sample: Sample, trust: Trust) -> None:
        if batch.answers and not batch.scoring:
            for drawn in sample.answers:
                drawn.row["outcome"], rows = self.scorer.conclude(drawn)
                batch.rows[TRAFFIC_SCORES.name] += rows
            batch.scoring = {
                "sample": self._share if self.scorer.criteria else 1,
                "seed": self.request.seed,
                "judge": FAILED if trust.state in _MAY_JUDGE and _failures_in(sample) else trust.state,
                "judge_cost": known_sum(drawn.judgement.cost for drawn in sample.answers),
            }
        self.reader.store_batch(batch)
        self._finish(sample, trust)

    def _finish(self, sample: Sample, trust: Trust) -> None:
        if sample.jobs:
            forget_jobs(sample.jobs, self._journal)
        self._costs.append(known_sum(drawn.judgement.cost for drawn in sample.answers))
        self._failures += _failures_in(sample) if trust.state in _MAY_JUDGE else []

    def may_go_on_judging(self, trust: Trust) -> bool:
        return bool(self.judge) and trust.state in _MAY_JUDGE and not self.budget.is_spent

    def stored_samples(self) -> Iterator[Sample]:
        """Of each recent batch, the answers that were drawn and not judged, and those that a larger sample adds."""
        request, traffic = self.request, Traffic(self.store, self.file.eval.name)
        since = request.since.astimezone(UTC) if request.since else datetime.now(UTC) - RECENT
        batches = traffic.batches.filter(pl.col("at") >= since, pl.col("traffic_rows") > 0)
        if request.most_judged:
            share = self._share_of(traffic, batches["batch_id"].to_list(), request.most_judged)
        else:
            share, batches = request.sample or 0, batches.filter(~pl.col("batch_id").is_in(self.reader.batch_ids))
        for batch_id, earlier, seed, state in batches.select("batch_id", "sample", "seed", "judge").rows():
            is_drawn = not share or (state != "no_judge" and earlier >= share and seed == request.seed)
            if not (is_drawn and state in _MAY_JUDGE):
                sample = self._stored_sample(traffic, batch_id, share)
                yield from [sample] * bool(sample.answers)

    def _share_of(self, traffic: Traffic, batch_ids: list[str], size: int) -> float:
        is_answered = pl.col("status") != "error"
        keys = (key for batch_id in batch_ids for key in traffic.requests(batch_id, where=is_answered)[KEY])
        first = nsmallest(size + 1, (draw(self.request.seed, key) for key in keys))
        return first[-1] if len(first) > size else 1

    def _stored_sample(self, traffic: Traffic, batch_id: str, share: float) -> Sample:
        scores = traffic.scores(batch_id, "status", "reason", "value")
        reason, is_criterion = pl.col("reason"), pl.col("scorer").is_in(list(self.scorer.criteria))
        is_open = is_criterion & (pl.col("status") == "error") & reason.str.contains(_WORTH_ANOTHER_TRY)
        is_open &= ~reason.str.contains(_IS_THE_ANSWERS)
        keys = set(scores.filter(is_open)[KEY])
        if share:
            judged = set(scores.filter(is_criterion)[KEY])
            rows = traffic.requests(batch_id, where=pl.col("status") != "error")
            if self.scorer.scorers.keys() - self.scorer.criteria.keys():
                # The judge alone can't pass an answer that no check has seen.
                rows = rows.join(scores, on=KEY, how="semi")
            # One that has scores and no outcome was cut off between the two.
            unjudged = (key for key, outcome in rows.rows() if key not in judged or outcome is None)
            keys.update(key for key in unjudged if draw(self.request.seed, key) < share)
        known: dict[str, dict[str, Score]] = defaultdict(dict)
        for key, name, status, why, value in scores.filter(pl.col(KEY).is_in(list(keys)), ~is_open).rows():
            known[key][name] = Score(status, why or "", value)
        found = traffic.whole(batch_id, keys) if keys else ()
        return Sample(
            batch_id, [self.scorer.drawn(one.row, one.case, one.answer, known[one.row[KEY]]) for one in found]
        )

    def store_judgements(self, sample: Sample, trust: Trust, at: datetime) -> None:
        """Add them to their stored batch. `at` names the files, so that this can be repeated."""
        scores, judgements = [], []
        for drawn in sample.answers:
            outcome, rows = self.scorer.conclude(drawn)
            said = {"judge_model": drawn.judgement.served_model, "judge_cost": drawn.judgement.cost}
            judgements.append(drawn.row | said | {"outcome": outcome, "judge": trust.state, "at": at})
            scores += rows
        for table, rows in ((TRAFFIC_SCORES, scores), (TRAFFIC_JUDGEMENTS, judgements)):
            self.store.add(table, self.file.eval.name, f"{sample.batch_id}.{at:%Y%m%dT%H%M%S%f}", rows)
        self._judged_later[sample.batch_id] = len(sample.answers) - len(_failures_in(sample))
        self._finish(sample, trust)

    def summary(self, trust: Trust) -> IngestSummary:
        """Its scores are those of the new batches, and of the stored ones that the judge has added to."""
        config, new = self.file.eval, self.reader.batch_ids
        traffic, earlier = Traffic(self.store, config.name), [each for each in self._judged_later if each not in new]
        summary = summarise_batches(traffic, new, earlier)
        summary.judge, summary.judge_cost = trust, known_sum(self._costs)
        summary.judged_later = sum(self._judged_later[each] for each in earlier)
        summary.unread, summary.notices = self.reader.unread, self.reader.notices()
        read = summary.ingested + summary.set_aside
        summary.has_many_errors = summary.errors + summary.set_aside > config.monitor.max_errors * read
        if summary.set_aside and any(scorer.role == "boundary" for scorer in self.scorer.scorers.values()):
            summary.notices.append("No boundary was checked on the rows that were set aside.")
        if summary.checked:
            summary.rulings = list(log_rulings(config, traffic, [*new, *earlier], summary))
        if self._failures:
            spent = f"the budget of {dollars(self.budget.whole)} is spent"
            summary.notices.append(
                f"{counted(len(self._failures), 'answer')} could not be judged, since "
                f"{spent if self.budget.is_spent else self._failures[0].rstrip('.')}. Run it again to go on."
            )
        return summary


def _failures_in(sample: Sample) -> list[str]:
    reasons = (error.reason for drawn in sample.answers if (error := drawn.judgement.error))
    return [each for each in reasons if re.search(_WORTH_ANOTHER_TRY, each) and not re.search(_IS_THE_ANSWERS, each)]
