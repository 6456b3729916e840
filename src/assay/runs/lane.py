"""The shards that one event loop works through, and the three stages of each."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from math import ceil

from assay.answers import Answer
from assay.calibration.assessors import assessor_for
from assay.calls.network import Network
from assay.concurrency import Crew, together
from assay.runs.checking import Checker
from assay.runs.opened_files import OpenedFiles
from assay.runs.reuse import require_same_model
from assay.runs.rows import Trial
from assay.runs.run import Run, Shard
from assay.runs.shard_work import ShardWork

_NOT_STORED = "there is no recorded answer for this case and trial."


class Lane:
    def __init__(self, run: Run, network: Network) -> None:
        self._run = run
        self._responders = {name: system.connect(name, network) for name, system in run.live_systems.items()}
        self._crews = {name: Crew(responder.caller.crew_size) for name, responder in self._responders.items()}
        self._checker = Checker(run.scorers)
        self._assessor = assessor_for(run, network)
        self._judges = Crew(self._assessor.crew_size)
        self._opened, self._saving = OpenedFiles(run.store, run.plan, run.file.sources), asyncio.Lock()
        # Users' checks need not be safe to run side by side.
        self._checking = asyncio.Lock()

    async def each_shard(self, shards: Sequence[Shard], process: Callable[[ShardWork], Awaitable[None]]) -> None:
        """Each system goes at its own pace, with enough shards open that its endpoint and the judge never idle."""
        by_system = defaultdict(list)
        for shard in shards:
            by_system[shard.system].append(shard)
        for name in by_system.keys() & self._responders.keys():
            self._responders[name].caller.limiter.sharing.add(name)

        async def one_system(name: str, own: list[Shard]) -> None:
            callers = self._judges.size + (self._crews[name].size if name in self._crews else 0)
            open_shards = 2 + ceil(callers / own[0].size)
            await Crew(open_shards).each(own, lambda shard: process(ShardWork(self._run, shard)))
            if name in self._responders:
                self._responders[name].caller.limiter.leave(name)

        await together(one_system(name, own) for name, own in by_system.items())

    async def generate(self, work: ShardWork) -> None:
        await asyncio.to_thread(work.load)
        system, progress = work.shard.system, self._run.progress
        unanswered = [trial for trial in work.trials if trial.answer is None]
        progress.answered += work.shard.size - len(unanswered)
        if system not in self._responders:
            for trial in unanswered:
                trial.answer = Answer.failed(_NOT_STORED)
            return
        ask = self._responders[system].answer

        async def answer(trial: Trial) -> None:
            given = await ask(trial.case)
            require_same_model(self._run.plan, system, given)
            await self._save_opened()
            trial.answer = given
            progress.answered += 1
            if trial.answer.status == "error":
                progress.errors += 1
            else:
                work.journal.add(trial.answer_entry())

        async with work.journal.saving():
            await self._crews[system].each(unanswered, answer)

    async def check(self, work: ShardWork) -> None:
        def check_all() -> None:
            answers = [(trial.case, trial.answer) for trial in work.trials if trial.answer]
            for trial, scores in zip(work.trials, self._checker.scores_of(answers), strict=True):
                trial.scores = scores

        # In a thread, so that a slow check adds nothing to the latency of the calls in flight.
        async with self._checking:
            await asyncio.to_thread(check_all)
        await self._save_opened()

    async def _save_opened(self) -> None:
        if self._opened.has_news:
            async with self._saving:
                await asyncio.to_thread(self._opened.save)

    async def judge(self, work: ShardWork) -> None:
        progress = self._run.progress
        unjudged = [trial for trial in work.trials if len(trial.scores) < len(self._run.scorers)]
        progress.scored += work.shard.size - len(unjudged)

        async def assess(trial: Trial) -> None:
            assert trial.answer
            criteria = self._checker.still_to_judge(trial.scores)
            is_new = not (trial.judgement and criteria.keys() <= trial.judgement.scores.keys())
            if is_new or not trial.judgement:
                trial.judgement = await self._assessor.assess(trial.case, trial.answer, criteria)
            scores = {name: trial.judgement.scores[name] for name in criteria}
            trial.scores |= scores
            progress.scored += 1
            if is_new and all(score.status != "error" for score in scores.values()):
                work.journal.add(trial.judgement_entry())

        async with work.journal.saving():
            await self._judges.each(unjudged, assess)
