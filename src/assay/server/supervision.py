"""Seeing a flow to its end, also when the Prefect server dies or the user interrupts."""

import asyncio
import contextvars
import multiprocessing
import sys
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker

from assay.core.errors import AssayError
from assay.server.client import api_fault, watching_api

# How long the API may fail: with the result in the store, and without.
GRACE_SECONDS = 2
OUTAGE_SECONDS = 40

_SEND_SECONDS = 10
_HURRIED_SEND_SECONDS = 0.3


class FlowThread[T]:
    def __init__(self, start: Callable[[], Awaitable[T]]) -> None:
        self.outcome: Future[T] = Future()
        self._earlier_children = set(multiprocessing.active_children())
        self._loop = new_event_loop()
        self._task = self._loop.create_task(self._call(start), context=contextvars.copy_context())
        threading.Thread(target=self._run, name="assay-flow", daemon=True).start()

    def has_ended(self, *, within: float) -> bool:
        return bool(wait([self.outcome], within).done)

    def cancel(self) -> None:
        """Give the flow a moment for its `finally` blocks and its last state."""
        with suppress(RuntimeError):  # The loop has closed already.
            self._loop.call_soon_threadsafe(self._task.cancel)
        # A pool waits for its workers before the flow can end, and may start one more meanwhile.
        for _ in range(15):
            for worker in set(multiprocessing.active_children()) - self._earlier_children:
                worker.kill()
            if self.has_ended(within=_CANCEL_SECONDS / 15):
                return

    async def _call(self, start: Callable[[], Awaitable[T]]) -> None:
        try:
            self.outcome.set_result(await start())
        except BaseException as error:
            self.outcome.set_exception(error)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._task]))


def supervise[T](start: Callable[[], Awaitable[T]], finished: Callable[[], T | None], *, flushes: bool) -> T:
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
        if flushes:
            flush_prefect(send_seconds)


def _ends_with_api[T](flow: FlowThread[T], finished: Callable[[], T | None]) -> bool:
    """Wait for the flow. False when it is stuck on a dead API, or has failed for lack of one."""
    with watching_api() as outage:
        while not flow.has_ended(within=0.2):
            if outage.seconds > (OUTAGE_SECONDS if finished() is None else GRACE_SECONDS):
                return False
    error = flow.outcome.exception()
    return error is None or isinstance(error, AssayError) or not api_fault()


if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

_CANCEL_SECONDS = 1.5


def flush_prefect(patience: float) -> None:
    """Send what is waiting for at most `patience` seconds, and drop the rest.

    Left alone, Prefect holds up the process's exit for seconds per record that a dead server doesn't take. It has no
    public way to give up, hence the two private names.
    """
    kinds: list[Any] = [EventsWorker, APILogWorker]
    senders = [sender for kind in kinds for sender in list(kind._instances.values())]
    # In threads, because `drain` has no time limit, and doesn't wait at all where an event loop runs.
    drains = [threading.Thread(target=sender.drain, daemon=True) for sender in senders]
    for drain in drains:
        drain.start()
    deadline = time.monotonic() + patience
    for sender, drain in zip(senders, drains, strict=True):
        drain.join(max(0, deadline - time.monotonic()))
        if drain.is_alive():
            with sender._queue.mutex:
                sender._queue.queue.clear()
            sender._queue.put(None)  # The mark on which a sender ends.
