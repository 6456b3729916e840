"""Checks on the answer's text."""

from collections.abc import Mapping
from typing import Literal
from unicodedata import category, normalize

from pydantic import Field

from assay.core.answers import Answer
from assay.core.errors import listed
from assay.core.files.cells import as_text
from assay.core.masking import excerpt
from assay.core.metrics import RATE, SLACK, Metric
from assay.core.models import Share
from assay.core.score import Score
from assay.core.sentences import sentences
from assay.evals.cases.case import Case
from assay.evals.checks.base import REGEX_SECONDS, Check, Comparison, compiled, either
from assay.evals.scorer import Setup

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


class KeyPoints(Check):
    """For key points written as keywords: one sentence holds all of a point's words. Meaning needs the judge."""

    type: Literal["key_points"] = "key_points"
    min_share: Share = Field(1, gt=0, description="The share of the points that must be covered.")

    def applies(self, case: Case) -> bool:
        return bool(case.key_points) and case.kind != "refusal"

    def is_about_last_reply(self, case: Case) -> bool:
        return True

    def metrics(self) -> Mapping[str, Metric]:
        return {"covered": RATE}

    def score(self, case: Case, answer: Answer) -> Score:
        said = {comparable(sentence): sentence for sentence in sentences(answer.text)}
        details, lacking = [], []
        for point in case.key_points:
            words = [bare for word in comparable(point).split() if (bare := word.strip(".,;:!?-•*"))]
            found = next((said[text] for text in said if words and all(has_words(text, w) for w in words)), None)
            reason = excerpt(found, 200) if found else "no sentence has all of its words"
            details.append({"point": point, "verdict": bool(found), "reason": reason})
            lacking += [] if found else [f'"{excerpt(point)}"']
        share = 1 - len(lacking) / len(details)
        reason = f"lacks {listed(lacking, 3)}" if lacking else "covers every key point"
        return Score.of(
            share >= self.min_share - SLACK, reason, value=share, details=details, metrics={"covered": share}
        )
