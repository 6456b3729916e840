from assay.calibration.pairs import PairwiseResult
from assay.calibration.requests import PairwiseRequest
from assay.flows.lean_flow import lean_flow
from assay.tasks.pairs import judge_pairs, load_pairs, save_pairs, trust_pairwise_judge


@lean_flow
async def pairwise(request: PairwiseRequest) -> PairwiseResult:
    """Ask the judge which of two systems answers better."""
    contest = await load_pairs(request)
    trust = await trust_pairwise_judge(contest)
    await judge_pairs(contest, trust)
    if served_model := contest.untrusted_model(trust):
        trust = await trust_pairwise_judge(contest, served_model)
        await judge_pairs(contest, trust)
    return await save_pairs(contest, trust)
