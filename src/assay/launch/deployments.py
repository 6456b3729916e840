"""An eval's two deployments: `monitor` on its schedule, and `evaluate` for runs that are started from the UI."""

import re
from dataclasses import dataclass
from uuid import UUID

from prefect.client.orchestration import get_client
from prefect.deployments.runner import DeploymentApplyError, RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from assay.config.loading import EvalFile
from assay.errors import InputError
from assay.flows.evaluate import evaluate
from assay.flows.monitor import monitor
from assay.masking import describe
from assay.runs.request import RunRequest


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
                parameters={"request": self.request.model_dump(mode="json", exclude_defaults=True)},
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
