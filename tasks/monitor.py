"""The steps of a monitor pass, before and after its run."""

import asyncio
from collections.abc import Iterable

from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.events import emit_event

from assay.calibration.stability import Recheck, recheck_judge
from assay.core.masking import mask
from assay.production.logs.ingest import IngestRequest
from assay.production.monitoring.alerting import Alerts
from assay.production.monitoring.detectors import take_readings
from assay.production.monitoring.history import pass_starts
from assay.production.monitoring.incidents import Event
from assay.production.monitoring.schedule import check_monitoring
from assay.production.monitoring.traffic_alerts import TrafficWatch
from assay.production.monitoring.watch import report_failure
from assay.results.record.stored import find_run
from assay.results.run_spec import RunSpec
from assay.runs.request import RunRequest
from assay.runs.run import LiveRun
from assay.store.schema import path_part
from assay.tasks.base import log, step


@step("{request.label}")
async def prepare_pass(request: RunRequest) -> LiveRun:
    """Prepare a fresh run of the whole set, since no other could be compared with the passes before."""
    whole = RunRequest(**request.model_dump(include={"eval", "store", "budget", "workers", "dask"}), trigger="monitor")
    live: LiveRun = request.live or await asyncio.to_thread(LiveRun.prepared_from, whole)
    await asyncio.to_thread(check_monitoring, live.spec.file)
    return live


async def is_stale(live: LiveRun) -> bool:
    """Whether a pass has run since this one was due. After an outage, the first late pass answers for all."""
    flow_run = deployed_run()
    if not (flow_run and flow_run.expected_start_time):
        return False
    starts = await asyncio.to_thread(pass_starts, live.spec.store, live.spec.plan.eval)
    return bool(starts) and starts[-1] >= flow_run.expected_start_time


def deployed_run() -> FlowRun | None:
    """This flow run, if a deployment started it, so that no caller is waiting for it."""
    context = FlowRunContext.get()
    return context.flow_run if context and context.flow_run and context.flow_run.deployment_id else None


@step("{live.request.label}")
async def recheck(live: LiveRun, run_id: str) -> Recheck | None:
    """Put the labelled answers to the judge again, to see whether it has drifted."""
    if result := await recheck_judge(live.spec, live.budget):
        log(result.message)
    return result


@step("{live.request.label}")
async def plan_ingest(live: LiveRun, run_id: str, judge: Recheck | None) -> IngestRequest | None:
    """Say how this pass reads the eval's logs, if it has any. The judge gets what the run has left of the budget."""
    spec, budget = live.spec, live.budget
    if not spec.eval.monitor.logs:
        return None
    watch, run = await asyncio.to_thread(lambda: (TrafficWatch(spec), find_run(spec.store, run_id)))
    left = None if budget.limit is None else budget.limit - max(budget.spent, run.summary.spent or 0)
    has_money = left is None or left > 0
    may_judge = has_money and run.summary.judge.state != "refused" and not (judge and judge.drifted)
    return IngestRequest(
        eval=live.request.eval,
        store=spec.store.uri,
        name=spec.plan.eval,
        since=watch.state.at,
        budget=left if has_money else None,
        most_judged=spec.eval.monitor.max_judged if may_judge else 0,
    )


@step("{live.request.label}")
async def detect_in_logs(live: LiveRun, run_id: str, faults: list[str]) -> None:
    """Open and end the incidents of logged traffic. `faults` say which logs could not be read."""
    watch = await asyncio.to_thread(TrafficWatch, live.spec)
    readings = await asyncio.to_thread(watch.readings, faults)
    emit_alerts(await asyncio.to_thread(_alerts_of(live.spec).record, readings, run_id))
    if live.spec.eval.monitor.logs:
        await asyncio.to_thread(watch.save)


@step("{live.request.label}")
async def detect(live: LiveRun, run_id: str, judge: Recheck | None) -> list[str]:
    """Open and end incidents, and give the kinds of those that last."""
    alerts = _alerts_of(live.spec)
    readings, remember_pass = await asyncio.to_thread(take_readings, live.spec, judge)
    emit_alerts(await asyncio.to_thread(alerts.record, readings, run_id))
    await asyncio.to_thread(remember_pass)
    kinds = sorted({kind for kind, _ in await asyncio.to_thread(alerts.lasting)})
    log(f"{len(readings)} readings, {len(kinds)} kinds of alert open.")
    return kinds


@step("{live.request.label}")
async def notify(live: LiveRun, alerts: list[str]) -> None:
    """Send each notice that is owed."""
    await asyncio.to_thread(_alerts_of(live.spec).deliver)


async def raise_alarm(request: RunRequest, error: Exception) -> None:
    emit_alerts(await asyncio.to_thread(report_failure, request.eval, request.store, error))


def _alerts_of(run: RunSpec) -> Alerts:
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
