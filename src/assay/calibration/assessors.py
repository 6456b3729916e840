"""Who answers a run's criteria, given how far its judge is trusted."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from assay.answers import Answer
from assay.calibration.gathering import gather_labels
from assay.calibration.labels import Label, answer_key, consensus
from assay.calibration.trust import UNNAMED
from assay.calls.network import Network
from assay.cases.case import Case
from assay.judge.config import JudgeConfig
from assay.judge.criterion import Criterion, Question
from assay.judge.judge import Assessor, Consultation, Judge, Judgement
from assay.masking import mask
from assay.runs.plan import Trust
from assay.runs.run import Run
from assay.score import Score


@dataclass
class Nobody:
    reason: str
    crew_size: int = 1

    async def assess(self, case: Case, answer: Answer, criteria: Mapping[str, Criterion]) -> Judgement:
        return Judgement(dict.fromkeys(criteria, Score.error(self.reason)))


class CalibratedJudge(Judge):
    """Stops at the first verdict from a served model that has not been measured."""

    def __init__(self, config: JudgeConfig, network: Network, served_models: Collection[str]) -> None:
        super().__init__(config, network)
        self._served_models = served_models

    async def consult(self, material: Mapping[str, str], questions: Mapping[str, Question]) -> Consultation:
        result = await super().consult(material, questions)
        served = result.served_model or UNNAMED
        if result.failure or served in self._served_models:
            return result
        reason = f"its served model is now {served}, which is not calibrated"
        self.client.caller.halt(reason)
        return Consultation({}, Score.error(f"the judge failed: {reason}"), served, result.cost)


class People:
    """Scores from labels, for an eval without a judge model."""

    crew_size = 1

    def __init__(self, run: Run) -> None:
        self._labelled = gather_labels(run.file, run.store, run.case_set, run.criteria)
        review = run.plan.trust.next_command
        self._unlabelled = Score.error(f"waiting for people's labels. Give them with `{review}`, then resume")

    async def assess(self, case: Case, answer: Answer, criteria: Mapping[str, Criterion]) -> Judgement:
        entry = self._labelled.get(answer_key(case, answer))
        labels = entry.labels if entry else {}
        return Judgement(
            {name: self._score(each, case, answer, labels.get(name, [])) for name, each in criteria.items()}
        )

    def _score(self, criterion: Criterion, case: Case, answer: Answer, labels: list[Label]) -> Score:
        if isinstance(asked := criterion.ask(case, answer), Score):
            return asked
        # Here a label is the verdict itself, so a yes to another question must not pass.
        labels = [label for label in labels if label.question in (None, mask(criterion.for_people(case)))]
        if not labels:
            return self._unlabelled
        said = (f"{label.by or 'the labels file'} said {'yes' if label.verdict else 'no'}" for label in labels)
        return Score.of(consensus(labels), ", ".join(said))


def assessor_for(run: Run, network: Network) -> Assessor:
    return People(run) if run.plan.trust.state == "people" else trusted_judge(run.eval.judge, run.plan.trust, network)


def trusted_judge(judge: JudgeConfig | None, trust: Trust, network: Network) -> Assessor:
    if judge and trust.state == "calibrated":
        return CalibratedJudge(judge, network, trust.served_models)
    if judge and trust.state == "uncalibrated":
        return Judge(judge, network)
    return Nobody("not judged: the judge is not calibrated")
