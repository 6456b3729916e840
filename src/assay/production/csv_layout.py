"""How a CSV file is written, and its records one at a time, for work that `read_rows` can't do in one go."""

import csv
from collections import deque
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from bs4.dammit import EncodingDetector, UnicodeDammit

from assay.errors import InputError
from assay.files.csv_rows import DECLARED_SEPARATOR, csv_grid, find_separator
from assay.files.grid import GridRow, find_header
from assay.files.limits import MAX_CELL_CHARACTERS, MAX_HEADER_SEARCH_ROWS


@dataclass(frozen=True)
class CsvLayout:
    byte_order_mark: bytes
    encoding: str
    # Excel's `sep=;` line, which counts as no row.
    declaration: str
    separator: str
    header: GridRow | None


@dataclass(frozen=True)
class CsvRecord:
    number: int
    text: str
    # None where a quote is not closed.
    cells: list[str] | None


def text_encoding(content: bytes) -> tuple[bytes, str]:
    """The byte-order mark, and the encoding in which `decode` reads the rest."""
    body, _ = EncodingDetector.strip_byte_order_mark(content)
    encoding = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).original_encoding
    return content[: len(content) - len(body)], encoding or "utf-8"


def csv_layout(top: bytes, name: str, known: Set[str]) -> CsvLayout:
    """From the first lines of the file, or all of it."""
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    mark, encoding = text_encoding(top)
    text = top[len(mark) :].decode(encoding, "replace")
    declared = DECLARED_SEPARATOR.match(text)
    text = text[declared.end() :] if declared else text
    separator = declared[1] if declared else find_separator(text, name, known)
    rows: list[GridRow] = []
    with suppress(InputError):
        rows.extend(islice(csv_grid(text, separator, name, strict=False), MAX_HEADER_SEARCH_ROWS))
    return CsvLayout(
        mark,
        encoding,
        declared[0] if declared else "",
        separator,
        find_header(rows, known) if rows else None,
    )


def csv_records(lines: Iterator[str], separator: str, strict: bool = True) -> Iterator[CsvRecord]:
    """A quote that is never closed spoils only its own line: those that it swallowed are read again."""
    waiting: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := (waiting.popleft() if waiting else next(lines, "")):
            taken.append(line)
            yield line

    number = 0
    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True, strict=strict):
                yield CsvRecord(number := number + 1, "".join(taken), cells)
                taken.clear()
            return
        except csv.Error:
            yield CsvRecord(number := number + 1, taken[0], None)
            waiting.extendleft(reversed(taken[1:]))
            taken.clear()
