import asyncio

from assay.runs.handover import run_for
from assay.runs.request import RunRequest
from assay.runs.run import Run
from assay.runs.start import start
from assay.tasks.step import step


@step
async def load_set(request: RunRequest) -> Run:
    run = await asyncio.to_thread(run_for, request)
    await asyncio.to_thread(start, run)
    return run
