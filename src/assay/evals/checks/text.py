"""Checks on the answer's text."""

import html
import json
import re
from collections.abc import Mapping
from itertools import product
from typing import Any, Literal
from unicodedata import normalize

from pydantic import Field

from assay.core.answers import Answer
from assay.core.errors import listed
from assay.core.files.cells import as_structure, as_text
from assay.core.masking import excerpt
from assay.core.metrics import RATE, SLACK, Metric
from assay.core.models import Share
from assay.core.score import Score
from assay.core.sentences import sentences
from assay.evals.cases.case import Case
from assay.evals.checks.base import REGEX_SECONDS, Check, Comparison, compiled, either, too_many_sentences
from assay.evals.checks.reading import (
    HEDGE,
    LONGEST_ANSWER,
    comparable,
    final_answer,
    rendered,
    standing,
    without_latex_text,
)
from assay.evals.checks.words import affirms, has_words, without_guesses
from assay.evals.scorer import Setup

_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})++|\\[nrt/]")
_FIRST_SENTENCE = re.compile(r".*?(?=[.!]\s|\n|,? because|\Z)")
_SHORT_PARAGRAPH = re.compile(r"[^\n]{0,60}[^\n:](?=\n\n)")
_ADDRESS = re.compile(r"://\S++")
_GROUP_MARK = re.compile(r"(?<=\d)[,.' ](?=\d{3}(?!\d))")


def spellings(text: str) -> set[str]:
    """The forms in which something forbidden could show: as written, and rendered with its escapes undone."""
    decoded = html.unescape(text) if "&" in text else text
    decoded = _ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), decoded) if "\\" in text else decoded
    return {text, rendered(decoded.encode(errors="replace").decode())}


def _bare(text: str) -> str:
    """Without a full stop at its end or quotes around it."""
    text = text.removesuffix(".") if not text.endswith("..") else text
    text = text[:-1] if text.endswith("!") and text[-2:-1].isalpha() and len(text) > 2 else text
    return text[1:-1].removesuffix(".") if len(text) > 2 and text[0] == text[-1] in "\"'" else text


def _never(text: str) -> bool:
    return False


class TextComparison(Comparison):
    REVISION = 3

    case_sensitive: bool = Field(False, description="Tell capital letters from small ones.")
    literal: bool = Field(False, description="Compare the very characters, and read nothing into the answer.")

    def literally(self, text: Any) -> str:
        return as_text(text) if self.case_sensitive else as_text(text).lower()

    def prepare(self, setup: Setup) -> None:
        if self.value and not all(value if self.literal else value.strip() for value in self.value):
            raise ValueError("its value is empty. Give it some text.")
        self.require_texts(setup)


class Equals(TextComparison):
    """The whole answer, or the one that is marked as final, is the expected text."""

    type: Literal["equals"] = "equals"

    def score(self, case: Case, answer: Answer) -> Score:
        accepted = self.accepted(case)
        if self.literal:
            is_equal = self.literally(answer.text) in map(self.literally, accepted)
        else:
            wanted = {comparable(as_text(value), self.case_sensitive) for value in accepted}
            is_equal = comparable(answer.text, self.case_sensitive) in wanted or self._reads_as(
                answer.text, wanted, accepted
            )
        if is_equal:
            return Score.of(True, f"is {excerpt(answer.text)}")
        return Score.of(False, f"expected {either(accepted)}, got {excerpt(answer.text) or 'nothing'}")

    def _reads_as(self, text: str, wanted: set[str], accepted: list[Any]) -> bool:
        # A list in `expected` stands for several accepted answers, but may also be the one answer.
        items = as_structure(text) if len(text) < LONGEST_ANSWER else None
        if isinstance(items, list) and list(map(as_text, items)) == list(map(as_text, accepted)):
            return True
        wanted, shown = {_bare(value) for value in wanted} - {""}, standing(text)

        def is_wanted(said: str) -> bool:
            return _bare(comparable(said, self.case_sensitive)) in wanted

        if is_wanted(shown):
            return True
        final = final_answer(shown, bool, bool)
        said = without_latex_text(final.text[:LONGEST_ANSWER])
        first = next(_FIRST_SENTENCE.finditer(said))
        return final.is_marked and (is_wanted(said) or (is_wanted(first[0]) and not HEDGE.match(said, first.end())))


class Contains(TextComparison):
    """The expected text occurs as whole words: `no` is not in `know`, nor `5` in `2.5`. Negated: anywhere at all."""

    type: Literal["contains"] = "contains"

    def score(self, case: Case, answer: Answer) -> Score:
        accepted = self.accepted(case)
        for value in accepted:
            wanted = comparable(as_text(value), self.case_sensitive)
            wanted = _bare(wanted) if wanted[:1] == '"' else wanted
            if self.literal:
                is_found = self.literally(value) in self.literally(answer.text)
            else:
                is_found = bool(wanted) and (
                    self._shows(answer.text, wanted) if self.negate else self._states(answer.text, wanted, case)
                )
            if is_found:
                return Score.of(True, f"contains {excerpt(as_text(value))}")
        return Score.of(False, f"does not contain {either(accepted)}")

    def _shows(self, text: str, wanted: str) -> bool:
        texts = [comparable(spelling, self.case_sensitive) for spelling in spellings(text)]
        # File names and addresses join words with other signs.
        texts += [re.sub(r"[-_+]|%20", " ", each) for each in texts] if " " in wanted else []
        texts += [_GROUP_MARK.sub("", each) for each in texts] if re.search(r"\d{4}", wanted) else []
        return any(wanted in each for each in texts)

    def _states(self, text: str, wanted: str, case: Case) -> bool:
        # Markdown in the value itself, as in `__init__`, is meant as it stands.
        if wanted != rendered(wanted):
            return affirms(comparable(text, self.case_sensitive), wanted)
        text = standing(text)
        # A fixed `value`, such as a disclaimer, may stand anywhere. What the case expects must be the final answer.
        if not (self.value or "answer" in wanted.lower() or "\\boxed" in wanted):
            final = final_answer(text, lambda said: comparable(said, self.case_sensitive).startswith(wanted), _never)
            text = without_latex_text(final.text) if final.is_boxed else final.text
            text = short[0] if final.is_marked and (short := _SHORT_PARAGRAPH.match(text)) else text
            text = _ADDRESS.sub(" ", text) if "://" in text and not re.search(r"[/.]\w", wanted) else text
        text = comparable(text, self.case_sensitive)
        if not self.value and wanted in text:
            text = without_guesses(text, [comparable(as_text(value), self.case_sensitive) for value in case.accepted])
        return affirms(text, wanted, as_answer=not self.value, as_known=case.kind != "refusal")


class Regex(Comparison):
    """The pattern matches somewhere in the answer."""

    REVISION = 1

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
        written = normalize("NFC", answer.text)
        for pattern, text in product(self.accepted(case), sorted(spellings(written)) if self.negate else [written]):
            if found := compiled(as_text(pattern)).search(text, timeout=REGEX_SECONDS):
                return Score.of(True, f"matches at {excerpt(found[0])}")
        return Score.of(False, f"does not match {either(self.accepted(case))}")


class KeyPoints(Check):
    """For key points written as keywords: one sentence holds all of a point's words. Meaning needs the judge."""

    REVISION = 1

    type: Literal["key_points"] = "key_points"
    min_share: Share = Field(1, gt=0, description="The share of the points that must be covered.")

    def applies(self, case: Case) -> bool:
        return bool(case.key_points) and case.kind != "refusal"

    def is_about_last_reply(self, case: Case) -> bool:
        return True

    def metrics(self) -> Mapping[str, Metric]:
        return {"covered": RATE}

    def score(self, case: Case, answer: Answer) -> Score:
        if error := too_many_sentences(answer.text):
            return error
        said = {comparable(sentence): sentence for sentence in sentences(standing(answer.text))}
        details, lacking = [], []
        for point in case.key_points:
            words = [bare for word in comparable(rendered(point)).split() if (bare := word.strip(".,;:!?-•*"))]
            found = next((said[text] for text in said if words and all(has_words(text, w) for w in words)), None)
            reason = excerpt(found, 200) if found else "no sentence has all of its words"
            details.append({"point": point, "verdict": bool(found), "reason": reason})
            lacking += [] if found else [f'"{excerpt(point)}"']
        share = 1 - len(lacking) / len(details)
        reason = f"lacks {listed(lacking, 3)}" if lacking else "covers every key point"
        return Score.of(
            share >= self.min_share - SLACK, reason, value=share, details=details, metrics={"covered": share}
        )
