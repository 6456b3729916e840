"""Rendering a document as Markdown. Users' text passes through `prose` or `code`, and so stays text."""

import re
from collections.abc import Iterable
from itertools import groupby

from assay.core.formatting import counted
from assay.core.masking import excerpt
from assay.report.document import TONES, Block, Heading, Line, Note, Span, Subheading, Table, inert
from assay.report.summary import summary_document
from assay.results.record.summary import Summary

# GitHub refuses a comment of over 65,536 characters. In bytes, so that it holds however they are counted.
MOST_BYTES = 40_000
MOST_ROWS, MOST_COLUMNS = 20, 8

_MARKS = {"good": "✅", "bad": "❌", "warning": "⚠️"}
# Backslashes don't stop GitHub from linking a mention, an address, an issue or a commit. Only a code span does.
_HARMLESS = re.compile(
    r"""(?i)(?!.*(?:gh-\d|[0-9a-f]{7}))
    (?: [("]? (?: [$+-](?=\d) )? [^\W_]+ (?: (?:['–-]|[.,](?=\d)) [^\W_]+ )* [%×]? [)",.;:?]* | [=·→≥≤–] )""",
    re.VERBOSE,
)


def code(text: str, length: int = 300) -> str:
    # A bar would end a table's cell even inside a code span.
    line = inert(excerpt(text, length)).replace("|", "∣")
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " if "`" in line else ""
    return f"{fence}{padding}{line}{padding}{fence}" if line else ""


def prose(text: str, length: int = 400) -> str:
    """Ordinary words as they are, and all others as code."""
    runs = groupby(excerpt(text, length).split(), key=lambda word: bool(_HARMLESS.fullmatch(word)))
    return " ".join(" ".join(words) if is_harmless else code(" ".join(words), length) for is_harmless, words in runs)


def markdown_summary(summary: Summary) -> str:
    """A run as a pull-request comment."""
    ending = f"Everything about this run: {code(f'assay report {summary.run_id[:8]}')}"
    return f"{markdown_text(summary_document(summary, 'comment'))}\n\n{ending}\n"


def markdown_text(document: Iterable[Block]) -> str:
    blocks, room = [], MOST_BYTES
    for block in filter(None, map(_rendered, document)):
        room -= len(block.encode()) + 2
        if room < 0:
            blocks.append("The rest did not fit in a comment.")
            break
        blocks.append(block)
    return "\n\n".join(blocks)


def _rendered(block: Block) -> str:
    match block:
        case Heading():
            title = f"{_mark(block.verdict)} {block.verdict.capitalize()}: {prose(block.subject, 100)}"
            return f"## {title}\n\n**Why:** {prose(block.reason)}"
        case Subheading():
            return f"### {_mark(block.verdict)} {code(block.subject, 100)}"
        case Note():
            return f"> ⚠️ {prose(block.text)}"
        case Table():
            return _table(block)
    # A line that starts with a number and a full stop would become a list.
    return re.sub(r"^(\d+)([.)]) ", r"\1\\\2 ", _inline(block))


def _mark(verdict: str) -> str:
    return _MARKS.get(TONES.get(verdict, ""), "⚪")


def _inline(text: Line) -> str:
    return " ".join(filter(None, map(_span, text.spans)))


def _span(span: Span) -> str:
    if span.kind == "command":
        return code(span.text)
    return (
        f"{_MARKS.get(span.tone, '⚪')} {prose(span.text)}".rstrip()
        if span.kind == "verdict"
        else prose(span.text, 1000)
    )


def _table(table: Table) -> str:
    rows = [[_inline(cell) for cell in row[:MOST_COLUMNS]] for row in table.rows[: MOST_ROWS + 1]]
    header, *body = rows if table.has_header else [[""] * len(rows[0]), *rows]
    lines = [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body)]
    left_out = len(table.rows) - len(rows)
    return "\n".join(lines) + (f"\n\n(and {counted(left_out, 'more row')})" if left_out else "")
