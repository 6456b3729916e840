"""The judge's own flows: measuring it against people, and having it compare two systems."""

from assay.calibration.agreement import Calibration
from assay.calibration.judging import JudgingService
from assay.calibration.pairwise import PairwiseResult
from assay.calibration.requests import CalibrationRequest, PairwiseRequest
from assay.evals.calls.caller import CallSession
from assay.flows.base import ended_as, lean_flow
from assay.tasks.calibrate import (
    judge_labels,
    judge_pairs,
    load_labels,
    load_pairs,
    save_pairs,
    trust_judge,
    tune,
    vary,
    write_calibration,
)


@lean_flow("{request.label}")
async def calibrate(request: CalibrationRequest) -> Calibration:
    """Measure an eval's judge against people's labels."""
    calibrator, variants = await load_labels(request)
    calibration = await judge_labels(calibrator, probe=request.probe)
    if request.tune and calibration.complete:
        calibrator, calibration = await tune(calibrator, calibration)
    for variant in variants if calibration.complete and calibrator.labelled_set.labelled else ():
        calibration = await vary(calibrator, calibration, variant)
    calibration = await write_calibration(calibrator, calibration, variants, reveal=request.reveal)
    name = "Trusted" if calibration.trusted else "Not trusted" if calibration.complete else "Incomplete"
    return ended_as(name, calibration.reason, calibration)


@lean_flow("{request.a} against {request.b}")
async def pairwise(request: PairwiseRequest) -> PairwiseResult:
    """Ask the judge which of two systems answers better."""
    pairs = await load_pairs(request)
    async with CallSession([pairs.labelled_set.config], pairs.budget) as session:
        judging = JudgingService(pairs.labelled_set.config, session, lambda: pairs.labelled_set, pairs.advice)
        trust = await trust_judge(judging)
        trust = await judge_pairs(pairs, judging, trust)
    result = await save_pairs(pairs, trust)
    return ended_as(result.verdict.capitalize(), result.reason, result)
