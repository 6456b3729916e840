"""The life of a pool worker."""

import multiprocessing
import os
import signal
import threading
from contextlib import ExitStack
from functools import cache

from assay.tasks.console import quiet_console

_for_life = ExitStack()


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
