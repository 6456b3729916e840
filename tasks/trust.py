"""Whether the judge may judge."""

import asyncio

from assay.runs.plan import Trust
from assay.runs.run import Run
from assay.tasks.step import step


@step
async def trust_judge(run: Run) -> None:
    judge = run.eval.judge
    if judge and run.criteria:
        required = judge.calibration.required
        run.plan.trust = (
            Trust(state="refused", reason="the judge is not calibrated") if required else Trust(state="uncalibrated")
        )
        await asyncio.to_thread(run.save_plan)
