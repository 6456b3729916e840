"""Who answers a run's criteria, given how far its judge is trusted."""

from collections.abc import Mapping
from dataclasses import dataclass

from assay.answers import Answer
from assay.calls.network import Network
from assay.cases.case import Case
from assay.judge.criterion import Criterion
from assay.judge.judge import Assessor, Judge, Judgement
from assay.runs.run import Run
from assay.scoring import Score


@dataclass
class Nobody:
    reason: str
    crew_size: int = 1

    async def assess(self, case: Case, answer: Answer, criteria: Mapping[str, Criterion]) -> Judgement:
        return Judgement(dict.fromkeys(criteria, Score.error(self.reason)))


def assessor_for(run: Run, network: Network) -> Assessor:
    if run.eval.judge and run.plan.trust.state == "uncalibrated":
        return Judge(run.eval.judge, network)
    return Nobody("not judged: the judge is not calibrated")
