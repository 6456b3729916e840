"""The tasks of a calibration, and of a pairwise comparison."""

import asyncio

from assay.calibration.agreement import Calibration, TuningReport, disagreements, lack_of_labels
from assay.calibration.calibrator import Calibrator
from assay.calibration.gathering import count_unexported
from assay.calibration.judging import JudgingService
from assay.calibration.labelled_set import open_labelled_set
from assay.calibration.pairwise import PairwiseComparison, PairwiseResult
from assay.calibration.requests import CalibrationRequest, PairwiseRequest
from assay.calibration.stability import Variant, variants_of
from assay.calibration.tuner import Tuner, tuning_path
from assay.core.errors import InputError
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
        if request.tune:
            if variants:
                raise InputError("--tune can't be combined with --reorder or --reword. Give one at a time.")
            tuning_path(labelled_set)
        # A store that can't be written must show before the first call.
        labelled_set.store.set_up()
        return Calibrator(labelled_set, Budget(request.budget, whole=request.budget or 0)), variants

    return await asyncio.to_thread(load)


@step("{calibrator.labelled_set.file.eval.name}")
async def judge_labels(calibrator: Calibrator, *, probe: bool) -> Calibration:
    calibration = await (calibrator.probe() if probe else calibrator.calibrate())
    log(f"{len(calibrator.labelled_set.labelled):,} labelled answers: {calibration.reason}.")
    return calibration


@step("{calibrator.labelled_set.file.eval.name}")
async def tune(calibrator: Calibrator, calibration: Calibration) -> tuple[Calibrator, Calibration]:
    """Try examples and guidance, and calibrate the judge that stands afterwards."""
    if lack := lack_of_labels(calibrator.labelled_set):
        standing, report = calibrator, TuningReport(reason=f"there are too few labels to try it: {lack}")
    else:
        standing, report = await Tuner(calibrator, calibration).tune()
    log(f"Tuning: {report.reason}.")
    if standing is not calibrator:
        calibration = await standing.calibrate()
    return standing, calibration.model_copy(update={"tuning": report})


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
        if listed := list(disagreements(labelled_set, verdicts, reader)) if calibration.complete else []:
            labelled_set.history.note_shown(labelled_set.ids)
        labelled_set.history.save()
        has_news = len(labelled_set.history.events) > len(labelled_set.history.file.history)
        # An unfinished calibration adds to the history, and leaves what the file had earned.
        if has_news and not (calibration.complete and verdicts):
            labelled_set.history.write_file()
        return calibration.model_copy(
            update={
                "file": str(stored.write_file(calibration)) if calibration.complete and verdicts else None,
                "cost": calibrator.budget.spent or None,
                "unexported_labels": count_unexported(labelled_set.file, labelled_set.store)
                if labelled_set.subject == "criteria"
                else 0,
                "disagreements": listed,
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
