"""The temporary server. It serves every run of this process, and ends when its standard input closes."""

import atexit
import subprocess
import threading
from pathlib import Path

from assay.launch.server import Server, start_server

# How long it gets to write its last task records.
_STOP_SECONDS = 5
_HURRIED_SECONDS = 0.8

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
        _stop(home, _HURRIED_SECONDS if hurried else _STOP_SECONDS)


def _stop(home: Path, patience: float) -> None:
    _, child = _started.pop(home)
    assert child.stdin
    child.stdin.close()
    try:
        child.wait(patience)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
