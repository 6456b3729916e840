"""The steps of a pairwise comparison."""

import asyncio

from assay.calibration.examining import Examiner
from assay.calibration.pairs import Contest, PairwiseResult
from assay.calibration.requests import PairwiseRequest
from assay.calibration.trust import decide_trust, trust_model
from assay.runs.plan import Trust
from assay.store.store import Store
from assay.tasks.step import step


@step
async def load_pairs(request: PairwiseRequest) -> Contest:
    return await asyncio.to_thread(
        lambda: Contest(Store(request.store), request.a, request.b, request.eval, request.budget)
    )


@step
async def trust_pairwise_judge(contest: Contest, served_model: str | None = None) -> Trust:
    if not contest.exam.config.calibration.required:
        return Trust(state="uncalibrated")
    examiner = await asyncio.to_thread(Examiner, contest.exam, contest.budget)
    if served_model:
        return await trust_model(examiner, served_model, contest.advice)
    return await decide_trust(examiner, contest.advice)


@step
async def judge_pairs(contest: Contest, trust: Trust) -> None:
    if trust.state != "refused":
        await contest.judge(trust)


@step
async def save_pairs(contest: Contest, trust: Trust) -> PairwiseResult:
    await asyncio.to_thread(contest.save, trust)
    return contest.result(trust)
