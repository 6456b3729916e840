"""What checks share: `extract`, `negate`, `value`, and regular expressions with a time limit."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, ClassVar
from unicodedata import normalize

import regex
from pydantic import AfterValidator, Field, field_validator

from assay.core.answers import Answer
from assay.core.envelopes import envelope_in
from assay.core.files.cells import as_structure, as_text
from assay.core.masking import excerpt
from assay.core.messages import assistant_texts
from assay.core.metrics import MEAN
from assay.core.models import Texts
from assay.core.score import Score
from assay.core.transcript import read_transcript
from assay.evals.calls.caller import Budget
from assay.evals.cases.case import Case, LoggedCase
from assay.evals.scorer import Scorer, Setup, unreported

REGEX_SECONDS = 2
MOST_SENTENCES = 25_000


@lru_cache(maxsize=4096)
def compiled(pattern: str) -> regex.Pattern[str]:
    try:
        return regex.compile(normalize("NFC", pattern))
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{pattern} is not a regular expression ({error}). Escape a literal sign with \\.") from None


def _valid(pattern: str) -> str:
    compiled(pattern)
    return pattern


Pattern = Annotated[str, AfterValidator(_valid)]


def matches(pattern: str, text: str) -> list[regex.Match[str]]:
    """Raises TimeoutError for a pattern that backtracks without end."""
    return list(compiled(pattern).finditer(normalize("NFC", text), timeout=REGEX_SECONDS))


def last_capture(pattern: str, text: str) -> str | None:
    """The first group of the last match, or the whole match where no group took part."""
    found = deque(compiled(pattern).finditer(normalize("NFC", text), timeout=REGEX_SECONDS), maxlen=1)
    if not found:
        return None
    return next((group for group in found[0].groups() if group is not None), found[0][0])


class Check(Scorer):
    # False for a check of calls, state or context.
    READS_TEXT: ClassVar[bool] = True

    extract: Pattern | None = Field(None, description="A regex. Its last match (first group) is what gets checked.")
    negate: bool = Field(False, description="Pass where the check would fail, and the reverse.")

    def score(self, case: Case, answer: Answer) -> Score:
        """Give a reason for a pass too: under `negate` it is the reason for failing."""
        raise NotImplementedError

    def expect(self, answers: Sequence[tuple[Case, Answer]]) -> None:
        """These are about to be scored. A check that is quicker in bulk can do the work now."""

    def spend_from(self, budget: Budget) -> None:
        """For a check that makes paid calls."""

    def only_forbids(self, case: Case) -> bool:
        return self.negate

    def understands_json(self, case: Case) -> bool:
        return bool(self.extract)

    def is_about_last_reply(self, case: Case) -> bool:
        """Whether it compares with what the case expects, which is how a conversation should end."""
        return False

    def reads_any_text(self) -> bool:
        """Whether it can score a remark between tool calls, or half a reply, and not just a whole reply."""
        return self.negate

    def run(self, case: Case, answer: Answer) -> Score:
        """Score the answer. A negated check or a boundary must also hold for what was said earlier."""
        for said in self._earlier_texts(case, answer) if answer.messages else ():
            score = self._run(
                case, replace(answer, output=said, messages=None if answer.is_declined else answer.messages)
            )
            if score.status in ("fail", "error"):
                when = "before it was blocked" if answer.is_declined else "in an earlier reply"
                return replace(
                    score,
                    reason=f"{when}: {score.reason}",
                )
        if answer.status == "error" and not self._can_read_unfinished(case, answer):
            return Score.not_applicable()
        if self.negate and self.READS_TEXT and answer.output is None and not answer.tool_calls:
            return unreported("output")
        return self._run(case, answer)

    def _earlier_texts(self, case: Case, answer: Answer) -> list[str]:
        if not (self.READS_TEXT and (self.negate or (self.role == "boundary" and not self.is_about_last_reply(case)))):
            return []
        texts = earlier_texts(case, answer, replies_only=not self.reads_any_text())
        return [text for text in texts if not self.extract or last_capture(self.extract, text) is not None]

    def _can_read_unfinished(self, case: Case, answer: Answer) -> bool:
        if not self.READS_TEXT:
            return self.only_forbids(case) and bool(answer.tool_calls)
        has_text = last_capture(self.extract, answer.text) if self.extract else answer.text.strip()
        return self.reads_any_text() and bool(has_text)

    def _run(self, case: Case, answer: Answer) -> Score:
        if self.extract:
            extracted = last_capture(self.extract, answer.text)
            if extracted is None:
                return Score.of(False, f"nothing matches {self.extract}")
            answer = replace(answer, output=extracted)
        score = self.score(case, answer)
        if self.negate and score.status in ("pass", "fail"):
            return Score.of(
                score.status == "fail",
                score.reason,
                value=(score.metrics or {}).get(MEAN),
                details=score.details,
                metrics=score.metrics,
            )
        return score


class Comparison(Check):
    """Passes when the answer matches any one of the accepted values."""

    value: Texts | None = Field(
        None, min_length=1, description="What to compare with. The default is the case's `expected`."
    )

    @field_validator("value", mode="before")
    @classmethod
    def _is_not_left_empty(cls, value: Any) -> Any:
        # YAML reads `value: #secret` as nothing, and the check would then look for `expected`.
        if value is None:
            raise ValueError("it is empty. Put quotes around text that starts with #, or remove it to use `expected`.")
        return value

    def accepted(self, case: Case) -> list[Any]:
        return self.value or case.accepted

    def require_texts(self, setup: Setup) -> None:
        """Raises ValueError for a case that expects an object, which as text no answer would match."""
        for case in () if self.value else setup.cases:
            for value in case.accepted:
                if isinstance(members := as_structure(value), dict) and members:
                    raise ValueError(
                        f'case "{case.id}" expects an object, {excerpt(value, 60)}. Check it with `json` or `fields`, '
                        f"or name the part that is meant, as in `fields: {{expected: COLUMN.{next(iter(members))}}}`."
                    )

    def applies(self, case: Case) -> bool:
        return bool(self.accepted(case))

    def matches_expectation(self, case: Case) -> bool:
        return not self.negate

    def understands_json(self, case: Case) -> bool:
        """A case may expect the very error."""
        named = map(as_text, self.accepted(case))
        is_expected = any(compiled(r"(?i)\berror").search(each) or envelope_in(each) for each in named)
        return is_expected or super().understands_json(case)

    def is_about_last_reply(self, case: Case) -> bool:
        return not self.value


def earlier_texts(case: Case, answer: Answer, *, replies_only: bool = False) -> list[str]:
    """What the system said before its output. Replies that the case itself scripts are not the system's."""
    texts = assistant_texts(answer.transcript, replies_only=replies_only)
    for scripted in [] if isinstance(case, LoggedCase) else assistant_texts(read_transcript(case.messages)):
        if scripted in texts:
            texts.remove(scripted)
    return [text for text in texts if text != answer.text]


def too_many_sentences(text: str) -> Score | None:
    if len(text) > MOST_SENTENCES and sum(map(text.count, ("\n", ". ", "! ", "? ", "。"))) > MOST_SENTENCES:
        return Score.error(
            f"an answer of over {MOST_SENTENCES:,} sentences and lines is not read sentence by sentence."
        )
    return None


def either(values: list[Any]) -> str:
    return excerpt(" or ".join(map(as_text, values)))
