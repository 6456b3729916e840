"""Whether the judge may judge."""

import asyncio

from assay.calibration.advice import Advice
from assay.calibration.exam import CriteriaExam
from assay.calibration.examining import Examiner
from assay.calibration.trust import decide_trust, trust_model, untrusted_models
from assay.runs.plan import Trust
from assay.runs.run import Run
from assay.tasks.step import step


def _examiner(run: Run) -> Examiner:
    return Examiner(CriteriaExam.of(run), run.budget)


@step
async def trust_judge(run: Run) -> None:
    """Uses a matching calibration, or makes one."""
    judge = run.eval.judge
    if not (judge and run.criteria):
        return
    if not judge.model:
        run.plan.trust = Trust(state="people", next_command=Advice.for_run(run).review)
    elif judge.calibration.required:
        run.progress.is_calibrating = True
        run.plan.trust = await decide_trust(await asyncio.to_thread(_examiner, run), Advice.for_run(run))
        run.progress.is_calibrating = False
    else:
        run.plan.trust = Trust(state="uncalibrated")
    await asyncio.to_thread(run.save_plan)


@step
async def trust_served_model(run: Run) -> bool:
    """Calibrates a served model that turned up during the run. True where the judge may now go on."""
    before = run.plan.trust
    if before.state != "calibrated" or not (strangers := await asyncio.to_thread(untrusted_models, run)):
        return False
    trust = await trust_model(await asyncio.to_thread(_examiner, run), strangers[0], Advice.for_run(run))
    if trust.state == "calibrated" and set(trust.served_models) <= set(before.served_models):
        reason = f"some verdicts came from {strangers[0]}, which is not calibrated and is no longer served"
        trust = Trust(state="refused", reason=f"{reason}. Judge them anew with --rescore {run.plan.run_id[:8]}")
    run.plan.trust, run.stopped_early = trust, run.stopped_early and trust.state == "refused"
    await asyncio.to_thread(run.save_plan)
    return trust.state == "calibrated"
