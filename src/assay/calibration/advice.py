"""Saying how to go on where a judge may not judge."""

import os
import shlex

from assay.calibration.calibration import Calibration
from assay.runs.plan import Trust
from assay.runs.run import Run


class Advice:
    """What to do after each kind of refusal."""

    def __init__(self, lacks_labels: str, disagrees: str, failed: str, review: str = "", calibrate: str = "") -> None:
        self.lacks_labels, self.disagrees, self.failed = lacks_labels, disagrees, failed
        self.review, self.calibrate = review, calibrate

    @classmethod
    def for_run(cls, run: Run) -> "Advice":
        path, store, run_id = typed_path(run.plan.path), run.store.option, run.plan.run_id[:8]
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


def typed_path(path: str | os.PathLike[str] | None) -> str:
    """As the user would type it in a command."""
    return shlex.quote(os.path.relpath(path)) if path else "EVAL"
