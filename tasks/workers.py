"""A process pool whose workers are silent and end with their parent."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, partial
from multiprocessing import resource_tracker
from typing import Any, Self

from prefect.context import SettingsContext, get_settings_context
from prefect.task_runners import ProcessPoolTaskRunner

from assay.core.gc_tuning import rare_collections
from assay.tasks.base import quiet_console, temporary_variable

_for_life = ExitStack()


class WorkerPool(ProcessPoolTaskRunner):
    def __init__(self, max_workers: int) -> None:
        # As the initializer, it also reaches a worker that never gets a task.
        super().__init__(max_workers, initializer=exit_with_parent)

    def __enter__(self) -> Self:
        self.subprocess_message_processor_factories = (partial(_forward_under, get_settings_context()),)
        if sys.platform != "win32":
            # After an abrupt exit this helper process cleans up the pool's semaphores, and would warn that it does.
            with temporary_variable("PYTHONWARNINGS", "ignore"):
                resource_tracker.ensure_running()
        return super().__enter__()

    if sys.platform != "win32":

        def submit(self, *args: Any, **kwargs: Any) -> Any:
            # Workers inherit the mask, so Ctrl-C prints no traceback from one that is still importing.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                return super().submit(*args, **kwargs)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _forward_under(settings: SettingsContext) -> Callable[..., tuple[str, Any]]:
    """Called in the thread that sends on the workers' records and logs.

    That thread starts without the flow's settings, finds no API, and would start a Prefect server of its own.
    """
    settings.model_copy().__enter__()
    return lambda message_type, message_payload: (message_type, message_payload)


@cache
def exit_with_parent() -> None:
    """In a pool worker: end when the parent does, and leave Ctrl-C and the terminal to it. Elsewhere, nothing."""
    parent = multiprocessing.parent_process()
    if parent is None or not multiprocessing.current_process().name.startswith("SpawnProcess"):
        return

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, name="assay-parent", daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _for_life.enter_context(quiet_console())
    _for_life.enter_context(rare_collections())
