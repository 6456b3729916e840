"""Seeing a flow to its end, also when the Prefect server dies or the user interrupts."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from assay.errors import AssayError
from assay.launch.flow_thread import FlowThread
from assay.launch.health import api_fault, watching_api
from assay.launch.outbox import send_outbox

T = TypeVar("T")

# How long the API may fail: with the result in the store, and without.
GRACE_SECONDS = 2
OUTAGE_SECONDS = 40

_SEND_SECONDS = 10
_HURRIED_SEND_SECONDS = 0.3


def supervise(start: Callable[[], Awaitable[T]], finished: Callable[[], T | None], *, owns_outbox: bool) -> T:
    flow = FlowThread(start)
    send_seconds = _HURRIED_SEND_SECONDS
    try:
        if _ends_with_api(flow, finished):
            send_seconds = _SEND_SECONDS
            return flow.outcome.result()
        if (result := finished()) is not None:
            return result
        raise AssayError("The Prefect server stopped answering. What the run has done so far is stored.")
    finally:
        if not flow.outcome.done():
            flow.cancel()
        if owns_outbox:
            send_outbox(send_seconds)


def _ends_with_api(flow: FlowThread[T], finished: Callable[[], T | None]) -> bool:
    """Wait for the flow. False when it is stuck on a dead API, or has failed for lack of one."""
    with watching_api() as outage:
        while not flow.has_ended(within=0.2):
            if outage.seconds > (OUTAGE_SECONDS if finished() is None else GRACE_SECONDS):
                return False
    error = flow.outcome.exception()
    return error is None or isinstance(error, AssayError) or not api_fault()
