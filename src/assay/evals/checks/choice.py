"""The `choice` check."""

import re
from string import ascii_uppercase
from typing import Any, Literal

from pydantic import Field

from assay.core.answers import Answer
from assay.core.files.cells import as_structure, as_text
from assay.core.files.row import column_key
from assay.core.masking import excerpt
from assay.core.models import Texts
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checks.base import Comparison, either
from assay.evals.checks.picks import listed_options, named_beside, picked_labels, picked_letters
from assay.evals.checks.reading import comparable
from assay.evals.scorer import Setup

MOST_DERIVED_OPTIONS = 200

_LETTER = re.compile(r"[(\[]?([a-z])[)\].:]?")


class Choice(Comparison):
    """The answer picks the expected option, a letter or a label, and no other: naming several fails."""

    REVISION = 3

    type: Literal["choice"] = "choice"
    options: Texts | None = Field(
        None, description="All that can be picked. The default is letters, or the set's expected values."
    )
    first_index: Literal[0, 1] | None = Field(
        None, description="0 or 1, where `expected` is a position in a case's `choices`."
    )

    # None where the options are letters.
    _labels: list[str] | None
    # Where cases have `choices`, what `expected` is: one of their texts, or a position counted from this number.
    _names_choice: Literal["text"] | int | None = None

    def prepare(self, setup: Setup) -> None:
        self.require_texts(setup)
        cases = list(filter(self.applies, setup.cases))
        expected = {_option(value): case for case in cases for value in self.accepted(case)}
        options = [_option(option) for option in self.options or expected]
        for value, case in expected.items():
            if value not in options:
                raise ValueError(f'case "{case.id}" expects "{value}", which is not among the options. Add it to them.')
        is_letters = all(map(_LETTER.fullmatch, options))
        if not (self.options or is_letters) and all(map(_choices, cases)):
            self._names_choice, is_letters = self._how_choices_are_named(cases), True
        if not self.options and not is_letters and not 1 < len(options) <= MOST_DERIVED_OPTIONS:
            raise ValueError("the set doesn't show what there is to choose from. List it, as in options: [yes, no].")
        self._labels = None if is_letters else _longest_first(options)

    def _how_choices_are_named(self, cases: list[Case]) -> Literal["text"] | int:
        pairs = [(_option(value), case) for case in cases for value in self.accepted(case)]
        if self.first_index is None and all(value in _choices(case) for value, case in pairs):
            return "text"
        firsts = [0, 1] if self.first_index is None else [self.first_index]
        for value, case in pairs:
            firsts = [first for first in firsts if value.isdecimal() and 0 <= int(value) - first < len(_choices(case))]
            if not firsts:
                raise ValueError(f'case "{case.id}" expects "{value}", which is none of its choices. Correct it.')
        if len(firsts) > 1:
            raise ValueError(
                "the set doesn't show whether its choices count from 0 or from 1. Add `first_index: 0`, or 1."
            )
        return firsts[0]

    def score(self, case: Case, answer: Answer) -> Score:
        wanted, choices = [_option(value) for value in self.accepted(case)], _choices(case)
        if isinstance(named := self._names_choice, int):
            wanted = [ascii_uppercase[int(value) - named] for value in wanted]
        elif named:
            wanted = [ascii_uppercase[choices.index(value)] for value in wanted]
        if self._labels is not None:
            chosen = picked_labels(answer.text, self._labels)
        else:
            wanted, chosen = [value.upper() for value in wanted], picked_letters(answer.text)
            by_text = picked_labels(answer.text, _longest_first(choices)) if choices and not chosen else []
            chosen += [ascii_uppercase[index] for index, choice in enumerate(choices) if choice in by_text]
            if len(chosen) == 1 and len(answer.text) > 1:
                options = dict(zip(ascii_uppercase, choices, strict=False)) or listed_options(case.question)
                chosen = list(dict.fromkeys([*chosen, *named_beside(answer.text, chosen[0], options)]))
        if len(chosen) == 1 and chosen[0] in wanted:
            return Score.of(True, f"chose {chosen[0]}")
        got = " and ".join(chosen) or f"no option in: {excerpt(answer.text, 60)}"
        return Score.of(False, f"expected {either(wanted)}, got {got}")


def _option(value: Any) -> str:
    """`(A)` is the option `a`."""
    text = comparable(as_text(value))
    return letter[1] if (letter := _LETTER.fullmatch(text)) else text


def _choices(case: Case) -> list[str]:
    """The texts of the case's options, which go by the letters from A on."""
    given = next((as_structure(value) for name, value in case.variables.items() if column_key(name) == "choices"), None)
    is_list = isinstance(given, list) and len(given) <= len(ascii_uppercase)
    return [comparable(as_text(choice)) for choice in given or ()] if is_list else []


def _longest_first(labels: list[str]) -> list[str]:
    return sorted(labels, key=len, reverse=True)
