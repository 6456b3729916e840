"""The local server: one per Prefect home, kept between runs and found through a state file."""

import json
import os
import threading
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import psutil
from filelock import FileLock

from assay.launch.home import own_folder, prefect_home
from assay.launch.server import Server, start_server, unusable_home

_STOP_SECONDS = 5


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
        draft = state_file(home).with_suffix(".draft")
        with open(draft, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            json.dump(asdict(server), file)
        draft.replace(state_file(home))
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
    except (OSError, ValueError, TypeError):
        return None
