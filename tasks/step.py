"""What every task of assay has in common."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE

from assay.errors import StoreError

P = ParamSpec("P")
R = TypeVar("R")

# Long enough to outlast a restart of the store, short enough to give up within a minute.
STORE_OUTAGE_SECONDS = 30
RETRY_SECONDS = 2


def _store_may_return(task: Any, task_run: Any, state: Any) -> bool:
    return isinstance(state.data, StoreError) and state.data.outage < STORE_OUTAGE_SECONDS


def step(function: Callable[P, R]) -> Task[P, R]:
    """A task that is tried again while the store is away. Each does only what is not stored yet, so that is safe.

    Calls to models retry by themselves, and every request to the store has a time limit of its own.
    """
    return Task(
        function,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=STORE_OUTAGE_SECONDS // RETRY_SECONDS + 1,
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_store_may_return,
    )
