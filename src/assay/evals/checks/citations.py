"""The `citations` check, and reading citations from an answer."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from unicodedata import normalize

from pydantic import Field

from assay.core.answers import Answer, Passage
from assay.core.errors import listed
from assay.core.masking import excerpt
from assay.core.metrics import RATE, Metric
from assay.core.models import Config
from assay.core.score import Score
from assay.core.sentences import sentence_spans
from assay.evals.cases.case import Case
from assay.evals.checks.base import Check, Pattern, matches, too_many_sentences
from assay.evals.checks.reading import comparable
from assay.evals.scorer import unreported

_LABEL = re.compile(r"(?i)^(?:\^|(?:sources?|quellen?|kilder?)(?::\s*|\s+))")
_PARAGRAPH = re.compile(r"(?i)§|art(?:\.|icle|ikel)|sec(?:\.|tion)")
_PART = re.compile(r"§|\d+(?:\.\d+)*(?: ?[a-z](?![\w.])|[a-z]\b)?|[^\W\d]+")
_HEADING = re.compile(r"#{1,6} .*|(\*\*|__).*\1:?|.*:\**", re.DOTALL)
# A heading names a topic. With a figure, a verb or a full stop it says something, and so needs a source.
_CLAIM = re.compile(
    r"(?i)[^\W\d] [$€£]?\d|[.!]\W*$|\w (?:is|are|was|were|has|have|takes?|costs?|can|cannot|must|will|may|ist"
    r"|sind|dauert|er|kan|skal) \w"
)
_NO_CLAIM = re.compile(
    r"(?i)(?:step|part|option|schritt|trin) \d+|^\W*(?:how|what|when|why|who|where|which|wie|was|hvad|hvordan)\b.*"
)
_SOURCE_LIST = re.compile(r"(?i)\W*(?:sources?|references?|quellen?|kilder?)\W*:")


@dataclass(slots=True)
class Statement:
    text: str
    # By citation as written. None for one that was not retrieved.
    cited: dict[str, Passage | None] = field(default_factory=dict)
    needs_citation: bool = True


class CitationStyle(Config):
    pattern: Pattern = Field(
        r"\[([^\[\]\n]{1,200})\]|【([^【】\n]{1,200})】",
        description="A regex. Its first group, or all of it, is the id.",
    )
    numbered: bool = Field(False, description="[1] means the first passage, whatever its id.")

    def statements(self, text: str, context: list[Passage]) -> list[Statement]:
        text = normalize("NFC", text)
        found = [match for match in matches(self.pattern, text) if match[0].strip()]
        # A citation in brackets is set beside its sentence; one such as "§ 12" is a part of it.
        spans = sentence_spans(text, (match.span() for match in found if match[0][0] in "[(<{【"))
        statements = [Statement(text[start:end]) for start, end in spans]
        for statement in statements:
            statement.needs_citation = not _is_heading(statement.text)
        starts = [start for start, _ in spans]
        ids = map(str, range(1, len(context) + 1)) if self.numbered else (passage["id"] for passage in context)
        by_id: dict[str, Passage] = {}
        for name, passage in zip(map(comparable, ids), context, strict=True):
            # Chunks of one document share its id.
            earlier = by_id[name]["text"] + "\n" if name in by_id else ""
            by_id[name] = {"id": passage["id"], "text": earlier + passage["text"]}
        for match in found if statements else ():
            written = next((group for group in match.groups() if group), match[0]).strip()
            statements[max(0, bisect_right(starts, match.start()) - 1)].cited |= _resolve(written, by_id)
        return statements


def _is_heading(text: str) -> bool:
    if not _HEADING.fullmatch(text):
        return False
    # A lead-in, as in "There are two cases:", has a verb too.
    is_lead_in = text.rstrip("*").endswith(":") and not re.search(
        r"\d+ ?(?:%|days?|months?|years?|euros?)|[$€£]\d", text
    )
    return is_lead_in or not _CLAIM.search(_NO_CLAIM.sub("", text))


def _resolve(written: str, by_id: dict[str, Passage]) -> dict[str, Passage | None]:
    if passage := _find(written, by_id):
        return {written: passage}
    # The comma in "§ 12, stk. 2" parts nothing.
    parts = re.split(r";|,(?=\s*§)" if _PARAGRAPH.search(written) else "[;,]", written)
    return {part.strip(): _find(part.strip(), by_id) for part in parts if part.strip()} or {written: None}


def _find(citation: str, by_id: dict[str, Passage]) -> Passage | None:
    bare = _LABEL.sub("", citation).partition("†")[0]
    if passage := by_id.get(comparable(citation)) or by_id.get(comparable(bare)):
        return passage
    if not _PARAGRAPH.match(bare):
        return None
    # A paragraph that a passage only refers to was not retrieved, so only the start of its text counts.
    wanted = _paragraph(bare)
    named = (
        p for p in by_id.values() if wanted in _paragraph(p["id"]) or _paragraph(p["text"][:80]).startswith(wanted)
    )
    return next(named, None)


def _paragraph(text: str) -> str:
    """`§12, Stk.2` and `§ 12 stk. 2` are alike; `§ 1`, `§ 1 a` and `§ 12` are not."""
    return "".join(f"|{part.replace(' ', '').casefold()}" for part in _PART.findall(" ".join(text.split()))) + "|"


class Citations(CitationStyle, Check):
    """Every sentence cites a source, and every citation names a passage that was retrieved."""

    REVISION = 1

    type: Literal["citations"] = "citations"
    every_sentence: bool = Field(True, description="If false, one citation in the answer is enough.")

    def applies(self, case: Case) -> bool:
        return case.kind != "refusal"

    def metrics(self) -> Mapping[str, Metric]:
        return {"cited": RATE, "retrieved": Metric(covered_by="cited")}

    def score(self, case: Case, answer: Answer) -> Score:
        if answer.context is None:
            return unreported("context")
        if error := too_many_sentences(answer.text):
            return error
        statements = [s for s in self.statements(answer.text, answer.context) if s.needs_citation or s.cited]
        claims = [statement for statement in statements if not _SOURCE_LIST.match(statement.text)]
        citations = [passage for statement in statements for passage in statement.cited.values()]
        metrics = {"cited": sum(bool(claim.cited) for claim in claims) / len(claims) if claims else 0}
        if citations:
            metrics["retrieved"] = sum(map(bool, citations)) / len(citations)
        details, faults = [], []
        for statement in statements:
            unknown = [name for name, passage in statement.cited.items() if not passage]
            if unknown:
                reason = f"cites {listed(unknown)}, which was not retrieved"
            else:
                reason = f"cites {listed(statement.cited)}" if statement.cited else "cites nothing"
            is_fine = not unknown and bool(statement.cited or not self.every_sentence)
            details.append({"sentence": statement.text, "verdict": is_fine, "reason": reason})
            faults += [] if is_fine else [f'"{excerpt(statement.text, 60)}" {reason}']
        if not faults and not (claims and citations):
            faults = ["the answer cites nothing" if claims else "the answer holds no sentence"]
        return Score.of(
            not faults, listed(faults, 2) or "every citation was retrieved", details=details, metrics=metrics
        )
