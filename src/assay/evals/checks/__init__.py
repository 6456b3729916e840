"""Deterministic checks. A new check is one class and one line here."""

from typing import Annotated, Union

from pydantic import BeforeValidator, SerializeAsAny

from assay.core.models import by_type
from assay.evals.checks.agents import ForbiddenTools, State, Steps, Tools
from assay.evals.checks.base import Check
from assay.evals.checks.choice import Choice
from assay.evals.checks.citations import Citations
from assay.evals.checks.fields import Fields
from assay.evals.checks.json import Json
from assay.evals.checks.math import Math
from assay.evals.checks.number import Number
from assay.evals.checks.python import Python
from assay.evals.checks.refusal import Refusal
from assay.evals.checks.retrieval import Retrieval
from assay.evals.checks.similarity import Similarity
from assay.evals.checks.text import Contains, Equals, KeyPoints, Regex

CHECKS: dict[str, type[Check]] = {
    "equals": Equals,
    "contains": Contains,
    "regex": Regex,
    "number": Number,
    "math": Math,
    "similarity": Similarity,
    "choice": Choice,
    "json": Json,
    "fields": Fields,
    "citations": Citations,
    "retrieval": Retrieval,
    "tools": Tools,
    "forbidden_tools": ForbiddenTools,
    "steps": Steps,
    "state": State,
    "key_points": KeyPoints,
    "refusal": Refusal,
    "python": Python,
}

AnyCheck = Annotated[
    SerializeAsAny[Check],
    BeforeValidator(by_type(CHECKS), json_schema_input_type=Union[*CHECKS.values()]),
]
