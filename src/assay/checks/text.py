"""Checks on the answer's text."""

from typing import Literal
from unicodedata import category, normalize

from assay.answers import Answer
from assay.cases.case import Case
from assay.checks.base import Comparison, either
from assay.checks.patterns import REGEX_SECONDS, compiled
from assay.files.cells import as_text
from assay.masking import excerpt
from assay.score import Score
from assay.scoring import Setup

# Scripts from Thai to Tibetan, and those of East Asia, put no spaces between words.
_UNSPACED = (range(0x0E00, 0x10A0), range(0x1780, 0x1800), range(0x2E80, 0xD7B0), range(0x20000, 0x32000))
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


def comparable(text: str, case_sensitive: bool = False) -> str:
    """Without the differences that a reader can't see: Unicode forms, runs of space, and the style of quotes."""
    if not text.isascii():
        text = normalize("NFC", text).translate(_PLAIN_QUOTES)
    return " ".join((text if case_sensitive else text.casefold()).split())


class TextComparison(Comparison):
    case_sensitive: bool = False

    def prepare(self, setup: Setup) -> None:
        if self.value and not all(value.strip() for value in self.value):
            raise ValueError("its value is empty. Give it some text.")


class Equals(TextComparison):
    """The whole answer is the expected text."""

    type: Literal["equals"] = "equals"

    def score(self, case: Case, answer: Answer) -> Score:
        accepted, given = self.accepted(case), comparable(answer.text, self.case_sensitive)
        if any(comparable(as_text(value), self.case_sensitive) == given for value in accepted):
            return Score.of(True, f"is {excerpt(answer.text)}")
        return Score.of(False, f"expected {either(accepted)}, got {excerpt(answer.text) or 'nothing'}")


class Contains(TextComparison):
    """The expected text occurs as whole words: `no` is not in `know`, nor `5` in `2.5`. Negated: anywhere at all."""

    type: Literal["contains"] = "contains"

    def score(self, case: Case, answer: Answer) -> Score:
        accepted, text = self.accepted(case), comparable(answer.text, self.case_sensitive)
        for value in accepted:
            wanted = comparable(as_text(value), self.case_sensitive)
            if wanted and (wanted in text if self.negate else has_words(text, wanted)):
                return Score.of(True, f"contains {excerpt(as_text(value))}")
        return Score.of(False, f"does not contain {either(accepted)}")


def has_words(text: str, words: str) -> bool:
    start = text.find(words)
    while start >= 0:
        end = start + len(words)
        before, after = text[max(start - 2, 0) : start], text[end : end + 2]
        is_negative = words[0].isdigit() and before[-1:] in ("-", "−") and not before[:-1].isalnum()
        if not (is_negative or _runs_on(words[0], before[::-1]) or _runs_on(words[-1], after)):
            return True
        start = text.find(words, start + 1)
    return False


def _runs_on(edge: str, beyond: str) -> bool:
    """Whether the word or number that ends in `edge` goes on in the next two characters."""
    if edge.isdigit() and beyond[:1] in (".", ",") and beyond[1:].isdigit():
        return True
    return bool(beyond) and _is_in_word(edge) and _is_in_word(beyond[0])


def _is_in_word(character: str) -> bool:
    if character.isascii():
        return character.isalnum()
    return category(character)[0] in "LNM" and not any(ord(character) in script for script in _UNSPACED)


class Regex(Comparison):
    """The pattern matches somewhere in the answer."""

    type: Literal["regex"] = "regex"

    def prepare(self, setup: Setup) -> None:
        for pattern in self.value or ():
            compiled(pattern)
        for case in () if self.value else setup.cases:
            try:
                for pattern in case.accepted:
                    compiled(as_text(pattern))
            except ValueError as error:
                raise ValueError(f'case "{case.id}": {error}') from None

    def score(self, case: Case, answer: Answer) -> Score:
        text = normalize("NFC", answer.text)
        for pattern in self.accepted(case):
            if found := compiled(as_text(pattern)).search(text, timeout=REGEX_SECONDS):
                return Score.of(True, f"matches at {excerpt(found[0])}")
        return Score.of(False, f"does not match {either(self.accepted(case))}")
