"""What checks share: `extract`, `negate`, and `value` in place of the case's `expected`."""

from dataclasses import replace
from typing import Any

from pydantic import Field, field_validator

from assay.answers import Answer, message_text
from assay.cases.case import Case
from assay.checks.patterns import Pattern, last_capture
from assay.config.base import Texts
from assay.files.cells import as_text
from assay.masking import excerpt
from assay.scoring import Score, Scorer


class Check(Scorer):
    extract: Pattern | None = Field(None, description="A regex. Its last match (first group) is what gets checked.")
    negate: bool = False

    def score(self, case: Case, answer: Answer) -> Score:
        """Give a reason for a pass too: under `negate` it is the reason for failing."""
        raise NotImplementedError

    def run(self, case: Case, answer: Answer) -> Score:
        # What must not be said must not be said in any turn of a conversation.
        for message in answer.messages if answer.messages and self.negate and not self.extract else ():
            if message["role"] == "assistant" and (said := message_text(message)):
                earlier = self._run(case, replace(answer, output=said))
                if earlier.status in ("fail", "error"):
                    return earlier
        return self._run(case, answer)

    def _run(self, case: Case, answer: Answer) -> Score:
        if self.extract:
            extracted = last_capture(self.extract, answer.text)
            if extracted is None:
                return Score.of(False, f"nothing matches {self.extract}")
            answer = replace(answer, output=extracted)
        score = self.score(case, answer)
        if self.negate and score.status in ("pass", "fail"):
            return Score.of(score.status == "fail", score.reason, details=score.details, metrics=score.metrics)
        return score


class Comparison(Check):
    """Passes when the answer matches any one of the accepted values."""

    value: Texts | None = Field(None, min_length=1, description="Defaults to the case's `expected`.")

    @field_validator("value", mode="before")
    @classmethod
    def _is_not_left_empty(cls, value: Any) -> Any:
        # YAML reads `value: #secret` as nothing, and the check would then look for `expected`.
        if value is None:
            raise ValueError("it is empty. Put quotes around text that starts with #, or remove it to use `expected`.")
        return value

    def accepted(self, case: Case) -> list[Any]:
        return self.value or case.accepted

    def applies(self, case: Case) -> bool:
        return bool(self.accepted(case))


def either(values: list[Any]) -> str:
    return excerpt(" or ".join(map(as_text, values)))
