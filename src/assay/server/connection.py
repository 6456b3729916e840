"""Which Prefect server a flow reports to, and running it there.

Prefect is imported only in `run`, so that a server starts while the caller is still importing.
"""

import re
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from typing import Self

from assay.core.errors import AssayError
from assay.server.home import configured_api, inside_users_flow, prefect_home
from assay.server.servers import (
    Server,
    ensure_local,
    failed_start,
    find_local,
    hold_temporary,
    release_temporary,
    stop_temporary,
)

IDLE_MINUTES = 10
_START_SECONDS = 120


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


def connect(*, keep_server: bool = False, say: Callable[[str], None] = _to_stderr) -> Connection:
    """The user's own API, else the local server (started, with `keep_server`), else a temporary one."""
    return Connection(keep_server=keep_server, say=say)


class Connection:
    def __init__(self, *, keep_server: bool, say: Callable[[str], None]) -> None:
        self._keep_server = keep_server
        self._say = say
        self._server: Server | None = None
        self._unless_used = ExitStack()

    def __enter__(self) -> Self:
        self._home = prefect_home()
        if not inside_users_flow() and not configured_api():
            self._server = self._own_server()
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, KeyboardInterrupt):
            stop_temporary(hurried=True)
        self._unless_used.close()

    def run[T](self, start: Callable[[], Awaitable[T]], *, finished: Callable[[], T | None] | None = None) -> T:
        """Run a flow call and give its result or raise its exception.

        `finished` gives the result once it is stored, so that a server which dies late costs nothing.
        """
        from assay.server.client import pointed_at
        from assay.server.supervision import supervise
        from assay.tasks.base import quiet_console

        nested = inside_users_flow()
        with ExitStack() as scope:
            if not nested:
                scope.enter_context(quiet_console())
            if self._server:
                if not self._server.process():  # It may have idled out since.
                    self._server = self._own_server()
                scope.enter_context(pointed_at(self._server, self._home))
                self._await_start(self._server)
                self._unless_used.pop_all()  # A temporary server now stays for this process's later runs.
            elif not nested:
                _check_configured_api()
            return supervise(start, finished or (lambda: None), flushes=not nested)

    def _own_server(self) -> Server:
        if local := find_local():
            return local
        if self._keep_server:
            local = ensure_local(idle_minutes=IDLE_MINUTES)
            self._say(
                f"Started a local Prefect server for quicker runs. It stops after {IDLE_MINUTES} idle minutes, "
                "or on: assay serve --stop"
            )
            return local
        temporary = hold_temporary(self._home)
        self._unless_used.callback(release_temporary, self._home)
        return temporary

    def _await_start(self, server: Server) -> None:
        from assay.server.client import api_fault

        deadline = time.monotonic() + _START_SECONDS
        while api_fault():
            if not server.process() or time.monotonic() > deadline:
                raise failed_start(self._home)
            time.sleep(0.05)


def _check_configured_api() -> None:
    from assay.server.client import api_fault

    if fault := api_fault():
        url = re.sub(r"//[^/]*@", "//", configured_api() or "")
        fix = (
            "Check PREFECT_API_KEY or PREFECT_API_AUTH_STRING"
            if fault in ("HTTP 401", "HTTP 403")
            else "Start that server or correct the address"
        )
        raise AssayError(
            f"The Prefect API at {url} cannot be used ({fault}). {fix}, "
            "or unset PREFECT_API_URL (in the environment or your Prefect profile) to run without it."
        )
