"""Rows of CSV and TSV text."""

import csv
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from itertools import islice

from assay.errors import InputError
from assay.files.grid import GridRow, count_known, find_header, rows_below, tidy
from assay.files.limits import MAX_CELL_CHARACTERS, MAX_HEADER_SEARCH_ROWS
from assay.files.row import Row, cell_too_large

_SEPARATORS = ",;\t|"
# Splits nothing, since text with a NUL in it has been refused.
_NO_SEPARATOR = "\0"
DECLARED_SEPARATOR = re.compile(r'"?sep=([^\r\n"])"?[,;\t ]*(?:\r\n|\r|\n)', re.IGNORECASE)
_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")


def csv_rows(text: str, name: str, known: Set[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    if declared := DECLARED_SEPARATOR.match(text):
        separator, text = declared[1], text[declared.end() :]
    else:
        separator = find_separator(text, name, known)
    text = _without_space_after_quotes(text, separator)
    if top := list(islice(csv_grid(text, separator, name), MAX_HEADER_SEARCH_ROWS)):
        yield from rows_below(find_header(top, known), csv_grid(text, separator, name), name)


def find_separator(text: str, name: str, known: Set[str]) -> str:
    def fit(separator: str) -> tuple[int, int, int]:
        top: list[GridRow] = []
        # A wrong separator may trip over quotes. With the right one, the real pass reports the fault.
        with suppress(InputError):
            top.extend(islice(csv_grid(text, separator, name, strict=False), MAX_HEADER_SEARCH_ROWS))
        if not top:
            return 0, 0, 0
        header = find_header(top, known)
        return count_known(header, known), len(header.cells), -header.number

    # A one-column file has no separator, and then the commas in its rows are text. Ties go to the first.
    return max((_NO_SEPARATOR, *_SEPARATORS), key=fit)


def _without_space_after_quotes(text: str, separator: str) -> str:
    """Hand-aligned files have `"a" , "b"`, which the strict parser takes for a broken quote."""
    boundary = re.escape(separator) + r"\r\n"
    padding = rf" ++(?![^{boundary}])"
    if not re.search(f'"{padding}', text):
        return text
    return re.sub(rf'((?<![^{boundary}]) *+"(?:[^"]++|"")*+")(?:{padding})?', r"\1", text)


def csv_grid(text: str, separator: str, name: str, strict: bool = True) -> Iterator[GridRow]:
    lines = (line[0] for line in _LINE.finditer(text))
    number = 0
    try:
        for number, record in enumerate(
            csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
        ):
            if cells := {column: cell for column, raw in enumerate(record, 1) if raw and (cell := tidy(raw))}:
                yield GridRow(number, cells)
    except csv.Error as error:
        place = f"{name}, row {number + 1}"
        if "field limit" in str(error):
            raise cell_too_large(place) from None
        raise InputError(
            f"{place}: a cell starts with a quote that is not closed at the cell's end. "
            'Put quotes around the whole cell, and write each quote inside it twice ("").'
        ) from None
