"""Putting many questions to a judge, so that each judgement is kept as it arrives and none is paid for twice."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import orjson

from assay.core.score import Score
from assay.evals.judge.judge import Assessor, Judgement
from assay.store.journal import Journal


@dataclass(slots=True)
class Job:
    """One call to the judge. `key` names it in a journal."""

    key: dict[str, Any]
    ask: Callable[[Any], Awaitable[Judgement]]
    judgement: Judgement | None = None

    @property
    def is_open(self) -> bool:
        return self.judgement is None or self.judgement.error is not None

    def reopen(self) -> None:
        """Have it asked again. What it has cost so far still counts."""
        self.judgement = Judgement({"": Score.error("outdated")}, cost=self.judgement.cost if self.judgement else None)

    def entry(self) -> dict[str, Any]:
        return self.key | {"judgement": self.judgement}


def restore_jobs(jobs: Sequence[Job], journal: Journal, keep: Callable[[Judgement], bool] = lambda _: True) -> None:
    """Give each job the judgement that an earlier, interrupted process got for it."""
    by_key = {orjson.dumps(job.key): job for job in jobs}
    for entry in journal.entries():
        judgement = Judgement.restored(entry.pop("judgement"))
        if (job := by_key.get(orjson.dumps(entry))) and keep(judgement):
            job.judgement = judgement


def forget_jobs(jobs: Sequence[Job], journal: Journal) -> None:
    """Take judgements out of the journal, once a table has them. Those of other jobs stay."""
    keys = {orjson.dumps(job.key) for job in jobs}
    journal.keep_only(
        entry
        for entry in journal.entries()
        if orjson.dumps({name: part for name, part in entry.items() if name != "judgement"}) not in keys
    )


async def run_jobs(
    judge: Assessor, jobs: Sequence[Job], journal: Journal | None, on_done: Callable[[], None] = lambda: None
) -> None:
    """Ask the judge about each job that has no judgement yet, or only a failed one."""

    async def run(job: Job) -> None:
        failed, job.judgement = job.judgement, await job.ask(judge)
        if failed and failed.cost is not None:
            job.judgement.cost = (job.judgement.cost or 0) + failed.cost
        if journal and not job.is_open:
            journal.add(job.entry())
        on_done()

    async with journal.saving() if journal else nullcontext():
        await judge.pool.each([job for job in jobs if job.is_open], run)
