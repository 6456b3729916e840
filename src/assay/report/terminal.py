"""Rendering a document for a terminal."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from assay.report.document import Block, Heading, Line, Note, Subheading, Table, badge, inert, line, paragraph

_STYLES = {"": "", "strong": "bold", "quiet": "dim", "good": "green", "bad": "red", "warning": "yellow"}


def terminal_lines(document: Iterable[Block | str]) -> Iterator[Text]:
    for block in document:
        match block:
            case str():
                yield from map(_styled, paragraph(block, ""))
            case Heading():
                yield _styled(line(badge(block.verdict), f"  {block.subject}: {block.reason}"))
            case Subheading():
                yield _styled(line(badge(block.verdict), f"  {block.subject}"))
            case Note():
                yield _styled(line((f"! {block.text}", "warning")))
            case Table():
                yield from _aligned(block)
            case Line():
                yield _styled(block)


def plain_text(document: Iterable[Block | str]) -> str:
    return "\n".join(text.plain for text in terminal_lines(document))


def _styled(text: Line) -> Text:
    return Text.assemble(
        *((inert(span.text), "bold " * (span.kind == "verdict") + _STYLES[span.tone]) for span in text.spans)
    )


def _aligned(table: Table) -> Iterator[Text]:
    rows = [list(map(_styled, row)) for row in table.rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        text = Text(table.indent, "dim" if table.has_header and not number else "")
        for cell, width in zip(row, widths, strict=True):
            text += cell + " " * (width - cell.cell_len + 2)
        text.rstrip()
        yield text
