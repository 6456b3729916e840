"""The steps of a monitor pass, before and after its run."""

import asyncio
from collections.abc import Iterable

from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.events import emit_event

from assay.calibration.recheck import Recheck, recheck_judge
from assay.masking import mask
from assay.monitoring.alerting import Alerts
from assay.monitoring.detectors import take_readings
from assay.monitoring.history import pass_starts
from assay.monitoring.incidents import Event
from assay.monitoring.settings import check_monitoring
from assay.monitoring.watchdog import report_failure
from assay.runs.handover import run_for
from assay.runs.request import RunRequest
from assay.runs.run import Run
from assay.store.schema import path_part
from assay.tasks.step import step


@step
async def prepare_pass(request: RunRequest) -> Run:
    """A pass is always a fresh run of the whole set, or it could not be compared with the others."""
    whole = RunRequest(**request.model_dump(include={"eval", "store", "budget", "workers", "dask"}), trigger="monitor")
    run = await asyncio.to_thread(run_for, whole)
    await asyncio.to_thread(check_monitoring, run.file)
    return run


async def is_stale(run: Run) -> bool:
    """After an outage many scheduled runs are late at once. The first answers for all of them."""
    flow_run = deployed_run()
    if not (flow_run and flow_run.expected_start_time):
        return False
    starts = await asyncio.to_thread(pass_starts, run.store, run.plan.eval)
    return bool(starts) and starts[-1] >= flow_run.expected_start_time


def deployed_run() -> FlowRun | None:
    """This flow run, if a deployment started it, so that no caller is waiting for it."""
    context = FlowRunContext.get()
    return context.flow_run if context and context.flow_run and context.flow_run.deployment_id else None


@step
async def recheck(run: Run) -> Recheck | None:
    return await recheck_judge(run)


@step
async def detect(run: Run, judge: Recheck | None) -> None:
    readings, remember_pass = await asyncio.to_thread(take_readings, run, judge)
    emit_alerts(await asyncio.to_thread(_alerts_of(run).record, readings, run.plan.run_id))
    await asyncio.to_thread(remember_pass)


@step
async def notify(run: Run) -> None:
    await asyncio.to_thread(_alerts_of(run).deliver)


async def raise_alarm(request: RunRequest, error: Exception) -> None:
    emit_alerts(await asyncio.to_thread(report_failure, request.eval, request.store, error))


def _alerts_of(run: Run) -> Alerts:
    return Alerts(run.store, run.plan.eval, run.eval.monitor)


def emit_alerts(events: Iterable[Event]) -> None:
    for event in events:
        resource = {
            "prefect.resource.id": f"assay.eval.{path_part(event.eval)}",
            "prefect.resource.name": event.eval,
            "assay.kind": event.kind,
        }
        payload = event.model_dump(include={"incident", "kind", "system", "run_id"}) | {"message": mask(event.message)}
        emit_event(f"assay.alert.{event.event}", resource, occurred=event.at, payload=payload)
