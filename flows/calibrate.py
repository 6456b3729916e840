from assay.calibration.calibration import Calibration
from assay.calibration.requests import CalibrationRequest
from assay.flows.lean_flow import lean_flow
from assay.tasks.calibrating import examine_judge, load_labels, vary, write_calibration


@lean_flow
async def calibrate(request: CalibrationRequest) -> Calibration:
    """Measure an eval's judge against people's labels."""
    examiner, variants = await load_labels(request)
    calibration = await examine_judge(examiner, probe=request.probe)
    for variant in variants if calibration.complete and examiner.exam.labelled else ():
        calibration = await vary(examiner, calibration, variant)
    return await write_calibration(examiner, calibration, reveal=request.reveal)
