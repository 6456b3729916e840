"""The `number` check."""

from decimal import Decimal
from typing import Any, Literal

from pydantic import Field

from assay.core.answers import Answer
from assay.core.files.numbers import Notation, last_number, notation_of, read_number, settle_notation
from assay.core.masking import excerpt
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checks.base import Comparison, either
from assay.evals.scorer import Setup


class Number(Comparison):
    """The last number in the answer equals the expected one. `25` is not `5`; `18,50` is not `1850`."""

    type: Literal["number"] = "number"
    tolerance: Decimal = Field(Decimal(0), ge=0, description="How far off it may be.")

    _notations: tuple[Notation, ...]

    def prepare(self, setup: Setup) -> None:
        texts = []
        for case in setup.cases:
            for value in self.accepted(case):
                if _number_in(value) is None:
                    raise ValueError(
                        f'case "{case.id}" expects "{excerpt(value)}", which holds no number. '
                        "Correct it, or use another type of check."
                    )
                texts += [value] if isinstance(value, str) else []
        settled = notation_of(setup.locale) if setup.locale else settle_notation(set(texts))
        self._notations = (settled,) if settled else ("point", "comma")

    def score(self, case: Case, answer: Answer) -> Score:
        given = last_number(answer.text)
        wanted = [_number_in(value) for value in self.accepted(case)]
        if given is None:
            return Score.of(False, f"expected {either(wanted)}, got no number")
        results = {self._is_close(given, wanted, notation) for notation in self._notations}
        if len(results) > 1:
            return Score.error(
                f"whether {given} equals {either(wanted)} depends on the decimal mark. Set `locale: en`, or yours."
            )
        return (
            Score.of(True, f"is {given}")
            if results.pop()
            else Score.of(False, f"expected {either(wanted)}, got {given}")
        )

    def _is_close(self, given: str, wanted: list[Any], notation: Notation) -> bool:
        try:
            number = read_number(given, notation)
        except ValueError:
            return False
        return any(abs(number - read_number(value, notation)) <= self.tolerance for value in wanted)


def _number_in(value: Any) -> Any:
    return last_number(value) if isinstance(value, str) else value
