"""A Prefect server of our own, on loopback behind a generated password: how to start it and tell that it lives."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from assay.errors import AssayError
from assay.launch.home import own_folder

Kind = Literal["temporary", "local"]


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
            return process if "assay.launch.server_process" in process.cmdline() else None
        except psutil.Error:
            return None


def log_file(home: Path) -> Path:
    return own_folder(home) / "server.log"


def start_server(kind: Kind, home: Path) -> tuple[Server, subprocess.Popen[bytes]]:
    """Returns once the server has its port, seconds before it answers. Requests made until then wait."""
    try:
        with log_file(home).open("ab") as log:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", "assay.launch.server_process", kind],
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
