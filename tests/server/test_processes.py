"""What a command leaves behind, on the terminal, in Prefect's database and among the processes."""

import os
import signal
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.support.project import is_alive, wait_for

SAMPLE = Path(__file__).with_name("sample_flows.py")


def launch(scene, folder, **env):
    return subprocess.Popen(
        [sys.executable, SAMPLE, scene],
        cwd=folder,
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def states(home, table):
    with closing(sqlite3.connect(home / "prefect.db")) as database:
        return [state for (state,) in database.execute(f"SELECT state_type FROM {table} ORDER BY created")]


@pytest.mark.slow
def test_first_runs_at_once_are_silent_and_keep_every_task_record(home, tmp_path):
    fresh = tmp_path / "fresh"
    runs = [launch(scene, tmp_path, PREFECT_HOME=str(fresh)) for scene in ("total", "pool")]

    assert [run.communicate(timeout=120) for run in runs] == [("19900\n", ""), ("None\n", "")]
    assert Counter(states(fresh, "task_run")) == {"COMPLETED": 202}
    assert states(fresh, "flow_run") == ["COMPLETED"] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number", "said"),
    [
        (os.killpg, signal.SIGINT, "KeyboardInterrupt\n"),
        (os.kill, signal.SIGTERM, "Terminated\n"),
        (os.kill, signal.SIGKILL, ""),
    ],
)
def test_a_signal_leaves_no_process_and_no_noise(home, tmp_path, send, number, said):
    run = launch("hang", tmp_path)
    assert run.stdout.readline() == "working\n"
    children = psutil.Process(run.pid).children(recursive=True)
    assert sum("server" in " ".join(child.cmdline()) for child in children) == 1

    send(run.pid, number)

    assert run.communicate(timeout=30) == (said, "")
    wait_for(lambda: not any(map(is_alive, children)))
    if said:
        assert (tmp_path / "tidied").exists()
        assert states(home, "flow_run")[-1] == "CRASHED"
