"""Small flows, and a command that runs one: `python sample_flows.py SCENE`."""

import asyncio
import sys
from pathlib import Path

from prefect import flow, task

from assay.cli import exits
from assay.flows.base import LeanFlow
from assay.server.connection import connect
from assay.tasks.workers import WorkerPool


@task
async def echo(number):
    return number


@LeanFlow
async def total(count):
    return sum(await asyncio.gather(*map(echo, range(count))))


@flow
async def broken(error):
    raise error


@task
async def shard(hang):
    await echo(0)
    if hang:
        print("working", flush=True)
        await asyncio.sleep(100)


@flow(task_runner=WorkerPool(2))
async def pooled(hang):
    try:
        await asyncio.to_thread(shard.submit(hang).result)
    finally:
        Path("tidied").touch()


if __name__ == "__main__":
    exits.raise_on_sigterm()
    scenes = {"total": lambda: total(200), "pool": lambda: pooled(False), "hang": lambda: pooled(True)}
    try:
        with connect() as connection:
            print(connection.run(scenes[sys.argv[1]]))
    except KeyboardInterrupt as stop:
        print(type(stop).__name__)
        exits.leave(130)
    exits.leave(0)
