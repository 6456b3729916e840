"""The `judge` section of the eval file, and the types of criterion. A new type is one class and one line here."""

from functools import cached_property
from typing import Annotated, Any, Union

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator

from assay.core.models import Config, by_type, problem_at
from assay.evals.calls.model import ModelConfig
from assay.evals.judge.conduct import JudgedRefusal, TaskCompletion
from assay.evals.judge.criterion import CaseCriteria, Criterion, YesNo
from assay.evals.judge.graded import Correct, Scale
from assay.evals.judge.rag import CitationSupport, ContextPrecision, ContextRecall, Faithfulness, KeyPointCoverage

CRITERIA: dict[str, type[Criterion]] = {
    "question": YesNo,
    "correct": Correct,
    "scale": Scale,
    "faithfulness": Faithfulness,
    "citation_support": CitationSupport,
    "context_recall": ContextRecall,
    "context_precision": ContextPrecision,
    "key_points": KeyPointCoverage,
    "task_completion": TaskCompletion,
    "refusal": JudgedRefusal,
}

CASE_CRITERIA = "case_criteria"


def _question_or_typed(data: Any) -> Criterion:
    return by_type(CRITERIA, default="question")({"question": data} if isinstance(data, str) else data)


AnyCriterion = Annotated[
    SerializeAsAny[Criterion],
    BeforeValidator(_question_or_typed, json_schema_input_type=Union[str, *CRITERIA.values()]),
]


class CalibrationRule(Config):
    """When a judge is trusted."""

    min_kappa: float = Field(0.6, gt=0, le=1, description="The agreement with people that each criterion must reach.")
    min_labels: int = Field(30, ge=1, description="The fewest labels that each criterion needs.")
    required: bool = Field(True, description="If false, the judge is used unmeasured, and every output says so.")


class PairwiseConfig(Config):
    """How the judge chooses between two answers."""

    question: str = Field(
        "Which answer does better what the input asks for?",
        min_length=1,
        description="What the judge is asked about two answers.",
    )
    labels: str | None = Field(None, description="A file of pairs, each with the answer that people prefer.")


def _question_alone(data: Any) -> Any:
    return {"question": data} if isinstance(data, str) else data


class JudgeConfig(ModelConfig):
    """A model that answers questions about each answer."""

    model: str = Field("", description="The judge's model. Without one, people are the only judge.")
    criteria: dict[str, AnyCriterion] = Field({}, description="The questions about each answer, by name. Yes is good.")
    labels: str | None = Field(None, description="A file of labels that people have given.")
    tuning: str | None = Field(None, description="Guidance and examples. Default: <eval>.tuning.yaml, if it exists.")
    calibration: CalibrationRule = Field(
        CalibrationRule(), description="What the judge must show before it is trusted."
    )
    pairwise: Annotated[
        PairwiseConfig, BeforeValidator(_question_alone, json_schema_input_type=str | PairwiseConfig)
    ] = Field(PairwiseConfig(), description="How `assay pairwise` compares two answers.")

    @field_validator("criteria")
    @classmethod
    def _name_is_free(cls, criteria: dict[str, Criterion]) -> dict[str, Criterion]:
        if CASE_CRITERIA in criteria:
            raise problem_at(CASE_CRITERIA, "this name is kept for the criteria in cases. Choose another.")
        return criteria

    @cached_property
    def all_criteria(self) -> dict[str, Criterion]:
        return {**self.criteria, CASE_CRITERIA: CaseCriteria()}
