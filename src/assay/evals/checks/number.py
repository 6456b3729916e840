"""The `number` check."""

import re
from decimal import Decimal
from typing import Any, Literal

from pydantic import Field

from assay.core.answers import Answer
from assay.core.files.numbers import Notation, find_numbers, notation_of, read_number, settle_notation
from assay.core.masking import excerpt
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checks.base import Comparison, either
from assay.evals.checks.quantities import Quantity, expected_quantity, given_quantity
from assay.evals.checks.reading import LONGEST_ANSWER
from assay.evals.scorer import Setup


class Number(Comparison):
    """The final answer, or else the last number, is the expected one. `25` is not `5`; `18,50` is not `1850`."""

    REVISION = 3

    type: Literal["number"] = "number"
    tolerance: Decimal = Field(Decimal(0), ge=0, description="How far off it may be.")

    _notations: tuple[Notation, ...]
    _expected: dict[str, Quantity]

    def prepare(self, setup: Setup) -> None:
        self.require_texts(setup)
        self._expected = expected = {}
        for case in setup.cases:
            for value in self.accepted(case):
                if isinstance(value, str) and value not in expected:
                    if not (quantity := expected_quantity(value)):
                        is_text = not re.search(r"\d", value)
                        fault = "holds no number" if is_text else "is not one number"
                        other = "`equals` reads text" if is_text else "`math` reads expressions and lists"
                        raise ValueError(
                            f'case "{case.id}" expects "{excerpt(value)}", which {fault}. '
                            f"Correct it, or use another type of check: {other}."
                        )
                    expected[value] = quantity
        settled = notation_of(setup.locale) if setup.locale else settle_notation(expected)
        self._notations = (settled,) if settled else ("point", "comma")

    def score(self, case: Case, answer: Answer) -> Score:
        given, known = given_quantity(answer.text), self._expected
        wanted = [(known[value].token if isinstance(value, str) else value) for value in self.accepted(case)]
        # What is forbidden has been said even as the end of a range or a sum.
        if given is None and self.negate and (said := find_numbers(answer.text[-LONGEST_ANSWER:])):
            given = Quantity(said[-1], frozenset())
        if given is None:
            return Score.of(False, f"expected {either(wanted)}, got no single number")
        alike = [
            number
            for number, value in zip(wanted, self.accepted(case), strict=True)
            if not self._has_other_unit(given, value, case)
        ]
        results = {self._is_close(given.token, alike, notation) for notation in self._notations}
        if len(results) > 1:
            return Score.error(
                f"whether {given.token} equals {either(wanted)} depends on the decimal mark. "
                "Set `locale: en`, or yours."
            )
        if results.pop():
            return Score.of(True, f"is {given.token}")
        return Score.of(False, f"expected {either(wanted)}, got {given.token}" + " in another unit" * (not alike))

    def _has_other_unit(self, given: Quantity, value: Any, case: Case) -> bool:
        """Where the expected value has no unit, the question may name one."""
        if isinstance(value, str) and self._expected[value].units:
            return given.has_other_unit(self._expected[value])
        return bool(given.units) and not (self.value or self.negate) and given.misses_unit_of(case.question)

    def _is_close(self, given: str, wanted: list[Any], notation: Notation) -> bool:
        try:
            number = read_number(given, notation)
        except ValueError:
            return False
        return any(abs(number - read_number(value, notation)) <= self.tolerance for value in wanted)
