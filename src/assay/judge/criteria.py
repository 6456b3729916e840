"""The types of criterion. A new one is one class and one line here."""

from typing import Annotated, Any, Union

from pydantic import BeforeValidator, SerializeAsAny

from assay.config.base import by_type
from assay.judge.conduct import JudgedRefusal, TaskCompletion
from assay.judge.context import ContextPrecision, ContextRecall
from assay.judge.criterion import Criterion, YesNo
from assay.judge.grounding import CitationSupport, Faithfulness, KeyPointCoverage

CRITERIA: dict[str, type[Criterion]] = {
    "question": YesNo,
    "faithfulness": Faithfulness,
    "citation_support": CitationSupport,
    "context_recall": ContextRecall,
    "context_precision": ContextPrecision,
    "key_points": KeyPointCoverage,
    "task_completion": TaskCompletion,
    "refusal": JudgedRefusal,
}


def _question_or_typed(data: Any) -> Criterion:
    return by_type(CRITERIA, default="question")({"question": data} if isinstance(data, str) else data)


AnyCriterion = Annotated[
    SerializeAsAny[Criterion],
    BeforeValidator(_question_or_typed, json_schema_input_type=Union[str, *CRITERIA.values()]),
]
