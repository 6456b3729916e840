"""Real schedules, which can't fire more often than once a minute."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import httpx
import psutil
import pytest

from assay.production.monitoring.history import pass_starts
from assay.store.store import Store
from assay.store.tables import RUNS
from tests.support.s3 import free_port

pytestmark = pytest.mark.slow

PREFECT = str(Path(sys.executable).with_name("prefect"))


def passes(watched):
    return len(pass_starts(Store(watched.project.store), "eval"))


def one_alert_and_one_recovery(watched, wait_for):
    def quality():
        return [title for title in watched.webhook.titles if title.startswith("quality")]

    wait_for(lambda: passes(watched))
    watched.worsen()
    wait_for(quality)
    so_far = passes(watched)
    wait_for(lambda: passes(watched) > so_far)
    watched.wrong = set()
    wait_for(lambda: len(quality()) > 1)
    assert quality() == ["quality alert (bot)", "quality recovered (bot)"]
    runs = Store(watched.project.store).read(RUNS).sort("started_at")
    assert set(runs["trigger"]) == {"monitor"}
    assert all(a["finished_at"] < b["started_at"] for a, b in pairwise(runs.to_dicts()))
    print("runs at", [f"{time:%H:%M:%S}" for time in runs["started_at"]], "notices", watched.webhook.titles)


@contextmanager
def running(process):
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            process.terminate()
            for survivor in psutil.wait_procs(family, 10)[1]:
                survivor.kill()


def test_serve_fires_alerts_and_survives_restarts(watched, wait_for, tmp_path_factory):
    project, home = watched.project, tmp_path_factory.mktemp("prefect")
    env = {"PREFECT_HOME": str(home)}
    watched.configure(cron="* * * * *", max_latency_ratio=1000)
    project.check_contract()

    def server():
        return json.loads((home / "assay/server.json").read_text())

    def api(path, **body):
        reply = httpx.post(f"{server()['url']}/{path}", json=body, auth=tuple(server()["password"].split(":")))
        return reply.raise_for_status().json()

    def until_ready(process):
        said = ""
        while "Stop with Ctrl-C" not in said:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            said += line
        return said

    with running(project.start("serve", "eval.yaml", env=env)) as first:
        said = until_ready(first)
        assert server()["url"].removesuffix("/api") in said and server()["password"] not in said
        assert "Another `assay serve`" in project.cli("serve", env=env, code=2).err
        one_alert_and_one_recovery(watched, wait_for)
        events = wait_for(lambda: api("events/filter", filter={"event": {"name": ["assay.alert.recovered"]}})["events"])
        assert watched.webhook.address not in json.dumps([events, api("flow_runs/filter"), api("logs/filter")])

        old = server()["pid"]
        psutil.Process(old).kill()
        until_ready(first)
        assert server()["pid"] != old
        first.kill()

    try:
        with running(project.start("serve", "eval.yaml", env=env)) as second:
            until_ready(second)
            deployments = {each["entrypoint"].rpartition(".")[2]: each for each in api("deployments/filter")}
            assert {name: len(each["schedules"]) for name, each in deployments.items()} == {"monitor": 1, "evaluate": 0}
            so_far, restarted = passes(watched), datetime.now(UTC)
            api(f"deployments/{deployments['evaluate']['id']}/create_flow_run", state={"type": "SCHEDULED"})
            wait_for(lambda: "deployment" in Store(project.store).read(RUNS)["trigger"] and passes(watched) > so_far)
            assert passes(watched) - so_far <= 1 + (datetime.now(UTC) - restarted).seconds // 60
            pid = server()["pid"]
            assert project.cli("serve", "--stop", "--json", env=env).json == {"stopped": True}
            _, err = second.communicate(timeout=30)
            assert (second.returncode, "Traceback" in err) == (0, False), err
            assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    finally:
        project.cli("serve", "--stop", env=env)


@pytest.fixture
def postgres():
    """The URL of a new PostgreSQL server's database."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    user, port = ("postgres" if os.getuid() == 0 else None), free_port()
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "--auth=trust", "--username=prefect", "--encoding=UTF8", "--no-sync")
        call("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        yield f"postgresql+asyncpg://prefect@127.0.0.1:{port}/postgres"
        call("pg_ctl", "stop", "-m", "immediate")


def test_a_work_pool_fires_with_postgres_and_s3(watched, wait_for, postgres, bucket, tmp_path_factory):
    project, home, port = watched.project, tmp_path_factory.mktemp("prefect"), free_port()
    project.store, url = f"{bucket}/results", f"http://127.0.0.1:{port}/api"
    env = {
        "PREFECT_HOME": str(home),
        "PREFECT_API_URL": url,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": postgres,
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }
    watched.configure(cron="* * * * *", max_latency_ratio=1000)
    project.check_contract()

    def prefect(command, **more):
        options = {"env": os.environ | env | more, "cwd": home, "stdout": log, "stderr": log}
        return subprocess.Popen([PREFECT, *command.split()], **options)

    def answers(path):
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/{path}").is_success

    def deployments():
        kept = ("name", "entrypoint", "work_pool_name", "tags", "parameters")
        found = httpx.post(f"{url}/deployments/filter").json()
        return {
            each["id"]: ([each[key] for key in kept], len(each["schedules"]), each["global_concurrency_limit"]["limit"])
            for each in found
        }

    with ExitStack() as started, (home / "log").open("w") as log:
        started.enter_context(running(prefect(f"server start --host 127.0.0.1 --port {port} --analytics-off --no-ui")))
        wait_for(lambda: answers("health"))
        assert 'no work pool "assay"' in project.cli("deploy", "eval.yaml", env=env, code=2).err
        started.enter_context(running(prefect("worker start --pool assay --type process --install-policy never")))
        wait_for(lambda: answers("work_pools/assay"))

        shutil.copy(Path(__file__).parents[3] / "deployments/prefect.yaml", home)
        by_hand = prefect("--no-prompt deploy --all", ASSAY_EVAL=str(project.path), ASSAY_STORE=project.store)
        assert by_hand.wait() == 0
        from_file = deployments()
        deployed = project.cli("deploy", "eval.yaml", "--json", env=env, code=0).json["deployments"]
        assert set(deployed) == {"monitor/eval", "evaluate/eval"}
        assert deployments() == from_file

        one_alert_and_one_recovery(watched, wait_for)

        project.change(cases="gone.csv")
        wait_for(lambda: "errors alert" in watched.webhook.titles)
        assert "gone.csv" in watched.lasting()["errors"]
        project.change(cases="cases.jsonl", monitor={})
        project.cli("deploy", "eval.yaml", env=env, code=0)
        assert [schedules for _, schedules, _ in deployments().values()] == [0, 0]


def test_a_log_that_goes_bad_under_serve_gives_one_notice_and_one_recovery(watched, wait_for, tmp_path_factory):
    project, titles = watched.project, lambda: watched.webhook.titles
    project.change(checks={"signed": {"type": "regex", "value": "text"}}, repeats=1)
    watched.configure(cron="* * * * *", logs=["logs/*.jsonl"], max_latency_ratio=1000)
    project.check_contract()

    def log(name, bad):
        rows = [{"id": f"{name}-{n}", "input": "Hello?", "output": "no" if n < bad else "text"} for n in range(300)]
        project.write("draft", rows).rename(project.folder / f"logs/{name}.jsonl")

    (project.folder / "logs").mkdir()
    log("first", 20)
    with running(project.start("serve", "eval.yaml", env={"PREFECT_HOME": str(tmp_path_factory.mktemp("prefect"))})):
        wait_for(lambda: passes(watched))
        log("second", 150)
        wait_for(titles)
        log("third", 20)
        wait_for(lambda: len(titles()) > 1)
    assert titles() == ["traffic_quality alert", "traffic_quality recovered"]
    assert "signed fell from 93.3% to 50%" in watched.webhook.notices[0]["message"]
