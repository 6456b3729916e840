"""One ingest, from its request to all that is settled before the first row is read."""

from pydantic import BaseModel, Field

from assay.calibration.advice import Advice, typed_path
from assay.calibration.assessors import trusted_judge
from assay.calibration.exam import CriteriaExam, require_judge
from assay.calibration.examining import Examiner
from assay.calls.caller import Budget
from assay.calls.network import Network
from assay.cases.admission import read_eval_set
from assay.config.loading import load_eval
from assay.judge.config import CASE_CRITERIA
from assay.judge.judge import Assessor
from assay.production.batches import Batch
from assay.production.intake import Intake
from assay.production.overlap import CaseIndex
from assay.production.sampling import Sampler
from assay.runs.binding import bind_scorers
from assay.runs.plan import Trust
from assay.store.store import Store

SHARE_WITH_JUDGE = 0.1


class IngestRequest(BaseModel):
    eval: str = Field(description="The eval file.")
    logs: list[str] = Field(min_length=1, description="Files, folders or globs, local or s3://.")
    store: str | None = None
    fields: dict[str, str] = Field({}, description="The column for a field, where its name differs.")
    sample: float | None = Field(None, ge=0, le=1, description="The share to score: all, or a tenth with a judge.")
    seed: int = 0


class Ingestion:
    def __init__(self, request: IngestRequest) -> None:
        self.file = load_eval(request.eval)
        config = self.file.eval
        self.store = Store(request.store)
        self.intake = Intake(self.store, config, request.logs, request.fields, only_feedback=False)
        self._case_set = read_eval_set(self.file)
        self._fingerprints = bind_scorers(self.file, self._case_set.cases)
        self.judge = config.judge if config.judge and config.judge.model and config.judge.criteria else None
        # People label the answers of runs, so without a model to judge them, criteria don't apply to logs.
        scorers = config.scorers if self.judge else config.checks
        share = request.sample if request.sample is not None else SHARE_WITH_JUDGE if self.judge else 1
        scorers = {name: scorer for name, scorer in scorers.items() if name != CASE_CRITERIA}
        self.sampler = Sampler(scorers, self._fingerprints, share, request.seed)
        self.trust = Trust()
        if self.judge and share:
            require_judge(self.file, has_budget=False)
        self._index = CaseIndex(self._case_set.cases)

    def examiner(self) -> Examiner:
        """The judge is measured on what a run measures it on, so one calibration serves both."""
        criteria = self.file.eval.criteria_for(self._case_set.cases)
        return Examiner(CriteriaExam(self.file, self.store, self._case_set, criteria, self._fingerprints), Budget())

    @property
    def advice(self) -> Advice:
        calibrate = f"`assay calibrate {typed_path(self.file.path)}{self.store.option}`"
        return Advice(
            lacks_labels="Label the answers of a run with `assay review`",
            disagrees=f"See where it differs with {calibrate}",
            failed=f"Try {calibrate}",
        )

    def assessor(self, network: Network) -> Assessor:
        return trusted_judge(self.judge, self.trust, network)

    def find_nearest_cases(self, batch: Batch) -> None:
        for logged in batch.answers:
            logged.row["overlap"], logged.row["nearest_case"] = self._index.nearest(logged.masked.case.question)
