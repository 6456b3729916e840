import asyncio
from pathlib import Path

import pytest
from prefect import flow, get_client
from prefect.client.schemas.filters import FlowRunFilter

import assay
from assay.launch.client_settings import pointed_at
from assay.launch.home import prefect_home
from tests.support.project import numbered_cases, wait_for

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture
def judged(project, endpoint):
    judge = endpoint.model("judge", criteria={"a": "A?"}, calibration={"required": False})
    project.eval(numbered_cases(3), systems={"s": endpoint.model()}, checks={"c": {"type": "equals"}}, judge=judge)
    return project


def test_init_gives_an_eval_that_runs(project):
    project.cli("init", code=0)
    project.check_contract()
    out = project.cli("run", "eval.yaml", code=0).out
    assert out.startswith("PASS  helpdesk: pass_rate is 85%") and len(out.splitlines()) <= 24
    assert "already has eval.yaml" in project.cli("init", code=2).err


def test_the_hosted_example_is_valid_and_priced(project):
    keys = {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
    estimate = project.cli("run", CONFIGS / "hosted/eval.yaml", "--dry-run", "--json", env=keys, code=0).json
    assert estimate["calls"] == 120 and 0 < estimate["low"] < estimate["high"] < 2


def test_it_runs_in_a_notebooks_event_loop(judged):
    async def cell():
        return judged.run()

    assert asyncio.run(cell()).metrics.filter(metric="pass_rate", slice="all")["value"].to_list() == [1]


def test_it_is_a_subflow_of_the_users_own_and_its_tasks_are_recorded(judged, prefect_server):
    judged.run()

    @flow
    def release():
        return assay.run(judged.path, store=judged.store).verdict

    with pointed_at(prefect_server, prefect_home()), get_client(sync_client=True) as client:
        state = release(return_state=True)
        parent = FlowRunFilter(parent_flow_run_id={"any_": [state.state_details.flow_run_id]})
        (subflow,) = client.read_flow_runs(flow_run_filter=parent)

        def tasks():
            runs = client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [subflow.id]}))
            return {run.name.rpartition("-")[0] for run in runs if run.state and run.state.is_completed()}

        wait_for(lambda: tasks() >= {"load_set", "generate", "check", "judge", "seal", "aggregate", "gate", "publish"})
    assert state.result() == "ungated"


def test_an_unreachable_store_is_incomplete_and_costs_nothing(judged, endpoint):
    failed = judged.cli("run", "eval.yaml", "--store", "s3://bucket/x", "--json", code=3)
    assert "s3://bucket/x can't be used" in failed.json["error"] and endpoint.calls == []


@pytest.mark.parametrize("name", ["booking", "case-handling", "insurance", "minutes"])
def test_an_example_runs_without_a_key(project, name):
    result = assay.run(CONFIGS / name / "eval.yaml", store=project.store)
    assert result.verdict == "pass" and (result.cases["kind"] == "hard").mean() >= 0.2
