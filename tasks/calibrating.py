"""The steps of a calibration."""

import asyncio

from assay.calibration.calibration import Calibration, disagreements
from assay.calibration.exam import open_exam
from assay.calibration.examining import Examiner
from assay.calibration.gathering import count_unexported
from assay.calibration.requests import CalibrationRequest
from assay.calibration.variations import Variant, variants_of
from assay.calls.caller import Budget
from assay.cases.holdout import record_reveal
from assay.store.store import Store
from assay.tasks.step import step


@step
async def load_labels(request: CalibrationRequest) -> tuple[Examiner, list[Variant]]:
    def load() -> tuple[Examiner, list[Variant]]:
        exam = open_exam(request.eval, Store(request.store), pairwise=request.pairwise, has_budget=bool(request.budget))
        variants = variants_of(exam, reorder=request.reorder, rewordings=request.rewordings)
        # A store that can't be written must show before the first call.
        exam.store.set_up()
        return Examiner(exam, Budget(request.budget, whole=request.budget or 0)), variants

    return await asyncio.to_thread(load)


@step
async def examine_judge(examiner: Examiner, *, probe: bool) -> Calibration:
    return await (examiner.probe() if probe else examiner.calibrate())


@step
async def vary(examiner: Examiner, calibration: Calibration, variant: Variant) -> Calibration:
    variations = await variant.against(examiner.book.verdicts[calibration.served_model], examiner.budget)
    return calibration.model_copy(update={"variations": calibration.variations + variations})


@step
async def write_calibration(examiner: Examiner, calibration: Calibration, *, reveal: bool) -> Calibration:
    """Writes the file that travels in git, and adds what only a reader of the report needs."""
    exam, book = examiner.exam, examiner.book

    def write() -> Calibration:
        if reveal:
            record_reveal(exam.store, calibration.eval, "calibrate")
        verdicts = book.verdicts.get(calibration.served_model, {})
        return calibration.model_copy(
            update={
                "file": str(book.write_file(calibration)) if calibration.complete and verdicts else None,
                "unexported_labels": count_unexported(exam.file, exam.store) if exam.subject == "criteria" else 0,
                "disagreements": list(disagreements(exam, verdicts, reveal=reveal)),
            }
        )

    return await asyncio.to_thread(write)
