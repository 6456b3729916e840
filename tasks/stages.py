"""The tasks of one shard."""

import asyncio
from functools import partial

from assay.runs.lane import Lane
from assay.runs.run import Shard
from assay.runs.shard_work import ShardWork
from assay.tasks.step import step


@step
async def generate(lane: Lane, work: ShardWork) -> None:
    await lane.generate(work)


@step
async def check(lane: Lane, work: ShardWork) -> None:
    await lane.check(work)


@step
async def judge(lane: Lane, work: ShardWork) -> None:
    await lane.judge(work)


@step
async def seal(work: ShardWork) -> None:
    await asyncio.to_thread(work.seal)


async def _one_shard(lane: Lane, work: ShardWork) -> None:
    try:
        await generate(lane, work)
        await check(lane, work)
        if work.run.criteria:
            await judge(lane, work)
        await seal(work)
    finally:
        # Prefect holds on to a task's arguments for longer than the task runs.
        work.trials = []


async def work_through(lane: Lane, shards: list[Shard]) -> None:
    await lane.each_shard(shards, partial(_one_shard, lane))
