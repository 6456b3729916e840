"""The `python` check: a user's own function."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from math import isfinite
from typing import Any, Literal, get_args

from pydantic import Field, model_validator

from assay.core.answers import Answer
from assay.core.masking import excerpt
from assay.core.metrics import ANY_OTHER, MEAN, OWN_RATE, SLACK, Metric
from assay.core.score import Score, Status
from assay.evals.cases.case import Case, LoggedCase
from assay.evals.checks.base import Check
from assay.evals.scorer import Setup
from assay.evals.usercode.functions import FunctionError, FunctionReference, Functions
from assay.evals.usercode.worker import Reply

# What a case has and a logged request lacks.
_EXPECTATIONS = ("accepted", "expected", "key_points", "relevant", "expected_tools", "expected_state")
NOT_LOGGED = "the log has no "


class Python(Check):
    """`f(case, answer)` gives True, False, a number or a `Score`. Anything else, None too, is an error."""

    type: Literal["python"] = "python"
    function: FunctionReference = Field(description="The function, named as in checks.py:is_polite.")
    interpreter: str | None = Field(None, description="The Python that runs it, as in .venv/bin/python.")
    timeout: float = Field(30, gt=0, description="The most seconds that one answer may take.")
    min: float | None = Field(None, description="The least number that passes.")
    max: float | None = Field(None, description="The greatest number that passes.")
    lower_is_better: bool | None = Field(
        None, description="Whether a lower number is better. It is where there is only a `max`."
    )

    _functions: Functions
    # By the answer's identity. The answer is kept, so that no other can take its place in memory.
    _replies: dict[int, tuple[Answer, Reply | Exception]] = {}

    @model_validator(mode="before")
    @classmethod
    def _value_names_the_function(cls, data: Any) -> Any:
        if isinstance(data, dict) and "function" not in data:
            return {"function" if key in ("value", "python") else key: value for key, value in data.items()}
        return data

    def understands_json(self, case: Case) -> bool:
        return True

    def prepare(self, setup: Setup) -> None:
        self._functions = Functions("check", [self.function], setup.sources, self.interpreter)

    def metrics(self) -> Mapping[str, Metric]:
        # The function may give an answer no verdict, or leave out a figure.
        is_low = self.max is not None and self.min is None if self.lower_is_better is None else self.lower_is_better
        mean = Metric(unit="number", least=None, most=None, lower_is_better=is_low, covered_by=ANY_OTHER)
        return dict.fromkeys((OWN_RATE, ANY_OTHER), Metric(covered_by=ANY_OTHER)) | {MEAN: mean}

    def skipped(self, case: Case, reason: str) -> Score:
        return Score("skipped", reason)

    def reads_any_text(self) -> bool:
        return True

    def expect(self, answers: Sequence[tuple[Case, Answer]]) -> None:
        # A round trip to the worker for each answer would cost more than most functions do.
        replies = self._functions.call_in_order(self.function, [_arguments(*each) for each in answers], self.timeout)
        self._replies = {id(answer): (answer, reply) for (_, answer), reply in zip(answers, replies, strict=False)}

    def score(self, case: Case, answer: Answer) -> Score:
        _, reply = self._replies.pop(id(answer), (None, None))
        if reply is None:
            (reply,) = self._functions.call_in_order(self.function, [_arguments(case, answer)], self.timeout)
        if isinstance(reply, FunctionError):
            if "NotLogged" in reply.types:
                return Score.not_applicable(NOT_LOGGED + reply.text)
            return Score.error(f"it crashed: {reply}", {"traceback": reply.traceback})
        if isinstance(reply, Exception):
            raise reply
        returned = reply["value"]
        if isinstance(returned, bool):
            return Score.of(returned, f"the function returned {returned}")
        if isinstance(returned, int | float):
            return self._of_number(Score("not_applicable", f"the function returned {returned:g}", float(returned)))
        if reply["type"] == "Score" and returned.get("status") in get_args(Status):
            score = _storable(Score(**returned))
            has_number = isinstance(returned["value"], float) and score.status in ("pass", "fail")
            return self._of_number(score) if has_number else score
        return Score.error(f"the function returned {excerpt(repr(returned))}. Return True, False, a number or a Score.")

    def _of_number(self, score: Score) -> Score:
        """Hold the score's value to `min` and `max`, and count it in the mean."""
        value = score.value or 0
        if not isfinite(value):
            return Score.error(f"the function returned {value}, which is no number.")
        score.metrics = {**(score.metrics or {}), MEAN: value}
        if self.min is None and self.max is None:
            is_undecided = score.status == "not_applicable" and self.role != "measure"
            return (
                Score.error(f"{score.reason}. Give the check a min or a max, or `role: measure`.")
                if is_undecided
                else score
            )
        if self.min is not None and value < self.min - SLACK:
            return replace(score, status="fail", reason=f"{score.reason or value}, needs {self.min:g}")
        if self.max is not None and value > self.max + SLACK:
            return replace(score, status="fail", reason=f"{score.reason or value}, needs at most {self.max:g}")
        return score if score.status == "fail" else replace(score, status="pass")


def _arguments(case: Case, answer: Answer) -> list[Any]:
    about = vars(case) | {"expected": case.expected, "question": case.question, "input_text": case.input_text}
    about["attachments"] = [attachment.model_dump() for attachment in case.attachments]
    if isinstance(case, LoggedCase):
        about = {name: value for name, value in about.items() if name not in _EXPECTATIONS} | {
            "unlogged": _EXPECTATIONS
        }
    said = {field.name: getattr(answer, field.name) for field in fields(answer)}
    return [about, said | {"output": answer.text, "text": answer.text}]


def _storable(score: Score) -> Score:
    metrics = {name: None if value is None else float(value) for name, value in (score.metrics or {}).items()}
    if not all(0 <= (figure or 0) <= 1 for figure in metrics.values()):
        return Score.error("a Score's metrics must be from 0 to 1. Give a number on another scale as its value.")
    value = None if score.value is None else float(score.value)
    return Score(score.status, str(score.reason), value, score.details, metrics or None)
