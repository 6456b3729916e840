"""Where a run's shards are worked on: on the flow's event loop, in a process pool, or on Dask."""

import asyncio
from typing import Any

from prefect.task_runners import TaskRunner

from assay import masking
from assay.calls.network import Network, Part
from assay.concurrency import together
from assay.gate.early import is_settled
from assay.gate.regression import confirmation_shards
from assay.runs.division import count_sealed, most_workers, shards_of, waves
from assay.runs.lane import Lane
from assay.runs.request import RunRequest
from assay.runs.run import Run, Shard, open_in_worker
from assay.tasks.stages import work_through
from assay.tasks.step import step


async def for_each_shard(run: Run) -> None:
    run.progress.answered = run.progress.scored = run.progress.errors = 0
    if run.request.dask:
        await _on_dask(run, run.request.dask)
    elif (workers := min(run.request.workers, most_workers(run))) > 1:
        from assay.tasks.workers import WorkerPool

        with WorkerPool(workers) as pool:
            await _on_workers(run, pool, workers)
    else:
        async with Network(run.called, run.budget) as network:
            lane = Lane(run, network)
            for wave, cases_run in waves(run):
                await work_through(lane, wave)
                if cases_run < len(run.cases) and await may_stop(run, cases_run):
                    run.stopped_early = True
                    break


@step
async def may_stop(run: Run, cases_run: int) -> bool:
    return await asyncio.to_thread(is_settled, run, cases_run)


@step
async def find_old_faults(run: Run) -> list[Shard]:
    return await asyncio.to_thread(confirmation_shards, run)


async def confirm_old_faults(run: Run) -> None:
    if run.baseline and (shards := await find_old_faults(run)):
        async with Network(run.called, run.budget) as network:
            await work_through(Lane(run, network), shards)


@step
async def worker_lane(
    request: RunRequest, run_id: str, part: Part, budget: float | None, code: str | None, secrets: dict[str, str]
) -> float:
    """One worker's part of the shards, with its part of the limits. Gives what it spent."""
    masking.learn(secrets)
    run = await asyncio.to_thread(open_in_worker, request, run_id, _code_folder(code))
    run.budget.limit = budget
    with run.file.sources.resources:
        async with Network(run.called, run.budget, part) as network:
            await work_through(Lane(run, network), shards_of(run, part))
    return run.budget.spent


def _code_folder(uploaded: str | None) -> str | None:
    if not uploaded:
        return None
    from assay.tasks.dask_cluster import received_code

    return received_code(uploaded)


async def _on_workers(run: Run, runner: TaskRunner[Any], workers: int, code: str | None = None) -> None:
    budget = None if run.budget.limit is None else (run.budget.limit - run.budget.spent) / workers
    shared = {"request": run.request, "run_id": run.plan.run_id, "budget": budget, "code": code}
    shared["secrets"] = masking.found_secrets()
    futures = [runner.submit(worker_lane, shared | {"part": Part(index, workers)}) for index in range(workers)]
    watcher = asyncio.create_task(_watch_progress(run))
    try:
        run.budget.spent += sum(await together(asyncio.to_thread(future.result) for future in futures))
    finally:
        watcher.cancel()


async def _watch_progress(run: Run) -> None:
    while True:
        await asyncio.sleep(2)
        run.progress.answered = run.progress.scored = await asyncio.to_thread(count_sealed, run)


async def _on_dask(run: Run, address: str) -> None:
    from assay.tasks.dask_cluster import DaskCluster, send_code

    workers, code = await asyncio.to_thread(send_code, address, run)
    with DaskCluster(address=address) as cluster:
        await _on_workers(run, cluster, min(workers, most_workers(run)), code)
