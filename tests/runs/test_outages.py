"""Things that a run depends on go away in the middle of it. Each run must end as an undisturbed one would."""

import asyncio
import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from assay.results.record.stored import find_run, list_runs
from assay.store.store import Store
from assay.store.tables import ANSWERS, SCORES
from tests.runs.test_resuming import judged_eval
from tests.support.endpoint import echo, refusal
from tests.support.project import wait_for
from tests.support.s3 import S3Server, free_port

pytestmark = pytest.mark.slow

CASES = 600
# Three cases fail the check and never reach the judge, which fails every seventh from the sixth on.
CALLS, PASSES = 2 * CASES - 3, CASES - 3 - len(range(5, CASES, 7))


@pytest.fixture
def steady(endpoint):
    async def reply(call):
        await asyncio.sleep(0.03)
        return echo(call)

    endpoint.reply = reply
    return endpoint


@pytest.fixture
def own_s3(project, tmp_path_factory, monkeypatch):
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        project.store = server.new_bucket()
        yield server


def assert_undisturbed(project, runs=1):
    store = Store(project.store)
    entries = list_runs(store)
    assert len(entries) == runs
    for table, rows in ((ANSWERS, CASES), (SCORES, 2 * CASES)):
        key = [column for column in ("run_id", "case_id", "trial", "scorer") if column in table.columns]
        assert store.read(table, columns=key).is_unique().to_list() == [True] * rows * runs
    rate = find_run(store, "latest").summary.systems["s"].metrics["pass_rate"]
    assert (rate.value, rate.missing) == (pytest.approx(PASSES / CASES), 0)


def finish(process):
    started = time.monotonic()
    _, said = process.communicate(timeout=300)
    print(f"exit {process.returncode} after {time.monotonic() - started:.0f} s: {said}")
    assert "Traceback" not in said
    return process.returncode, said


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_twenty_kills(project, steady, place, request):
    if place == "s3":
        project.store = request.getfixturevalue("bucket")
    judged_eval(project, steady, CASES, concurrency=2)
    chance = random.Random(20)
    for attempt in range(20):
        process = project.start("run", "eval.yaml", *["--resume"][:attempt])
        if attempt % 5 == 4:
            time.sleep(chance.uniform(0, 2))
        else:
            moment = len(steady.calls) + chance.randint(1, 100)
            wait_for(lambda moment=moment: len(steady.calls) >= moment)
        process.kill()
        process.communicate()

    project.cli("run", "eval.yaml", "--resume", code=1)

    assert_undisturbed(project)
    print(f"{len(steady.calls) - CALLS} calls were paid twice")
    # Two slots, each good for 1 / 0.03 calls a second.
    assert len(steady.calls) - CALLS <= 20 * (2 if place == "folder" else 2 + 2 * 2 / 0.03)


def test_the_store_goes_away_for_twenty_seconds(project, steady, own_s3):
    if not own_s3.is_minio:
        pytest.skip("moto forgets its files when it stops")
    judged_eval(project, steady, CASES)
    process = project.start("run", "eval.yaml")
    wait_for(lambda: len(steady.calls) > 300)
    own_s3.stop()
    time.sleep(20)
    own_s3.start()

    assert finish(process)[0] == 1
    assert_undisturbed(project)
    assert len(steady.calls) == CALLS


def test_the_store_hangs(project, steady, own_s3):
    judged_eval(project, steady, CASES)
    process = project.start("run", "eval.yaml")
    wait_for(lambda: len(steady.calls) > 300)
    own_s3.process.send_signal(signal.SIGSTOP)
    code, said = finish(process)
    own_s3.process.send_signal(signal.SIGCONT)

    assert code == 3 and "can't be used" in said and "--resume" in said
    project.cli("run", "eval.yaml", "--resume", code=1)
    assert_undisturbed(project)


def test_the_disk_takes_no_more(project, steady):
    judged_eval(project, steady, CASES)
    process = project.start("run", "eval.yaml")
    wait_for(lambda: len(steady.calls) > 300)
    psutil.Process(process.pid).rlimit(resource.RLIMIT_FSIZE, (100, 100))
    code, said = finish(process)

    assert code == 3 and "free space" in said and "--resume" in said
    project.cli("run", "eval.yaml", "--resume", code=1)
    assert_undisturbed(project)


def test_the_prefect_server_dies(project, steady, tmp_path_factory):
    judged_eval(project, steady, CASES)
    process = project.start("run", "eval.yaml", env={"PREFECT_HOME": str(tmp_path_factory.mktemp("home"))})
    wait_for(lambda: len(steady.calls) > 300)
    (server,) = psutil.Process(process.pid).children()
    server.kill()

    assert finish(process)[0] == 1
    assert_undisturbed(project)


def test_four_runs_share_a_store_and_two_resumes_pay_once(project, steady, bucket):
    project.store = bucket
    judged_eval(project, steady, CASES, concurrency=16)
    assert [finish(process)[0] for process in [project.start("run", "eval.yaml") for _ in range(4)]] == [1] * 4
    assert_undisturbed(project, runs=4)

    reply, steady.reply = steady.reply, lambda call: refusal(401)
    unanswered = project.cli("run", "eval.yaml", "--json", code=3).json["run_id"]
    steady.reply, steady.calls = reply, []
    codes = [
        finish(process)[0] for process in [project.start("run", "eval.yaml", "--resume", unanswered) for _ in "ab"]
    ]

    assert sorted(codes) in ([1, 2], [1, 1]) and len(steady.calls) == CALLS
    assert_undisturbed(project, runs=6)


def test_a_dask_worker_is_killed(project, steady, bucket, tmp_path_factory):
    project.store = bucket
    judged_eval(project, steady, CASES, concurrency=8)
    project.write("rules.py", "def same(case, answer):\n    return answer.output == case.expected")
    project.write("ask.j2", "{{ input }}")
    project.change(checks={"same": {"type": "python", "function": "rules.py:same"}})
    project.change(systems={"s": project.config["systems"]["s"] | {"prompt": "ask.j2"}})
    elsewhere, port = tmp_path_factory.mktemp("cluster"), free_port()

    def dask(*arguments):
        command = [Path(sys.executable).with_name("dask"), *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        environment = os.environ | {"PREFECT_HOME": str(elsewhere), "DASK_TEMPORARY_DIRECTORY": str(elsewhere)}
        with open(elsewhere / "log", "a") as log:
            return subprocess.Popen(
                [*command, "--dashboard-address", "127.0.0.1:0"], cwd=elsewhere, env=environment, stderr=log
            )

    address = f"tcp://127.0.0.1:{port}"
    cluster = [
        dask("scheduler", "--port", str(port)),
        *(dask("worker", address, "--no-nanny", "--nthreads", "1") for _ in "ab"),
    ]
    try:
        wait_for(lambda: (elsewhere / "log").read_text().count("Registered to") == 2)
        process = project.start("run", "eval.yaml", "--dask", address)
        wait_for(lambda: len(steady.calls) > 300 or process.poll() is not None)
        # From here on, the workers have only the store and what was sent to them.
        for name in ("rules.py", "ask.j2", "cases.jsonl", "eval.yaml"):
            (project.folder / name).unlink()
        cluster[1].kill()
        assert finish(process)[0] == 1
    finally:
        for member in cluster:
            member.kill()
            member.wait()
    assert_undisturbed(project)
    assert steady.most_in_flight <= 8
