"""How the command ends. Not for use from a library: both functions act on the whole process."""

import os
import signal
import sys
from contextlib import suppress
from types import FrameType
from typing import NoReturn


class Terminated(KeyboardInterrupt):
    """SIGTERM, to be handled like Ctrl-C."""


def raise_on_sigterm() -> None:
    def terminate(_signal: int, _frame: FrameType | None) -> None:
        raise Terminated

    signal.signal(signal.SIGTERM, terminate)


def leave(code: int) -> NoReturn:
    """Exit without waiting for hung threads or the interpreter's teardown.

    Prefect has nothing left to send: `Connection.run` sees to that before it returns.
    """
    try:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError, ValueError):  # The reader has gone, as `head` does.
                stream.flush()
        # Not imported here, so that commands which run no flow don't pay for it.
        if temporary := sys.modules.get("assay.server.servers"):
            temporary.stop_temporary()
    finally:
        os._exit(code)
