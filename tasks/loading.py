import asyncio
from contextvars import ContextVar

from assay.runs.preparation import prepare
from assay.runs.request import RunRequest
from assay.runs.run import Run
from assay.runs.start import start
from assay.tasks.step import step

# The command and `assay.run()` validate while Prefect is still starting, and hand the run over here.
prepared: ContextVar[Run | None] = ContextVar("prepared", default=None)


@step
async def load_set(request: RunRequest) -> Run:
    run = prepared.get()
    if run is None or run.request != request:
        run = await asyncio.to_thread(prepare, request)
    await asyncio.to_thread(start, run)
    return run
