import asyncio
from pathlib import Path

import pytest
from prefect import flow, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort

import assay
from assay.server.client import pointed_at
from assay.server.home import prefect_home
from tests.support.project import numbered_cases, wait_for

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture
def judged(project, endpoint):
    judge = endpoint.model("judge", criteria={"a": "A?"}, calibration={"required": False})
    project.eval(numbered_cases(3), systems={"s": endpoint.model()}, checks={"c": {"type": "equals"}}, judge=judge)
    return project


def recorded_tasks(client, flow_run_id):
    """A flow run's tasks, once Prefect has the last of them."""

    def tasks():
        return client.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [flow_run_id]}))

    def steps():
        return {step_of(run) for run in tasks() if run.state and run.state.is_completed()}

    wait_for(lambda: steps() >= {"load_set", "generate", "check", "judge", "aggregate", "gate", "publish"})
    return tasks()


def step_of(task_run):
    return task_run.name.split()[0]


@pytest.mark.slow
def test_init_gives_an_eval_that_runs(project):
    project.cli("init", code=0)
    project.check_contract()
    out = project.cli("run", "eval.yaml", code=0).out
    assert out.startswith("PASS  helpdesk: pass_rate is 85%") and len(out.splitlines()) <= 24
    assert "already has eval.yaml" in project.cli("init", code=2).err


@pytest.mark.slow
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
        recorded_tasks(client, subflow.id)
    assert state.result() == "ungated"


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_prefect_has_the_pipeline_as_a_graph(judged, endpoint, prefect_server, workers):
    name = f"graph-{workers}"
    systems = {"old": endpoint.model(), "new": endpoint.model()}
    judged.change(name=name, systems=systems, gate={"pass_rate": {"min": 1}})
    judged.write("cases.jsonl", [*numbered_cases(3), {"id": "x", "input": "BAD", "expected": "BAD"}])
    judged.gate("--workers", workers, code=1)

    with pointed_at(prefect_server, prefect_home()), get_client(sync_client=True) as client:
        latest = {"sort": FlowRunSort.START_TIME_DESC, "limit": 1}
        (flow_run,) = client.read_flow_runs(**latest)
        tasks = {run.id: run for run in recorded_tasks(client, flow_run.id)}

    def upstream(run):
        given = [inputs for parameter, inputs in run.task_inputs.items() if parameter != "__parents__"]
        return sorted({tasks[each.id].name for inputs in given for each in inputs})

    edges = {run.name: upstream(run) for run in tasks.values()}
    shards = [f"{name} {system} 0" for system in sorted(systems)]
    for shard in shards:
        assert (edges[f"check {shard}"], edges[f"judge {shard}"]) == ([f"generate {shard}"], [f"check {shard}"])
    before = [f"judge {shard}" for shard in shards] if workers == 1 else [f"worker {name} {n}" for n in range(2)]
    assert edges[f"aggregate {name}"] == sorted([*before, f"trust_judge {name}"])
    assert (edges[f"gate {name}"], edges[f"publish {name}"]) == ([f"aggregate {name}"], [f"gate {name}"])
    assert (flow_run.state.name, flow_run.state.is_completed()) == ("Gate failed", True)


def test_an_unreachable_store_is_incomplete_and_costs_nothing(judged, endpoint):
    failed = judged.cli("run", "eval.yaml", "--store", "s3://bucket/x", "--json", code=3)
    assert "s3://bucket/x can't be used" in failed.json["error"] and endpoint.calls == []


@pytest.mark.parametrize("name", ["booking", "case-handling", "insurance", "minutes"])
def test_an_example_runs_without_a_key(project, name):
    result = assay.run(CONFIGS / name / "eval.yaml", store=project.store)
    assert result.verdict == "pass" and (result.cases["kind"] == "hard").mean() >= 0.2
