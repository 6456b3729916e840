"""Rows of CSV and TSV files."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator, Set
from dataclasses import dataclass
from itertools import islice
from typing import BinaryIO

from assay.core.files.limits import MAX_CELL_CHARACTERS, MAX_HEADER_SEARCH_ROWS
from assay.core.files.row import TOO_LONG, UNFINISHED, GridRow, Header, Row, count_known, find_header, tidy
from assay.core.files.text import bounded_lines, text_encoding

_SEPARATORS = ",;\t|"
# Splits nothing, since text with a NUL in it has been refused.
NO_SEPARATOR = "\0"
_DECLARED_SEPARATOR = re.compile(r'"?sep=([^\r\n"])"?[,;\t ]*(?:\r\n|\r|\n)', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")
_OPEN_QUOTE = (
    "a cell starts with a quote that is not closed at the cell's end. "
    'Put quotes around the whole cell, and write each quote inside it twice ("")'
)


@dataclass(frozen=True)
class CsvLayout:
    """How a file is written."""

    byte_order_mark: bytes
    encoding: str
    # Excel's `sep=;` line, which counts as no row.
    declaration: str
    separator: str
    header: GridRow | None
    # A table copied from a chat keeps its code fence, whose closing line is no row.
    is_fenced: bool


@dataclass(slots=True)
class CsvRecord:
    number: int
    text: str
    cells: list[str]
    fault: str = ""

    @property
    def filled(self) -> dict[int, str]:
        return {column: cell for column, raw in enumerate(self.cells, 1) if raw and (cell := tidy(raw))}


def csv_rows(file: BinaryIO, sample: bytes, name: str, known: Set[str], *, is_log: bool) -> Iterator[Row]:
    """`sample` is the file's first lines, or all of it."""
    layout = csv_layout(sample, known)
    if not layout.header:
        return
    header = Header(layout.header, name, is_log=is_log)
    file.seek(len(layout.byte_order_mark))
    # An undecodable byte is carried along, so that the fault can name its row.
    text = io.TextIOWrapper(file, layout.encoding, errors="surrogateescape", newline="")
    text.read(len(layout.declaration))
    for record in csv_records(bounded_lines(text), layout.separator):
        if record.fault and record.number >= header.number:
            row = Row({}, f"{name}, row {record.number}", f"row {record.number}", fault=record.fault)
        elif not (found := header.row(record.number, record.filled)) or (layout.is_fenced and record.cells == ["```"]):
            continue
        else:
            row = found
        row.is_open = is_log and not record.text.endswith(("\n", "\r"))
        if row.is_open and len(record.cells) < max(header.names) and row.fault != TOO_LONG:
            row.fault = UNFINISHED
        elif not record.text.isascii() and record.text.encode(errors="ignore").decode() != record.text:
            row.fault = row.fault or f"it is not {layout.encoding} text, as the start of the file is"
        if row.fault:
            row.cells, row.text = {}, record.text.strip()
        elif is_log:
            row.opening = record.cells[:-1]
        yield row


def csv_layout(sample: bytes, known: Set[str]) -> CsvLayout:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    mark, encoding = text_encoding(sample)
    text = sample[len(mark) :].decode(encoding, "replace")
    declared = _DECLARED_SEPARATOR.match(text)

    def header_with(separator: str) -> GridRow | None:
        lines = (line[0] for line in _LINE.finditer(text, declared.end() if declared else 0))
        grid = (GridRow(record.number, record.filled) for record in csv_records(lines, separator, strict=False))
        top = list(islice((row for row in grid if row.cells), MAX_HEADER_SEARCH_ROWS))
        return find_header(top, known) if top else None

    def fit(separator: str) -> tuple[int, int, int]:
        header = headers[separator]
        return (count_known(header, known), len(header.cells), -header.number) if header else (0, 0, 0)

    # A one-column file has no separator, and then the commas in its rows are text. Ties go to the first.
    headers = {each: header_with(each) for each in (declared[1] if declared else NO_SEPARATOR + _SEPARATORS)}
    separator = max(headers, key=fit)
    declaration = declared[0] if declared else ""
    return CsvLayout(mark, encoding, declaration, separator, headers[separator], text.startswith("```"))


def csv_records(lines: Iterator[str], separator: str, strict: bool = True) -> Iterator[CsvRecord]:
    """Each record with its text. A quote that is never closed spoils only its own line: the others are read again."""
    waiting: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := (waiting.popleft() if waiting else next(lines, "")):
            # Hand-aligned files have `"a" , "b"`, which the strict parser takes for a broken quote.
            taken.append(line)
            yield _unpadded(line, separator, is_in_quotes=len(taken) > 1) if strict and '" ' in line else line

    number = 0
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=strict):
                yield CsvRecord(number := number + 1, "".join(taken), cells)
                taken.clear()
            return
        except csv.Error as error:
            is_too_long = "field limit" in str(error) and len(taken) == 1
            yield CsvRecord(number := number + 1, taken[0], [], TOO_LONG if is_too_long else _OPEN_QUOTE)
            waiting.extendleft(reversed(taken[1:]))
            taken.clear()


def _unpadded(line: str, separator: str, *, is_in_quotes: bool) -> str:
    """The line without the spaces between a closing quote and the end of its cell."""
    boundary = re.escape(separator) + r"\r\n"
    quoted = rf'((?<![^{boundary}]) *+"(?:[^"]++|"")*+")(?: ++(?![^{boundary}]))?'
    return re.sub(quoted, r"\1", '"' * is_in_quotes + line)[is_in_quotes:]
