"""The tasks of a calibration, and of a pairwise comparison."""

import asyncio

from assay.calibration.agreement import Calibration, disagreements
from assay.calibration.calibrator import Calibrator
from assay.calibration.judging import JudgingService
from assay.calibration.labelled_set import count_unexported, open_labelled_set
from assay.calibration.pairwise import PairwiseComparison, PairwiseResult
from assay.calibration.requests import CalibrationRequest, PairwiseRequest
from assay.calibration.stability import Variant, variants_of
from assay.evals.calls.caller import Budget
from assay.results.record.plan import Trust
from assay.results.record.reader import Reader
from assay.store.store import Store
from assay.tasks.base import log, step


@step("{request.label}")
async def load_labels(request: CalibrationRequest) -> tuple[Calibrator, list[Variant]]:
    def load() -> tuple[Calibrator, list[Variant]]:
        labelled_set = open_labelled_set(
            request.eval, Store(request.store), pairwise=request.pairwise, has_budget=bool(request.budget)
        )
        variants = variants_of(labelled_set, reorder=request.reorder, rewordings=request.rewordings)
        # A store that can't be written must show before the first call.
        labelled_set.store.set_up()
        return Calibrator(labelled_set, Budget(request.budget, whole=request.budget or 0)), variants

    return await asyncio.to_thread(load)


@step("{calibrator.labelled_set.file.eval.name}")
async def judge_labels(calibrator: Calibrator, *, probe: bool) -> Calibration:
    calibration = await (calibrator.probe() if probe else calibrator.calibrate())
    log(f"{len(calibrator.labelled_set.labelled):,} labelled answers: {calibration.reason}.")
    return calibration


@step("{variant.change}")
async def vary(calibrator: Calibrator, calibration: Calibration, variant: Variant) -> Calibration:
    variations = await variant.against(calibrator.stored.verdicts[calibration.served_model], calibrator.budget)
    return calibration.model_copy(update={"variations": calibration.variations + variations})


@step("{calibrator.labelled_set.file.eval.name}")
async def write_calibration(
    calibrator: Calibrator, calibration: Calibration, variants: list[Variant], *, reveal: bool
) -> Calibration:
    """Writes the file that travels in git, and adds what only a reader of the report needs."""
    labelled_set, stored = calibrator.labelled_set, calibrator.stored

    def write() -> Calibration:
        reader = Reader(labelled_set.store, reveal=reveal, command="calibrate")
        for variant in variants:
            variant.journal.discard()
        verdicts = stored.verdicts.get(calibration.served_model, {})
        return calibration.model_copy(
            update={
                "file": str(stored.write_file(calibration)) if calibration.complete and verdicts else None,
                "unexported_labels": count_unexported(labelled_set.file, labelled_set.store)
                if labelled_set.subject == "criteria"
                else 0,
                "disagreements": list(disagreements(labelled_set, verdicts, reader)),
            }
        )

    return await asyncio.to_thread(write)


@step("{request.a} against {request.b}")
async def load_pairs(request: PairwiseRequest) -> PairwiseComparison:
    return await asyncio.to_thread(
        PairwiseComparison, Store(request.store), request.a, request.b, request.eval, request.budget
    )


@step("")
async def trust_judge(judging: JudgingService) -> Trust:
    return await judging.decide_trust()


@step("{pairs.labelled_set.file.eval.name}")
async def judge_pairs(pairs: PairwiseComparison, judging: JudgingService, trust: Trust) -> Trust:
    trust = await pairs.judge(judging, trust)
    log(f"{len(pairs.preferences):,} of {len(pairs.keys):,} pairs put to the judge.")
    return trust.model_copy()


@step("{pairs.labelled_set.file.eval.name}")
async def save_pairs(pairs: PairwiseComparison, trust: Trust) -> PairwiseResult:
    await asyncio.to_thread(pairs.save, trust)
    return pairs.result(trust)
