import asyncio
import inspect
from math import isfinite
from typing import Any, Literal, get_args

import numpy as np
import orjson
from pydantic import Field, model_validator

from assay.answers import Answer
from assay.cases.case import Case
from assay.checks.base import Check
from assay.masking import excerpt
from assay.scoring import Score, Setup, Status
from assay.usercode import Function, FunctionReference, find_function, require_parameters, threads


class Python(Check):
    """`f(case, answer)` gives True, False or a `Score`. Anything else, None too, is an error and never a pass."""

    type: Literal["python"] = "python"
    function: FunctionReference = Field(description="As in checks.py:is_polite.")
    timeout: float = Field(30, gt=0, description="Seconds for one answer.")

    _function: Function

    @model_validator(mode="before")
    @classmethod
    def _value_names_the_function(cls, data: Any) -> Any:
        if isinstance(data, dict) and "function" not in data:
            return {"function" if key in ("value", "python") else key: value for key, value in data.items()}
        return data

    def prepare(self, setup: Setup) -> None:
        self._function = find_function(self.function, setup.sources)
        require_parameters(self._function, "case", "answer")

    def metric_names(self) -> None:
        return None

    def score(self, case: Case, answer: Answer) -> Score:
        returned = threads.submit(self._call, case, answer).result(self.timeout)
        if isinstance(returned, bool | np.bool_):
            return Score.of(bool(returned), f"the function returned {returned}")
        if isinstance(returned, Score) and returned.status in get_args(Status):
            return _storable(returned)
        return Score.error(f"the function returned {excerpt(repr(returned))}. Return True, False or a Score.")

    def _call(self, case: Case, answer: Answer) -> Any:
        returned = self._function(case, answer)
        return asyncio.run(returned) if inspect.iscoroutine(returned) else returned


def _storable(score: Score) -> Score:
    metrics = {str(name): float(value) for name, value in (score.metrics or {}).items() if value is not None}
    value = None if score.value is None else float(score.value)
    if not all(0 <= figure <= 1 for figure in metrics.values()) or not isfinite(value or 0):
        return Score.error("a Score's metrics must be from 0 to 1, and its value a finite number.")
    details = orjson.loads(orjson.dumps(score.details, default=str, option=orjson.OPT_NON_STR_KEYS))
    return Score(score.status, str(score.reason), value, details, metrics or None)
