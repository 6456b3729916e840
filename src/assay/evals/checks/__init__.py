"""Deterministic checks. A new check is one class and one line here."""

from collections.abc import Iterable
from typing import Annotated, Union

from pydantic import BeforeValidator, SerializeAsAny

from assay.core.errors import InputError
from assay.core.models import by_type
from assay.evals.cases.case import Case
from assay.evals.checks.agents import ForbiddenTools, State, Steps, Tools
from assay.evals.checks.base import Check
from assay.evals.checks.choice import Choice
from assay.evals.checks.citations import Citations
from assay.evals.checks.fields import Fields
from assay.evals.checks.json import Json
from assay.evals.checks.math import Math
from assay.evals.checks.number import Number
from assay.evals.checks.own import OWN_CHECKS, OwnChecks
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

OwnChecks.TYPES = CHECKS

AnyCheck = Annotated[
    SerializeAsAny[Check],
    BeforeValidator(by_type(CHECKS | {"case_checks": OwnChecks}), json_schema_input_type=Union[*CHECKS.values()]),
]


def checks_of(cases: Iterable[Case]) -> dict[str, Check]:
    """The scorers that run these cases' own checks."""
    roles: set[str] = set()
    for case in cases:
        try:
            roles.update(check.role for check in (OwnChecks.read(case) if case.checks else ()))
        except ValueError as error:
            raise InputError(str(error)) from None
    return {name: OwnChecks(type="case_checks", role=role) for role, name in OWN_CHECKS.items() if role in roles}
