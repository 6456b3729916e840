"""An eval's two deployments: `monitor` on its schedule, and `evaluate` for runs that are started from the UI."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.deployments.runner import DeploymentApplyError, RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from assay.core.errors import InputError
from assay.core.masking import describe
from assay.evals.loading import EvalFile
from assay.flows.evaluate import evaluate
from assay.flows.monitor import monitor
from assay.production.monitoring.watch import Watch
from assay.runs.request import RunRequest
from assay.store.store import Store
from assay.tasks.monitor import emit_alerts

POLL_SECONDS = 3
WATCH_SECONDS = 10


@dataclass
class Scheduled:
    file: EvalFile
    request: RunRequest

    @property
    def name(self) -> str:
        """Without the signs that Prefect refuses in a name."""
        return re.sub(r"[/%&<>.]", "-", self.file.eval.name)

    def deployments(self, pool: str | None = None) -> list[RunnerDeployment]:
        config = self.file.eval.monitor
        schedules = [Cron(config.cron, timezone=config.timezone)] if config.cron else []
        return [
            RunnerDeployment.from_flow(
                flow,
                self.name,
                schedules=schedules if flow is monitor else [],
                parameters={
                    "request": self.request.model_dump(mode="json", exclude_defaults=True) | {"name": self.name}
                },
                tags=["assay"],
                work_pool_name=pool,
                # Under `assay serve` each eval has a runner with one slot, which a crash can't leave taken.
                concurrency_limit=1 if pool else None,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            for flow in (monitor, evaluate)
        ]


def require_distinct(evals: list[Scheduled]) -> None:
    paths: dict[str, str] = {}
    for one in evals:
        if one.name in paths:
            raise InputError(
                f'{paths[one.name]} and {one.request.eval} are both named "{one.name}", so they would share one '
                "schedule and history. Give one of them another `name`."
            )
        paths[one.name] = one.request.eval


async def deploy_to_pool(evals: list[Scheduled], pool: str) -> dict[str, UUID]:
    async with get_client() as client:
        try:
            await client.read_work_pool(pool)
        except ObjectNotFound:
            raise InputError(
                f'Prefect has no work pool "{pool}". A worker creates it: '
                f"prefect worker start --pool {pool} --type process"
            ) from None
    try:
        return {each.full_name: await each.aapply() for one in evals for each in one.deployments(pool)}
    except DeploymentApplyError as error:
        raise InputError(f"Prefect refused a deployment ({describe(error)}).") from None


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
