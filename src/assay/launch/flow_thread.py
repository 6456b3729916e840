"""A flow call on an event loop and thread of its own, so that the caller may have a loop and can be interrupted."""

import asyncio
import contextvars
import multiprocessing
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Generic, TypeVar

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

T = TypeVar("T")

_CANCEL_SECONDS = 1.5


class FlowThread(Generic[T]):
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
