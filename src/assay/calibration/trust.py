"""Deciding whether a judge may judge."""

import asyncio

from assay.calibration.advice import Advice
from assay.calibration.calibration import Calibration, lack_of_labels
from assay.calibration.examining import Examiner
from assay.runs.plan import Trust
from assay.runs.run import Run
from assay.store.tables import ANSWERS

# Stands for the served model of an endpoint that names none.
UNNAMED = "(unnamed)"


async def decide_trust(examiner: Examiner, advice: Advice) -> Trust:
    """No call is made where a calibration matches, or where the labels are too few for one."""
    if lack := lack_of_labels(examiner.exam):
        reason = f"the judge is not calibrated: {lack}. {advice.lacks_labels}"
        return Trust(state="refused", reason=reason, next_command=advice.review)
    # Which model is served shows only in the judge's replies, so any that has earned trust will do until then.
    if trusted := examiner.trusted():
        await asyncio.to_thread(examiner.book.record, trusted[-1])
        return _trust(examiner, trusted[-1], advice)
    return _trust(examiner, await examiner.calibrate(), advice)


async def trust_model(examiner: Examiner, served_model: str, advice: Advice) -> Trust:
    """For a served model that has turned up in the judge's replies."""
    return _trust(examiner, await examiner.calibrate_model(None if served_model == UNNAMED else served_model), advice)


def _trust(examiner: Examiner, calibration: Calibration, advice: Advice) -> Trust:
    if not calibration.trusted:
        return advice.refusal(calibration)
    served = [each.served_model or UNNAMED for each in examiner.trusted()]
    return Trust(state="calibrated", calibration=calibration.calibration_id, served_models=served)


def untrusted_models(run: Run) -> list[str]:
    """The served models that replied as this run's judge without a calibration."""
    served = run.record().read(ANSWERS, ["judge_model"])["judge_model"].drop_nulls().unique()
    return sorted(set(served) - set(run.plan.trust.served_models))
