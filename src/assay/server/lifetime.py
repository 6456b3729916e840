"""When a server process ends: the temporary one with its parent, the local one when idle."""

import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from assay.server.servers import read_state, state_file, state_lock

_SHUTDOWN_SECONDS = 5


class Lifetime:
    def __init__(self) -> None:
        self.last_request = time.monotonic()
        self.shut_down: Callable[[], None] | None = None
        """Set once the server answers. Until then it has nothing to save."""

    def end_with_parent(self) -> None:
        def watch() -> None:
            os.read(sys.stdin.fileno(), 1)  # The system closes the pipe however the parent dies.
            self._end()

        threading.Thread(target=watch, daemon=True).start()

    def end_when_idle(self, home: Path) -> None:
        """A flow in progress keeps it alive, as its connection asks for the server's health each second."""

        def watch() -> None:
            while state_file(home).parent.exists() and self._is_wanted(home):
                time.sleep(1)
            self._end()

        threading.Thread(target=watch, daemon=True).start()

    def _is_wanted(self, home: Path) -> bool:
        with state_lock(home):
            state = read_state(home)
            if not state or state.pid != os.getpid():
                return False
            if state.idle_minutes is None or not self.shut_down:
                self.last_request = time.monotonic()
            elif time.monotonic() - self.last_request > state.idle_minutes * 60:
                state_file(home).unlink()
                return False
            return True

    def _end(self) -> None:
        if self.shut_down:
            self.shut_down()
            time.sleep(_SHUTDOWN_SECONDS)
        os._exit(0)
