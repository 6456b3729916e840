"""The temporary server. It serves every run of this process, and ends when its standard input closes."""

import atexit
import subprocess
import threading
from pathlib import Path

from assay.launch.server import Server, start_server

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
            _stop(home, patience=1)


@atexit.register
def stop_temporary(patience: float = 5) -> None:
    """Gives the server `patience` seconds to write the last task records."""
    for home in list(_started):
        _stop(home, patience)


def _stop(home: Path, patience: float) -> None:
    _, child = _started.pop(home)
    assert child.stdin
    child.stdin.close()
    try:
        child.wait(patience)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
