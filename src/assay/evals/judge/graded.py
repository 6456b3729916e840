"""The criteria `correct` and `scale`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from assay.core.answers import Answer
from assay.core.metrics import MEAN, Metric
from assay.core.models import problem_at
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.judge.criterion import VERDICT, Criterion, Question, Written, object_of

MOST_GRADES = 11


class Correct(Criterion):
    """The answer says what the case expects, in any wording."""

    type: Literal["correct"] = "correct"

    def applies(self, case: Case) -> bool:
        return bool(case.accepted) and case.kind != "refusal"

    def ask(self, case: Case, answer: Answer) -> Question:
        return Question(
            "Does the answer say what the reference says, in any wording? Of several references, one is enough. "
            "Further detail is fine. Say false if it contradicts the reference, leaves out its point, "
            "or offers several answers without choosing.",
            VERDICT,
        )

    def for_people(self, case: Case) -> str:
        return "Does the answer say what the known good answer says, in any wording?"


class Scale(Written):
    """A grade on a rubric, where higher is better."""

    type: Literal["scale"] = "scale"
    levels: dict[int, str] = Field(
        {1: "worst", 5: "best"}, description="What grades mean. The lowest and the highest set the range."
    )
    min: int | None = Field(None, description="The least grade that passes. Only a measure can do without.")

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        if len(self.levels) < 2 or len(self.grades) > MOST_GRADES:
            example = "{1: useless, 3: partly, 5: fully}"
            raise problem_at("levels", f"give a range of 2 to {MOST_GRADES} whole grades, as in {example}.")
        if self.min is None and self.role != "measure":
            raise problem_at("min", f"say which grade passes, as in min: {self.grades[-1]}, or add `role: measure`.")
        if self.min is not None and self.min not in self.grades[1:]:
            raise problem_at("min", f"only a grade from {self.grades[1]} to {self.grades[-1]} can both pass and fail.")
        return self

    @cached_property
    def grades(self) -> range:
        return range(min(self.levels), max(self.levels) + 1)

    @property
    def _rubric(self) -> str:
        named = "; ".join(f"{grade} = {self.levels[grade]}" for grade in sorted(self.levels))
        return f"Give a whole grade from {self.grades[0]} to {self.grades[-1]} ({named})."

    def metrics(self) -> Mapping[str, Metric]:
        return {MEAN: Metric(unit="number", least=self.grades[0], most=self.grades[-1])}

    def skipped(self, case: Case, reason: str) -> Score:
        return Score("skipped", reason, metrics={MEAN: self.grades[0]})

    def passes(self, grade: float) -> bool:
        """Without `min`, whether it is in the upper half, which only serves to pick varied answers to label."""
        return grade >= self.min if self.min is not None else 2 * grade > self.grades[0] + self.grades[-1]

    def ask(self, case: Case, answer: Answer) -> Question:
        form = object_of({"reason": {"type": "string"}, "grade": {"type": "integer", "enum": list(self.grades)}})
        return Question(f"{self.for_people(case)} It takes the place of true or false.", form)

    def read(self, reply: Any, case: Case, answer: Answer) -> Score:
        grade = float(reply["grade"])
        reason, metrics = f"{grade:g} of {self.grades[-1]}: {reply['reason']}", {MEAN: grade}
        if self.min is None:
            return Score("not_applicable", reason, grade, metrics=metrics)
        return Score.of(self.passes(grade), reason, value=grade, metrics=metrics)

    def for_people(self, case: Case) -> str:
        return f"{super().for_people(case)} {self._rubric}"

    def meaning(self) -> str:
        return f"{super().meaning()} {self._rubric}"
