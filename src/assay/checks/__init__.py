"""Deterministic checks. A new check is one class and one line here."""

from typing import Annotated, Union

from pydantic import BeforeValidator, SerializeAsAny

from assay.checks.base import Check
from assay.checks.choice import Choice
from assay.checks.citations import Citations
from assay.checks.fields import Fields
from assay.checks.json import Json
from assay.checks.key_points import KeyPoints
from assay.checks.number import Number
from assay.checks.python import Python
from assay.checks.refusal import Refusal
from assay.checks.retrieval import Retrieval
from assay.checks.state import State
from assay.checks.text import Contains, Equals, Regex
from assay.checks.tools import ForbiddenTools, Steps, Tools
from assay.config.base import by_type

CHECKS: dict[str, type[Check]] = {
    "equals": Equals,
    "contains": Contains,
    "regex": Regex,
    "number": Number,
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
