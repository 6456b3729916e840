"""What every task of assay has in common."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.settings import get_current_settings

from assay.core.errors import StoreError
from assay.core.masking import mask

P = ParamSpec("P")
R = TypeVar("R")

# Long enough to outlast a restart of the store, short enough to give up within a minute.
STORE_OUTAGE_SECONDS = 30
RETRY_SECONDS = 2

_PROPAGATING = ("prefect", "EventsWorker", "APILogWorker")


def _store_may_return(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.data, StoreError) and state.data.outage < STORE_OUTAGE_SECONDS


def step(run_name: str) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Make a task that is tried again while the store is away. Each does only what is not stored yet, so that is safe.

    `run_name` follows the task's name in Prefect's UI, and is filled in from the parameters. Calls to models retry by
    themselves, and every request to the store has a time limit of its own.
    """
    return lambda function: Task(
        function,
        task_run_name=f"{function.__name__} {run_name}".strip(),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=STORE_OUTAGE_SECONDS // RETRY_SECONDS + 1,
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_store_may_return,
    )


def log(message: str) -> None:
    """Add a line to the task's log in Prefect, which stores it in clear."""
    get_run_logger().info("%s", mask(message))


@contextmanager
def quiet_console() -> Iterator[None]:
    """Does nothing for a user who has chosen a `PREFECT_LOGGING_LEVEL`."""
    if "level" in get_current_settings().logging.model_fields_set:
        yield
        return
    loggers = {logger: logger.propagate for logger in map(logging.getLogger, _PROPAGATING)}
    internal, nowhere = logging.getLogger("prefect._internal"), logging.NullHandler()
    handlers, raises = internal.handlers, logging.raiseExceptions
    for logger in loggers:
        logger.propagate = False
        logger.addHandler(nowhere)
    internal.handlers = [nowhere]
    logging.raiseExceptions = False  # Or a failure to send log lines prints a traceback.
    try:
        yield
    finally:
        for logger, propagate in loggers.items():
            logger.propagate = propagate
            logger.removeHandler(nowhere)
        internal.handlers = handlers
        logging.raiseExceptions = raises


@contextmanager
def temporary_variable(name: str, value: str) -> Iterator[None]:
    before = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = before
