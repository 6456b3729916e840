"""The command and `assay.run()` validate while Prefect is still starting, and hand the flow the prepared run."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from assay.runs.preparation import prepare
from assay.runs.request import RunRequest
from assay.runs.run import Run

# Not beside the task that reads it: Prefect pickles a task's globals for workers, and this can't be pickled.
_prepared: ContextVar[Run | None] = ContextVar("prepared", default=None)


@contextmanager
def handing_over(run: Run) -> Iterator[None]:
    token = _prepared.set(run)
    try:
        yield
    finally:
        _prepared.reset(token)


def run_for(request: RunRequest) -> Run:
    """A deployment's flow has nothing but the request, and prepares the run itself."""
    run = _prepared.get()
    return run if run and run.request == request else prepare(request)
