"""One pass of the monitor: a run, the new rows of the logs, and then the alerts that these give rise to."""

from assay.core.errors import AssayError
from assay.flows.base import ended_as, lean_flow
from assay.flows.evaluate import evaluate
from assay.flows.ingest import ingest
from assay.production.logs.ingest import IngestRequest
from assay.production.monitoring.alerting import pass_turn
from assay.runs.request import RunRequest
from assay.store.lease import LeaseTaken
from assay.tasks.monitor import (
    deployed_run,
    detect,
    detect_in_logs,
    is_stale,
    notify,
    plan_ingest,
    prepare_pass,
    raise_alarm,
    recheck,
)


@lean_flow("{request.label}")
async def monitor(request: RunRequest) -> str | None:
    """Run the eval, read its logs and raise alerts. Gives the run's id, or None if another pass has done the work."""
    try:
        async with await prepare_pass(request) as live:
            with pass_turn(live.spec.store, live.spec.plan.eval):
                if await is_stale(live):
                    return None
                run_id = await evaluate(live.request)
                judge = await recheck(live, run_id)
                await detect_in_logs(live, run_id, await _read_logs(await plan_ingest(live, run_id, judge)))
                alerts = await detect(live, run_id, judge)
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


async def _read_logs(request: IngestRequest | None) -> list[str]:
    """Gives why any could not be read, which is an alert and must not cost the pass its other alerts."""
    try:
        summary = await ingest(request) if request else None
    except LeaseTaken:
        return []  # What the other ingest stores counts in the next pass.
    except AssayError as error:
        return [f"The logs could not be read. {error}"]
    return summary.unread if summary else []
