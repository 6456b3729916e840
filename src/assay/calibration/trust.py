"""Deciding whether a judge may judge, and saying how to go on where it may not."""

import asyncio
import os
import shlex

from assay.calibration.calibration import Calibration, lack_of_labels
from assay.calibration.examining import Examiner
from assay.runs.plan import Trust
from assay.runs.run import Run
from assay.store.store import DEFAULT_STORE, Store
from assay.store.tables import ANSWERS

# Stands for the served model of an endpoint that names none.
UNNAMED = "(unnamed)"


class Advice:
    """What to do after each kind of refusal."""

    def __init__(self, lacks_labels: str, disagrees: str, failed: str, review: str = "", calibrate: str = "") -> None:
        self.lacks_labels, self.disagrees, self.failed = lacks_labels, disagrees, failed
        self.review, self.calibrate = review, calibrate

    @classmethod
    def for_run(cls, run: Run) -> "Advice":
        path, store, run_id = eval_argument(run.plan.path), store_option(run.store), run.plan.run_id[:8]
        resume = f"`assay run {path} --resume {run_id}{store}`"
        review, calibrate = f"assay review {run_id}{store}", f"assay calibrate {path}{store}"
        return cls(
            review=review,
            calibrate=calibrate,
            lacks_labels=f"Label answers with `{review}`, then finish with {resume}",
            disagrees=f"See where it differs with `{calibrate}`. After a change to the judge or "
            f"its criteria, go on with `assay run {path} --rescore {run_id}{store}`",
            failed=f"Go on with {resume}",
        )

    def refusal(self, calibration: Calibration) -> Trust:
        if not calibration.complete:
            return Trust(state="refused", reason=f"the judge is not calibrated: {calibration.reason}. {self.failed}")
        advice = self.lacks_labels if calibration.lacks_labels else self.disagrees
        reason = f"the judge ({calibration.served_model or calibration.model}) is not trusted: {calibration.reason}"
        return Trust(
            state="refused",
            reason=f"{reason}. {advice}",
            next_command=self.review if calibration.lacks_labels else self.calibrate,
            calibration=calibration.calibration_id,
        )


def eval_argument(path: str | os.PathLike[str] | None) -> str:
    return shlex.quote(os.path.relpath(path)) if path else "EVAL"


def store_option(store: Store) -> str:
    default = os.environ.get("ASSAY_STORE") or DEFAULT_STORE
    return "" if store.uri in (default.rstrip("/"), os.path.abspath(default)) else f" --store {shlex.quote(store.uri)}"


async def decide_trust(examiner: Examiner, advice: Advice) -> Trust:
    """No call is made where a calibration matches, or where the labels are too few for one."""
    if lack := lack_of_labels(examiner.exam):
        reason = f"the judge is not calibrated: {lack}. {advice.lacks_labels}"
        return Trust(state="refused", reason=reason, next_command=advice.review)
    # Which model is served shows only in the judge's replies, so any that has earned trust will do until then.
    if trusted := examiner.trusted():
        await asyncio.to_thread(examiner.ledger.record, trusted[-1])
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
