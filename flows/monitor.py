"""One pass of the monitor: a run, and then the alerts that it gives rise to."""

from assay.flows.base import ended_as, lean_flow
from assay.flows.evaluate import evaluate
from assay.production.monitoring.alerting import pass_turn
from assay.runs.request import RunRequest
from assay.store.lease import LeaseTaken
from assay.tasks.monitor import deployed_run, detect, is_stale, notify, prepare_pass, raise_alarm, recheck


@lean_flow("{request.label}")
async def monitor(request: RunRequest) -> str | None:
    """Run the whole eval and raise alerts. Gives the run's id, or None if another pass has done this one's work."""
    try:
        async with await prepare_pass(request) as live:
            with pass_turn(live.spec.store, live.spec.plan.eval):
                if await is_stale(live):
                    return None
                run_id = await evaluate(live.request)
                alerts = await detect(live, run_id, await recheck(live, run_id))
                await notify(live, alerts)
        return ended_as("Alerting" if alerts else "No alert", ", ".join(alerts), run_id)
    except LeaseTaken:
        if deployed_run():
            return None
        raise
    except Exception as error:
        if deployed_run():
            await raise_alarm(request, error)
        raise
