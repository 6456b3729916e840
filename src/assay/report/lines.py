"""Lines for a terminal. Users' text passes through `inert`, so that it can't move the cursor or pose as our output."""

import re
from collections.abc import Iterable, Sequence

from rich.text import Text

from assay.masking import mask

Cell = str | Text
COLOURS = {"pass": "green", "better": "green", "fail": "red", "worse": "red", "incomplete": "yellow", "error": "yellow"}

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
# CI services obey lines that begin like this.
_CI_COMMAND = re.compile(r"(?m)(^\s*:)(?=:)|(#)(?=#\w*\[)")


def inert(text: str) -> str:
    visible = _CONTROLS.sub(lambda control: control[0].encode("unicode_escape").decode(), mask(text))
    return _CI_COMMAND.sub(lambda command: command[0] + " ", visible)


def line(*parts: Cell | tuple[str, str]) -> Text:
    """Each part is text, or text with a style. Line breaks in it become spaces."""
    return Text.assemble(*(part if isinstance(part, Text) else _styled(part) for part in parts))


def _styled(part: str | tuple[str, str]) -> Text:
    text, style = (part, "") if isinstance(part, str) else part
    return Text(inert(re.sub(r"\r?\n|\t", " ", text)), style)


def block(text: str, indent: str = "  ", style: str = "") -> list[Text]:
    return [line((indent + part, style)) for part in text.splitlines() or [""]]


def badge(verdict: str) -> Text:
    return line((verdict.upper(), f"bold {COLOURS.get(verdict, '')}"))


def table(rows: Iterable[Sequence[Cell]], *, header: bool = True, indent: str = "") -> list[Text]:
    """Columns as wide as their cells, without those that are empty below the header."""
    cells = [[line(cell) for cell in row] for row in rows]
    body = cells[1:] if header and len(cells) > 1 else cells
    kept = [index for index in range(len(cells[0])) if any(row[index].plain for row in body)] if cells else []
    widths = {index: max(row[index].cell_len for row in cells) for index in kept}
    lines: list[Text] = []
    for row in cells:
        text = Text(indent, "dim" if header and not lines else "")
        for index in kept:
            text += row[index] + " " * (widths[index] - row[index].cell_len + 2)
        text.rstrip()
        lines.append(text)
    return lines


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
