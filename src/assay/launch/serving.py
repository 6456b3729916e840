"""Keeping evals' schedules: a Prefect runner for each, and a watch on the runs that should come."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.runner import Runner
from prefect.states import Crashed

from assay.launch.deployments import Scheduled
from assay.monitoring.watch import Watch
from assay.store.store import Store
from assay.tasks.monitoring import emit_alerts

POLL_SECONDS = 3
WATCH_SECONDS = 10


async def keep_schedules(evals: list[Scheduled], on_ready: Callable[[], None], say: Callable[[str], None]) -> None:
    """Until it is cancelled."""
    runners = [await _runner_for(one) for one in evals]
    on_ready()
    try:
        async with asyncio.TaskGroup() as group:
            for one, runner in zip(evals, runners, strict=True):
                group.create_task(runner.start())
                group.create_task(_keep_watch(one, say))
            await asyncio.Event().wait()
    except ExceptionGroup as faults:
        raise faults.exceptions[0] from None


async def _runner_for(one: Scheduled) -> Runner:
    runner = Runner(f"assay-{one.name}", query_seconds=POLL_SECONDS, prefetch_seconds=POLL_SECONDS, limit=1)
    await _clear_leftovers([await runner.aadd_deployment(deployment) for deployment in one.deployments()])
    return runner


async def _clear_leftovers(deployments: list[UUID]) -> None:
    """The runs that came due, or were cut off, while nobody served them."""
    unfinished = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": deployments},
            "state": {"type": {"any_": [StateType.SCHEDULED, StateType.PENDING, StateType.RUNNING]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
        }
    )
    async with get_client() as client:
        while runs := await client.read_flow_runs(flow_run_filter=unfinished):
            for run in runs:
                if run.state_type == StateType.SCHEDULED:
                    await client.delete_flow_run(run.id)
                else:
                    await client.set_flow_run_state(run.id, Crashed(message="assay serve was stopped."), force=True)


async def _keep_watch(one: Scheduled, say: Callable[[str], None]) -> None:
    watch = await asyncio.to_thread(Watch, Store(one.request.store), one.file.eval.name, one.file.eval.monitor, say)
    while True:
        emit_alerts(await asyncio.to_thread(watch.look))
        await asyncio.sleep(WATCH_SECONDS)
