"""Our own Prefect servers, on loopback behind a generated password: the local one, and the temporary one."""

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Literal

import psutil
from filelock import FileLock

from assay.core.errors import AssayError
from assay.core.files.text import write_whole
from assay.server.home import own_folder, prefect_home

Kind = Literal["temporary", "local"]

_STOP_SECONDS = 5

# How long it gets to write its last task records.
_TEMPORARY_STOP_SECONDS = 5
_HURRIED_SECONDS = 0.8


@dataclass(frozen=True)
class Server:
    url: str
    """Of the API. The UI is at the same address without `/api`."""
    password: str
    """As `user:password`, the form that `PREFECT_API_AUTH_STRING` and the UI's login take."""
    pid: int

    def process(self) -> psutil.Process | None:
        """The server's process while it runs. A pid alone may have passed to another program."""
        try:
            process = psutil.Process(self.pid)
            return process if "assay.server.process" in process.cmdline() else None
        except psutil.Error:
            return None


def log_file(home: Path) -> Path:
    return own_folder(home) / "server.log"


def start_server(kind: Kind, home: Path) -> tuple[Server, subprocess.Popen[bytes]]:
    """Returns once the server has its port, seconds before it answers. Requests made until then wait."""
    try:
        with log_file(home).open("ab") as log:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "assay.server.process", kind],
                stdin=subprocess.PIPE if kind == "temporary" else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=home,
                env=os.environ | {"PREFECT_HOME": str(home)},
                # Out of Ctrl-C's reach: the server has yet to record that the run was interrupted.
                start_new_session=True,
            )
    except OSError as error:
        raise unusable_home(home, error) from error
    assert child.stdout
    with child.stdout:
        announcement = child.stdout.readline()
    if not announcement:
        raise failed_start(home)
    return Server(**json.loads(announcement)), child


def failed_start(home: Path) -> AssayError:
    return AssayError(f"Prefect's server did not start. The end of {log_file(home)} says why.")


def unusable_home(home: Path, error: OSError) -> AssayError:
    return AssayError(
        f"{home}: Prefect cannot keep its files here ({error.strerror}). "
        "Set PREFECT_HOME to a folder that you can write to."
    )


@dataclass(frozen=True)
class LocalServer(Server):
    idle_minutes: float | None
    """It stops after so long without a request. The server reads this anew each second."""


def find_local() -> LocalServer | None:
    server = read_state(prefect_home())
    return server if server and server.process() else None


def ensure_local(*, idle_minutes: float | None) -> LocalServer:
    """Start the local server, or give the running one this idle limit (None for none).

    It may not answer yet: `Connection.run` waits for it.
    """
    home = prefect_home()
    with state_lock(home):
        if running := find_local():
            server = replace(running, idle_minutes=idle_minutes)
        else:
            started, child = start_server("local", home)
            threading.Thread(target=child.wait, daemon=True).start()  # Leaves no zombie in a long-lived caller.
            server = LocalServer(**asdict(started), idle_minutes=idle_minutes)
        write_whole(state_file(home), json.dumps(asdict(server)).encode(), mode=0o600)
    return server


def stop_local() -> bool:
    """Stop the local server and wait for its end. False when none was running."""
    home = prefect_home()
    with state_lock(home):
        server = find_local()
        state_file(home).unlink(missing_ok=True)
    if not server or not (process := server.process()):
        return False
    deadline = time.monotonic() + _STOP_SECONDS
    with suppress(psutil.NoSuchProcess):
        process.terminate()
        while server.process():
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.02)
    return True


def state_file(home: Path) -> Path:
    return home / "assay" / "server.json"


def state_lock(home: Path) -> FileLock:
    try:
        return FileLock(own_folder(home) / "server.lock")
    except OSError as error:
        raise unusable_home(home, error) from error


def read_state(home: Path) -> LocalServer | None:
    try:
        return LocalServer(**json.loads(state_file(home).read_bytes()))
    except OSError, ValueError, TypeError:
        return None


_started: dict[Path, tuple[Server, subprocess.Popen[bytes]]] = {}
_users: dict[Path, int] = {}
_lock = threading.Lock()


def hold_temporary(home: Path) -> Server:
    with _lock:
        if home in _started and _started[home][1].poll() is not None:
            _stop(home, patience=0)
        if home not in _started:
            _started[home] = start_server("temporary", home)
        _users[home] = _users.get(home, 0) + 1
        return _started[home][0]


def release_temporary(home: Path) -> None:
    """Undo one `hold_temporary`. The last one stops the server."""
    with _lock:
        _users[home] -= 1
        if not _users[home] and home in _started:
            _stop(home, patience=_HURRIED_SECONDS)


@atexit.register
def stop_temporary(*, hurried: bool = False) -> None:
    for home in list(_started):
        _stop(home, _HURRIED_SECONDS if hurried else _TEMPORARY_STOP_SECONDS)


def _stop(home: Path, patience: float) -> None:
    _, child = _started.pop(home)
    assert child.stdin
    child.stdin.close()
    try:
        child.wait(patience)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
