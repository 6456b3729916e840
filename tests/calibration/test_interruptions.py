"""Whatever pays the judge keeps each judgement as it arrives, and stops at its budget."""

import asyncio
import json

import pytest

from assay.store.store import Store
from tests.support.endpoint import echo
from tests.support.judging import change_judge, judged_eval, label_rows
from tests.support.project import wait_for

CALLS, IN_FLIGHT = 60, 4
A_TENTH_A_CALL = {"input": 1000, "output": 0}


def calibrating(project, endpoint):
    judged_eval(project, endpoint, labels=label_rows(CALLS))
    return "calibrate", "eval.yaml"


def ingesting(project, endpoint):
    judged_eval(project, endpoint, calibration={"required": False})
    project.write("app.jsonl", [{"input": f"question {n}", "output": "fine"} for n in range(CALLS)])
    return "ingest", "eval.yaml", "app.jsonl", "--sample", 1


def comparing(project, endpoint):
    cases = [{"id": f"c{n}", "input": f"question {n}", "expected": "a"} for n in range(CALLS // 2)]
    for name in "ab":
        project.write(f"{name}.jsonl", [{"id": case["id"], "output": name} for case in cases])
    project.eval(
        cases,
        systems={name: {"recorded": f"{name}.jsonl"} for name in "ab"},
        checks={"right": {"type": "equals"}},
        judge=endpoint.model(pairwise="Which is better?", calibration={"required": False}),
    )
    run = project.run().run_id
    return "pairwise", f"{run}:a", f"{run}:b"


def judge(call):
    if "pairwise" in call.schema["properties"]:
        return json.dumps({"pairwise": {"reason": "because", "better": "first"}})
    return echo(call)


@pytest.mark.parametrize("on_s3", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("set_up", [calibrating, ingesting, comparing])
@pytest.mark.slow
def test_a_kill_costs_only_the_calls_in_flight(project, endpoint, request, set_up, on_s3):
    if on_s3:
        project.store = request.getfixturevalue("bucket")
    command = set_up(project, endpoint)
    change_judge(project, concurrency=IN_FLIGHT)

    async def stall_half_way(call):
        if len(endpoint.calls) > CALLS // 2:
            await asyncio.sleep(600)
        return judge(call)

    def journaled():
        objects = Store(project.store).objects
        journals = [path for path in objects.fs.find(objects.root) if path.endswith(".jsonl")]
        return sum(objects.fs.cat_file(path).count(b"\n") for path in journals)

    endpoint.reply = stall_half_way
    process = project.start(*command)
    try:
        wait_for(lambda: len(endpoint.calls) == CALLS // 2 + IN_FLIGHT and journaled() >= CALLS // 2)
    finally:
        process.kill()
        process.communicate()
    endpoint.reply = judge

    project.cli(*command, code=0)

    assert len(endpoint.calls) == CALLS + IN_FLIGHT


@pytest.mark.parametrize("set_up", [calibrating, ingesting, comparing])
@pytest.mark.slow
def test_a_budget_stops_it_and_the_next_try_pays_for_the_rest(project, endpoint, set_up):
    command = set_up(project, endpoint)
    change_judge(project, concurrency=1, price=A_TENTH_A_CALL)
    endpoint.reply = judge

    stopped = project.cli(*command, "--budget", 0.95, code=3)
    assert "budget" in stopped.out + stopped.err and len(endpoint.calls) == 10

    project.cli(*command, code=0)
    assert len(endpoint.calls) == CALLS


@pytest.mark.slow
def test_another_log_that_is_read_first_costs_no_kept_judgement(project, endpoint):
    command = ingesting(project, endpoint)
    change_judge(project, concurrency=1, price=A_TENTH_A_CALL)
    project.cli(*command, "--budget", 0.95, code=3)
    project.write("a.jsonl", [{"input": "another", "output": "fine"}])

    project.cli("ingest", "eval.yaml", "a.jsonl", *command[2:], code=0)

    assert len(endpoint.calls) == CALLS + 1 and not list(project.folder.glob(".assay/**/*.jsonl"))


@pytest.mark.slow
def test_what_is_kept_from_a_model_that_is_no_longer_served_is_asked_again(project, endpoint):
    command = comparing(project, endpoint)
    change_judge(project, concurrency=1, price=A_TENTH_A_CALL)
    endpoint.reply = judge
    project.cli(*command, "--budget", 0.85, code=3)
    endpoint.served_model, endpoint.calls = "newer", []

    project.cli(*command, code=0)

    assert len(endpoint.calls) == CALLS


@pytest.mark.slow
def test_a_purge_takes_the_judgements_of_a_stopped_comparison(project, endpoint):
    command = comparing(project, endpoint)
    change_judge(project, concurrency=1, price=A_TENTH_A_CALL)
    endpoint.reply = judge
    project.cli(*command, "--budget", 0.95, code=3)
    assert list(project.folder.glob(".assay/**/*.jsonl"))

    project.cli("purge", command[1].partition(":")[0], "--yes", code=0)

    assert not list(project.folder.glob(".assay/**/*.jsonl"))
    project.cli("verify", code=0)
