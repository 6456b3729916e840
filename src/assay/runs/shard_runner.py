"""The three stages of a shard. Each reads what the one before has stored, and does only what is not stored yet."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import ceil

from attrs import evolve

from assay.calibration.judging import UNNAMED, JudgingService
from assay.core.answers import Answer
from assay.core.concurrency import Pool, gather_or_cancel
from assay.evals.calls.batches import PURPOSE
from assay.evals.calls.caller import CallSession
from assay.evals.calls.model import ModelClient
from assay.evals.checking import Checker
from assay.evals.judge.criterion import Criterion
from assay.evals.judge.jobs import Job, run_jobs
from assay.evals.judge.judge import Assessor, Judgement
from assay.evals.systems.user import Role
from assay.results.record.plan import Trust
from assay.results.record.rows import Entry, Trial
from assay.results.run_spec import RunSpec
from assay.runs.resuming import OpenedFiles, require_same_model
from assay.runs.reuse import judged_mark
from assay.runs.shards import ShardRef, StoredShard

_NOT_RECORDED = "there is no recorded answer for this case and trial."


@dataclass
class Progress:
    total: int = 0
    answered: int = 0
    scored: int = 0
    errors: int = 0
    is_calibrating: bool = False


class ShardRunner:
    """Holds what the shards on one event loop share: the systems' callers, the checks and the judge."""

    def __init__(self, run: RunSpec, session: CallSession, judging: JudgingService, progress: Progress) -> None:
        self._run, self._judging, self._progress = run, judging, progress
        self._responders = {name: system.connect(name, session) for name, system in run.live_systems.items()}
        self._pools = {name: Pool(responder.caller.pool_size) for name, responder in self._responders.items()}
        self._user = ModelClient("the simulated user", run.user, session) if run.user else None
        self._checker = Checker(run.scorers, session.budget)
        self._opened, self._saving = OpenedFiles(run.store, run.plan, run.file.sources), asyncio.Lock()
        # Users' checks need not be safe to run side by side.
        self._checking = asyncio.Lock()
        # While the store is away, a journal holds on to what it could not write, for the task's next try.
        self._stored: dict[str, StoredShard] = {}

    def _shard(self, ref: ShardRef) -> StoredShard:
        if ref.label not in self._stored:
            self._stored[ref.label] = StoredShard(self._run, ref)
        return self._stored[ref.label]

    async def each_shard(
        self, shards: Sequence[ShardRef], trust: Trust, process: Callable[[ShardRef], Awaitable[ShardRef]]
    ) -> list[ShardRef]:
        """Each system goes at its own pace, with enough shards open that its endpoint and the judge never idle."""
        by_system, done = defaultdict(list), []
        for shard in shards:
            by_system[shard.system].append(shard)
        for name in by_system.keys() & self._responders.keys():
            self._responders[name].caller.limiter.sharing.add(name)
        judges = self._judging.assessor(trust).pool.size

        async def one_shard(shard: ShardRef) -> None:
            done.append(await process(shard))
            del self._stored[shard.label]

        async def one_system(name: str, own: list[ShardRef]) -> None:
            callers = judges + (self._pools[name].size if name in self._pools else 0)
            await Pool(2 + ceil(callers / self._shard(own[0]).size)).each(own, one_shard)
            if name in self._responders:
                self._responders[name].caller.limiter.leave(name)

        await gather_or_cancel(one_system(name, own) for name, own in by_system.items())
        return done

    async def generate(self, ref: ShardRef, served_models: list[str]) -> ShardRef:
        """`served_models` are those of the answers that a resumed run keeps."""
        shard, progress = self._shard(ref), self._progress
        if ref.system not in self._responders:
            progress.answered += shard.size
            return evolve(ref, answers=shard.size)
        trials = await asyncio.to_thread(shard.load, with_errors=False)
        unanswered = [trial for trial in trials if trial.answer is None]
        progress.answered += shard.size - len(unanswered)
        system = self._responders[ref.system]

        async def answer(trial: Trial) -> None:
            PURPOSE.set((ref.system, trial.case.id, trial.number))
            if trial.case.goal and self._run.user and self._user:
                trial.answer = await Role(self._run.user, self._user, trial.case).talk_to(system)
            else:
                trial.answer = await system.answer(trial.case, None)
            require_same_model(ref.system, served_models, trial.answer)
            await self._save_opened()
            is_error = trial.answer.status == "error"
            shard.journal.add(trial.answer_entry() | {"ask_again": True} if is_error else trial.answer_entry())
            progress.answered += 1
            progress.errors += is_error

        async with shard.journal.saving():
            await self._pools[ref.system].each(unanswered, answer)
        return ref.having(trials) if trials else evolve(ref, answers=shard.size, is_sealed=True)

    async def check(self, ref: ShardRef) -> ShardRef:
        shard = self._shard(ref)
        if ref.is_sealed or not (trials := _answered(await asyncio.to_thread(shard.load))):
            return evolve(ref, is_sealed=True)
        # In a thread, so that a slow check adds nothing to the latency of the calls in flight.
        async with self._checking:
            scores = await asyncio.to_thread(self._checker.scores_of, [(t.case, t.answer) for t in trials if t.answer])
        for trial, own in zip(trials, scores, strict=True):
            trial.scores = own
        await self._save_opened()
        await asyncio.to_thread(shard.save_checked if self._run.criteria else shard.seal, trials)
        return ref.having(trials, is_sealed=not self._run.criteria)

    async def judge(self, ref: ShardRef, trust: Trust) -> ShardRef:
        shard, progress = self._shard(ref), self._progress
        trials = [] if ref.is_sealed else _answered(await asyncio.to_thread(shard.load_checked))
        asked = [(trial, criteria) for trial in trials if (criteria := self._checker.still_to_judge(trial.scores))]
        offers = await asyncio.to_thread(_offers, shard) if self._run.plan.reuses_judgements and asked else {}
        jobs = []
        for trial, criteria in asked:
            kept = trial.judgement if trial.judgement and criteria.keys() <= trial.judgement.scores.keys() else None
            if trial.answer and not self._run.plan.is_resumed:
                trial.answer.judged_in = None
            if trial.answer and offers and not kept:
                kept = _take_offer(trial, offers.get((trial.case.id, judged_mark(trial.answer)), []), criteria, trust)
            ask = partial(_assess, ref.system, trial, criteria)
            jobs.append(Job(trial.judgement_key, ask, kept))
        progress.scored += shard.size - sum(job.is_open for job in jobs)

        def count() -> None:
            progress.scored += 1

        await run_jobs(self._judging.assessor(trust), jobs, shard.journal, count)
        for (trial, criteria), job in zip(asked, jobs, strict=True):
            assert job.judgement
            trial.judgement = job.judgement
            trial.scores |= {name: job.judgement.scores[name] for name in criteria}
        if not trials:
            return evolve(ref, is_sealed=True)
        await asyncio.to_thread(shard.seal, trials)
        return ref.having(trials, is_sealed=True)

    async def _save_opened(self) -> None:
        if self._opened.has_news:
            async with self._saving:
                await asyncio.to_thread(self._opened.save)


def _assess(system: str, trial: Trial, criteria: Mapping[str, Criterion], judge: Assessor) -> Awaitable[Judgement]:
    assert trial.answer
    PURPOSE.set((system, trial.case.id, trial.number))
    return judge.assess(trial.case, trial.answer, criteria)


def _offers(shard: StoredShard) -> dict[tuple[str, str], list[Entry]]:
    offers = defaultdict(list)
    for offer in shard.offers.entries():
        offers[offer["case_id"], offer["of"]].append(offer)
    return offers


def _take_offer(trial: Trial, offers: list[Entry], criteria: Collection[str], trust: Trust) -> Judgement | None:
    """One that answers every criterion, by a served model that may judge now. That of the same trial comes first."""
    for offer in sorted(offers, key=lambda offer: offer["trial"] != trial.number):
        judgement = Judgement.restored(offer["judgement"])
        may_judge = trust.state == "uncalibrated" or (judgement.served_model or UNNAMED) in trust.served_models
        if trial.answer and may_judge and all(name in judgement.scores for name in criteria):
            trial.answer.judged_in = offer["judged_in"]
            return judgement
    return None


def _answered(trials: list[Trial]) -> list[Trial]:
    for trial in trials:
        trial.answer = trial.answer or Answer.failed(_NOT_RECORDED)
    return trials
