from assay.flows.evaluate import evaluate
from assay.flows.lean_flow import lean_flow
from assay.monitoring.turns import pass_turn
from assay.runs.handover import handing_over
from assay.runs.request import RunRequest
from assay.store.lease import LeaseTaken
from assay.tasks.monitoring import deployed_run, detect, is_stale, notify, prepare_pass, raise_alarm, recheck


@lean_flow
async def monitor(request: RunRequest) -> str | None:
    """Run the whole eval and raise alerts. Gives the run's id, or None if another pass has done this one's work."""
    try:
        run = await prepare_pass(request)
        with pass_turn(run.store, run.plan.eval), handing_over(run):
            if await is_stale(run):
                return None
            run_id = await evaluate(run.request)
            await detect(run, await recheck(run))
            await notify(run)
            return run_id
    except LeaseTaken:
        if deployed_run():
            return None
        raise
    except Exception as error:
        if deployed_run():
            await raise_alarm(request, error)
        raise
