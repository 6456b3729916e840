"""Where a run's shards are worked on: on the flow's event loop, in a process pool, or on Dask."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from attrs import frozen
from prefect.task_runners import TaskRunner

from assay.core import masking
from assay.core.concurrency import gather_or_cancel
from assay.core.errors import StoreError
from assay.evals.calls.caller import Part, rate_limits
from assay.runs.preparation import prepare_in_worker
from assay.runs.request import RunRequest
from assay.runs.run import LiveRun
from assay.runs.shards import RunRef, ShardRef, shards_of, waves
from assay.store.store import Store
from assay.store.tables import ANSWERS
from assay.tasks.base import step
from assay.tasks.evaluate import still_open

Pipeline = Callable[[LiveRun, RunRef, ShardRef], Awaitable[ShardRef]]


@frozen
class PartRef(ShardRef):
    """Stands for all the shards of one worker."""

    spent: float = 0


async def for_each_shard(
    live: LiveRun, run: RunRef, pipeline: Pipeline, shards: list[ShardRef] | None = None
) -> list[ShardRef]:
    """Put these shards through the pipeline, or else all of the run's, wherever the request asks for that."""
    if shards is not None:
        return await live.shards.each_shard(shards, run.trust, partial(pipeline, live, run))
    live.progress.answered = live.progress.scored = live.progress.errors = 0
    if live.request.dask:
        from assay.tasks.dask_cluster import DaskCluster, send_code

        workers, code = await asyncio.to_thread(send_code, live.request.dask, live.spec)
        with DaskCluster(address=live.request.dask) as cluster:
            return await _on_workers(live, run, pipeline, cluster, min(workers, _most_workers(live)), code)
    if (workers := min(live.request.workers, _most_workers(live))) > 1:
        from assay.tasks.workers import WorkerPool

        with WorkerPool(workers) as pool:
            return await _on_workers(live, run, pipeline, pool, workers)
    done: list[ShardRef] = []
    going_on, (*early, (last, _)) = list(live.spec.plan.systems), waves(live.spec)
    for wave, cases_run in early:
        done += (latest := await for_each_shard(live, run, pipeline, [s for s in wave if s.system in going_on]))
        if not (going_on := await still_open(live, run, latest, cases_run)):
            return done
    done += await for_each_shard(live, run, pipeline, [shard for shard in last if shard.system in going_on])
    return done


def _most_workers(live: LiveRun) -> int:
    """Each needs a shard, and a slot at every endpoint."""
    return min([len(shards_of(live.spec)), *(limits.concurrency for limits in rate_limits(live.spec.called).values())])


@step("{run.eval} {part.index}")
async def worker(
    request: RunRequest,
    run: RunRef,
    pipeline: Pipeline,
    part: Part,
    budget: float | None,
    code: str | None,
    secrets: dict[str, str],
) -> PartRef:
    """Work through one worker's part of the shards, with its part of the limits and the budget."""
    masking.learn(secrets)
    if code:
        from assay.tasks.dask_cluster import received_code

        code = received_code(code)
    prepared = await asyncio.to_thread(prepare_in_worker, Store(request.store), run.run_id, code)
    async with LiveRun(request, prepared, part) as live:
        live.budget.limit = budget
        done = await for_each_shard(live, run, pipeline, shards_of(live.spec, part))
    answers, missing = sum(shard.answers for shard in done), sum(shard.missing for shard in done)
    return PartRef(run.eval, "", part.index, answers=answers, missing=missing, is_sealed=True, spent=live.budget.spent)


async def _on_workers(
    live: LiveRun, run: RunRef, pipeline: Pipeline, runner: TaskRunner[Any], workers: int, code: str | None = None
) -> list[Any]:
    """Gives the workers' futures, which Prefect resolves for the next task and draws as its inputs."""
    budget = None if live.budget.limit is None else (live.budget.limit - live.budget.spent) / workers
    request = live.request.model_copy(update={"live": None, "store": live.spec.store.uri})
    shared = {"request": request, "run": run, "pipeline": pipeline, "budget": budget, "code": code}
    shared["secrets"] = masking.found_secrets()
    futures = [runner.submit(worker, shared | {"part": Part(index, workers)}) for index in range(workers)]
    watcher = asyncio.create_task(_watch_progress(live))
    try:
        parts = await gather_or_cancel(asyncio.to_thread(future.result) for future in futures)
    finally:
        watcher.cancel()
    live.budget.spent += sum(part.spent for part in parts)
    return futures


async def _watch_progress(live: LiveRun) -> None:
    """Estimate the workers' progress from the number of sealed shards."""
    shards, progress = len(shards_of(live.spec)), live.progress
    while True:
        await asyncio.sleep(2)
        with suppress(StoreError):
            sealed = await asyncio.to_thread(live.spec.record().files, ANSWERS)
            progress.answered = progress.scored = len(sealed) * progress.total // shards
