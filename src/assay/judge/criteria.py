"""The types of criterion. A new one is one class and one line here."""

from typing import Annotated, Any, Union

from pydantic import BeforeValidator, SerializeAsAny

from assay.config.base import by_type
from assay.judge.criterion import Criterion, YesNo

CRITERIA: dict[str, type[Criterion]] = {
    "question": YesNo,
}


def _question_or_typed(data: Any) -> Criterion:
    return by_type(CRITERIA, default="question")({"question": data} if isinstance(data, str) else data)


AnyCriterion = Annotated[
    SerializeAsAny[Criterion],
    BeforeValidator(_question_or_typed, json_schema_input_type=Union[str, *CRITERIA.values()]),
]
