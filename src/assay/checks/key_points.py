from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from assay.answers import Answer
from assay.cases.case import Case
from assay.checks.base import Check
from assay.checks.text import comparable, has_words
from assay.config.base import Share
from assay.errors import listed
from assay.masking import excerpt
from assay.metrics.bounds import SLACK
from assay.score import Score
from assay.sentences import sentences


class KeyPoints(Check):
    """For key points written as keywords: one sentence holds all of a point's words. Meaning needs the judge."""

    type: Literal["key_points"] = "key_points"
    min_share: Share = Field(1, gt=0, description="The share of the points that must be covered.")

    def applies(self, case: Case) -> bool:
        return bool(case.key_points) and case.kind != "refusal"

    def is_about_last_reply(self, case: Case) -> bool:
        return True

    def metric_names(self) -> Iterable[str]:
        return ("covered",)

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
