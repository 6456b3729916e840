"""What a command has to say, as headings, lines, notes and tables. `terminal` and `markdown` render it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from assay.core.masking import mask

Tone = Literal["", "strong", "quiet", "good", "bad", "warning"]
TONES: dict[str, Tone] = {
    "pass": "good",
    "better": "good",
    "fail": "bad",
    "worse": "bad",
    "incomplete": "warning",
    "error": "warning",
}

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# CI services obey lines that begin like this.
_CI_COMMAND = re.compile(r"(?m)(^\s*:)(?=:)|(#)(?=#\w*\[)")


@dataclass(frozen=True)
class Span:
    text: str
    tone: Tone = ""
    # A verdict in a word, such as PASS, or a command to type.
    kind: Literal["text", "verdict", "command"] = "text"


@dataclass(frozen=True)
class Line:
    spans: tuple[Span, ...] = ()

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)


@dataclass(frozen=True)
class Heading:
    verdict: str
    subject: str
    reason: str


@dataclass(frozen=True)
class Subheading:
    verdict: str
    subject: str


@dataclass(frozen=True)
class Note:
    """Something that limits what the figures mean."""

    text: str


@dataclass(frozen=True)
class Table:
    rows: list[list[Line]]
    has_header: bool = True
    indent: str = ""


Block = Heading | Subheading | Line | Note | Table
Cell = str | Span | Line
BLANK = Line()


def inert(text: str) -> str:
    """Users' text without secrets, and unable to move the cursor or to pose as our output."""
    visible = _CONTROLS.sub(lambda control: control[0].encode("unicode_escape").decode(), mask(text))
    return _CI_COMMAND.sub(lambda command: command[0] + " ", visible)


def line(*parts: Cell | tuple[str, Tone]) -> Line:
    """Each part is text, or text with a tone. Line breaks in it become spaces."""
    spans: list[Span] = []
    for part in parts:
        if isinstance(part, Line):
            spans += part.spans
        else:
            span = part if isinstance(part, Span) else Span(part) if isinstance(part, str) else Span(*part)
            spans.append(Span(re.sub(r"\r?\n|\t", " ", mask(span.text)), span.tone, span.kind))
    return Line(tuple(spans))


def paragraph(text: str, indent: str = "  ", tone: Tone = "") -> list[Line]:
    return [line((indent + part, tone)) for part in mask(text).splitlines() or [""]]


def badge(verdict: str, tone: Tone = "") -> Span:
    return Span(verdict.upper(), tone or TONES.get(verdict, ""), "verdict")


def next_step(command: str) -> Line:
    return line(("next: ", "quiet"), Span(command, kind="command"))


def table(rows: Iterable[Sequence[Cell]], *, header: bool = True, indent: str = "") -> list[Block]:
    """A table without the columns that are empty below the header, or nothing where there are no rows."""
    cells = [[line(cell) for cell in row] for row in rows]
    if not cells:
        return []
    body = cells[1:] if header and len(cells) > 1 else cells
    kept = [index for index in range(len(cells[0])) if any(row[index].text for row in body)]
    return [Table([[row[index] for index in kept] for row in cells], header, indent)]
