"""The `choice` check."""

import re
from typing import Literal

from pydantic import Field

from assay.core.answers import Answer
from assay.core.files.cells import as_text
from assay.core.masking import excerpt
from assay.core.models import Texts
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checks.base import Comparison, either
from assay.evals.checks.text import comparable, has_words
from assay.evals.scorer import Setup

MOST_DERIVED_OPTIONS = 200

# A letter counts where it is set off as an option, so that "A good answer is…" doesn't choose A.
_LETTER = r"[\s*_`\"'(\[]*+([A-Z])(?:[*_`\"')\]]|[.:,;!]?[ \t]*+(?:$|\n)|[.:,;]\s)"
_STATED = re.compile(
    rf"(?i:answer|choice|option|antwort|svar(?:et)?)[\s*]*+(?i:is|ist|er|:|=)[:\s*]*+(?i:option )?{_LETTER}"
)
_LEADING = re.compile(_LETTER)
_ALONE = re.compile(r"\W*+([A-Za-z])\W*+")
_ANY_LETTER = re.compile(r"(?<![\w'’-])(?:([B-HJ-Z])|([AI])(?! (?!or\b|and\b|is\b)[a-z]))(?![\w'’-])")


class Choice(Comparison):
    """The answer picks the expected option, a letter or a label, and no other: naming several fails."""

    type: Literal["choice"] = "choice"
    options: Texts | None = Field(None, description="Defaults to letters, or to the expected values of the set.")

    _labels: list[str] | None

    def prepare(self, setup: Setup) -> None:
        expected = {comparable(as_text(value)): case for case in setup.cases for value in self.accepted(case)}
        options = [comparable(option) for option in self.options or expected]
        for value, case in expected.items():
            if value not in options:
                raise ValueError(f'case "{case.id}" expects "{value}", which is not among the options. Add it to them.')
        is_letters = all(len(option) == 1 and option.isascii() and option.isalpha() for option in options)
        if not self.options and not is_letters and not 1 < len(options) <= MOST_DERIVED_OPTIONS:
            raise ValueError("the set doesn't show what there is to choose from. List it, as in options: [yes, no].")
        self._labels = None if is_letters else sorted(options, key=len, reverse=True)

    def score(self, case: Case, answer: Answer) -> Score:
        chosen = _letters(answer.text) if self._labels is None else _labels(answer.text, self._labels)
        wanted = self.accepted(case)
        if len(chosen) == 1 and comparable(chosen[0]) in [comparable(as_text(value)) for value in wanted]:
            return Score.of(True, f"chose {chosen[0]}")
        got = " and ".join(chosen) or f"no option in: {excerpt(answer.text, 60)}"
        return Score.of(False, f"expected {either(wanted)}, got {got}")


def _letters(text: str) -> list[str]:
    if alone := _ALONE.fullmatch(text):
        return [alone[1].upper()]
    if stated := list(_STATED.finditer(text)):
        rest_of_sentence = re.split(r"[.\n]", text[stated[-1].start(1) :], maxsplit=1)[0]
        return sorted({stated[-1][1], *_mentioned(rest_of_sentence)})
    leading = _LEADING.match(text)
    return sorted({*([leading[1]] if leading else []), *_mentioned(text)})


def _mentioned(text: str) -> list[str]:
    return [match[1] or match[2] for match in _ANY_LETTER.finditer(text)]


def _labels(text: str, longest_first: list[str]) -> list[str]:
    text, found = comparable(text), []
    for label in longest_first:
        if has_words(text, label):
            found.append(label)
            # So that "not spam" isn't also "spam".
            text = text.replace(label, " ")
    return found
