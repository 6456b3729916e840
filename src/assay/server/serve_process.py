"""The one `assay serve` process of a Prefect home: being it, and stopping it from another terminal."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil
from filelock import FileLock, Timeout

from assay.core.errors import AssayError, InputError
from assay.server.home import own_folder, prefect_home
from assay.server.servers import find_local, stop_local, unusable_home

_STOP_SECONDS = 20
_RUN_STOP_SECONDS = 3


def _lock() -> FileLock:
    try:
        return FileLock(own_folder(prefect_home()) / "serve.lock")
    except OSError as error:
        raise unusable_home(prefect_home(), error) from error


@contextmanager
def as_serve_process() -> Iterator[None]:
    """At the end it leaves no run and no server behind."""
    try:
        held = _lock().acquire(blocking=False)
    except Timeout:
        raise InputError(
            "Another `assay serve` is running. Stop it with `assay serve --stop`, and name all the evals in one."
        ) from None
    with held:
        (own_folder(prefect_home()) / "serve.pid").write_text(str(os.getpid()))
        try:
            yield
        finally:
            end_runs()
            stop_local()


def end_runs() -> None:
    server = find_local()
    runs = [child for child in psutil.Process().children(recursive=True) if not server or child.pid != server.pid]
    for end in (psutil.Process.terminate, psutil.Process.kill):
        for run in runs:
            with suppress(psutil.NoSuchProcess):
                end(run)
        _, runs = psutil.wait_procs(runs, _RUN_STOP_SECONDS)


def stop_serving() -> bool:
    """Stop `assay serve` and the local server. False when neither was running."""
    lock = _lock()
    with suppress(Timeout), lock.acquire(blocking=False):
        return stop_local()
    # The lock is held, so the number is still that process's.
    pid = int((own_folder(prefect_home()) / "serve.pid").read_text())
    with suppress(psutil.NoSuchProcess):
        psutil.Process(pid).terminate()
    with suppress(Timeout), lock.acquire(timeout=_STOP_SECONDS):
        return True
    raise AssayError(f"`assay serve` (process {pid}) has not stopped within {_STOP_SECONDS} s. Kill that process.")
