"""The `math` check."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from pydantic import Field

from assay.core.answers import Answer
from assay.core.files.cells import as_text
from assay.core.masking import excerpt
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checks.base import Comparison, either
from assay.evals.checks.reading import LONGEST_ANSWER, comparable, final_answer, lazily_compiled
from assay.evals.scorer import Setup
from assay.evals.sources import Sources
from assay.evals.usercode.functions import Functions

MOST_BRACKETS = 100

_SAME = "assay.core.algebra:same"
_WHOLE_NUMBER = lazily_compiled(r"0|-?[1-9]\d*")
_DELIMITED = lazily_compiled(r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$([^$\n]+)\$", re.DOTALL)
_LATEX_WORDS = lazily_compiled(r"\\(?:text\w*|mathrm|begin|end|operatorname)\s*\{[^{}]*\}|\\[A-Za-z]+")
_PROSE = lazily_compiled(
    r"\b(?!(?:and|or|pi|sqrt|sin|cos|tan|log|ln|exp|mod)\b)(?:[A-Za-z]{4,}|is|so|the|The|It|We|we|are|get|not)\b"
)
_EXPLANATION = lazily_compiled(r"\.\s|\n\s*\n|,? (?:because|since|which|as|where|for)\b")
_DENIED = lazily_compiled(r"(?:\bnot|n't)(?: be)? *$")


class Math(Comparison):
    """The final answer is mathematically the expected one: a number, an expression, a set, an interval or a matrix."""

    REVISION = 1

    type: Literal["math"] = "math"
    timeout: float = Field(5, gt=0, description="The most seconds that one answer may take.")

    _functions: Functions

    def prepare(self, setup: Setup) -> None:
        if not find_spec("math_verify"):
            raise ValueError('it needs Math-Verify. Install assay with its extra, as in `pip install ".[math]"`.')
        self.require_texts(setup)
        # Sources of its own, since our code is no part of the user's project.
        self._functions = Functions(
            "check", [_SAME], Sources(Path(__file__).parents[3], resources=setup.sources.resources)
        )

    def score(self, case: Case, answer: Answer) -> Score:
        accepted = self.accepted(case)
        # A cell such as [-2, 7] has been read as a list, but here it is an interval.
        if len(accepted) > 1 and not any(isinstance(value, str) for value in accepted):
            accepted = [as_text(accepted)]
        wanted = [_stated(text, is_expected=True) or text for text in map(as_text, accepted)]
        if not (given := _stated(answer.text)):
            return Score.of(False, f"expected {either(wanted)}, got no final answer")
        if given not in wanted and sum(map(given.count, "([{")) > MOST_BRACKETS:
            return Score.error(f"the final answer has over {MOST_BRACKETS} brackets, which is too many to compare.")
        if given in wanted or all(map(_WHOLE_NUMBER.fullmatch, [given, *wanted])):
            is_same = given in wanted
        else:
            arguments = [{"expected": wanted, "variables": {}}, {"text": given}]
            (reply,) = self._functions.call_in_order(_SAME, [arguments], self.timeout)
            if isinstance(reply, Exception):
                cause = "took too long" if isinstance(reply, TimeoutError) else f"failed ({reply})"
                return Score.error(f"comparing {excerpt(given)} with {either(wanted)} {cause}.")
            is_same = reply["value"]
        return Score.of(
            is_same, f"is {excerpt(given)}" if is_same else f"expected {either(wanted)}, got {excerpt(given)}"
        )


def _stated(text: str, *, is_expected: bool = False) -> str | None:
    """The marked answer, or a text that is all mathematics, or else the formula or number that the prose ends in."""
    # Markdown's stars and underscores are mathematics here, but for bold around words or a whole formula.
    text = re.sub(r"(?<![\w)}])\*\*(?=\S)|(?<=\S)\*\*(?![\w(])", "", text) if "**" in text else text
    final = final_answer(text, _starts_with_mathematics, re.compile(r"\d|\\\w").search)
    said = final.text
    if final.is_marked and not final.is_boxed and _starts_with_mathematics(said[:LONGEST_ANSWER]):
        display = _DELIMITED.match(said) if said.startswith(("$$", "\\[")) else None
        said = display[0] if display else _EXPLANATION.split(said[:LONGEST_ANSWER], maxsplit=1)[0]
        said = said if "\\begin" in said or said.startswith(("$$", "\\[")) else said.partition("\n")[0]
    elif not (final.is_boxed or is_expected) and (len(said) > LONGEST_ANSWER or _is_prose(said)):
        said = _last_formula(said[-LONGEST_ANSWER:])
    return comparable(said, case_sensitive=True).removesuffix(".").strip("$ ") if len(said) <= LONGEST_ANSWER else None


def _is_prose(text: str) -> bool:
    return bool(_PROSE.search(_LATEX_WORDS.sub("", _DELIMITED.sub("", text))))


def _starts_with_mathematics(text: str) -> bool:
    return bool(text) and not _PROSE.match(text) and not re.match(r"I |[A-Za-z]{2,} [A-Za-z]{2}", text)


def _last_formula(text: str) -> str:
    """All that follows the last word, so that `2 or 3` stays whole. A unit or a noun may follow it."""
    blanked = _DELIMITED.sub(lambda found: "0" * len(found[0]), text)
    blanked = _LATEX_WORDS.sub(lambda found: "0" * len(found[0]), blanked)
    end = max(map(blanked.rfind, "0123456789)]}π")) + 1
    end += (
        len(tail[0])
        if (
            tail := re.match(
                r"(?:[a-z]\b|[!%°]| (?:hundred|thousand|[mb]illion|trillion)| ?[-+*/^] ?[a-z]\b)++", blanked[end:]
            )
        )
        else 0
    )
    words = re.finditer(
        r"\b(?!(?:and|or|pi|sqrt|hundred|thousand|\w+illion)\b)[A-Za-z]{2,}\b[:,]?|\n|[.:] ", blanked[:end]
    )
    start = max((word.end() for word in words), default=0)
    return "" if _DENIED.search(blanked[:start]) else text[start:end]
