"""A row of a user's table, and how rows are found under a header in a grid of cells."""

import re
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import takewhile
from typing import Any, NamedTuple
from unicodedata import normalize

from assay.core.errors import InputError
from assay.core.files.cells import as_text
from assay.core.files.limits import MAX_CELL_CHARACTERS

# Zero-width spaces come with pasted text, and byte-order marks with joined files.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))

# Anything longer is a cell's text, and not worth folding to see whether it names a column.
_LONGEST_NAME = 200
TOO_LONG = f"a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters. Shorten it"
UNFINISHED = "it breaks off. If it was still being written, it is read once it is whole"


@dataclass(slots=True)
class Row:
    """`cells` leaves out what is empty. `place` is "cases.csv, row 14", and `spot` is "row 14"."""

    cells: dict[str, Any]
    place: str
    spot: str
    # The columns that say "" outright, which only JSON and YAML can.
    blank: tuple[str, ...] = ()
    # Of a row that can't be read: the cause and the fix, and what it holds.
    fault: str = ""
    text: str = ""
    # Of a CSV row: the cells before the last, and whether it ends the file without a line end and so may yet grow.
    opening: list[str] | None = None
    is_open: bool = False


def column_name(header: str) -> str:
    return header.translate(_INVISIBLE).strip()


def column_key(name: str) -> str:
    """A header folded for matching: `Expected Tools` and `expected-tools` are both `expected_tools`."""
    return re.sub(r"[\s-]+", "_", normalize("NFC", column_name(name)).lower())


def column_names(headers: Iterable[str], place: str) -> tuple[str, ...]:
    try:
        return distinct_names(tuple(headers))
    except ValueError as error:
        raise InputError(f"{place}: {error}.") from None


@lru_cache(maxsize=256)
def distinct_names(headers: tuple[str, ...]) -> tuple[str, ...]:
    names: dict[str, str] = {}
    for header in headers:
        key, name = column_key(header), column_name(header)
        if key in names:
            raise ValueError(
                f'the columns "{names[key]}" and "{name}" have the same name. Rename or remove one of them'
            )
        names[key] = name
    return tuple(names.values())


def filled_cells(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
    return {name: value for name, value in zip(names, values, strict=True) if value is not None and value != ""}


def checked(row: Row) -> Row:
    """The row, with a fault if one of its cells is too long."""
    if any(isinstance(value, str) and len(value) > MAX_CELL_CHARACTERS for value in row.cells.values()):
        return Row({}, row.place, row.spot, fault=TOO_LONG)
    return row


class GridRow(NamedTuple):
    """A row's filled cells by column. Rows and columns count from 1."""

    number: int
    cells: dict[int, Any]


def tidy(text: str) -> str:
    return text.strip().replace("\r\n", "\n").replace("\r", "\n")


def count_known(row: GridRow, known: Set[str]) -> int:
    texts = (cell for cell in row.cells.values() if isinstance(cell, str) and len(cell) <= _LONGEST_NAME)
    return len(known & set(map(column_key, texts)))


def find_header(top: Sequence[GridRow], known: Set[str]) -> GridRow:
    """The header among a grid's first filled rows, of which there must be one."""
    header, most = None, 0
    for index, row in enumerate(top):
        count = count_known(row, known)
        if count <= most or _inside_table(top, index, count):
            continue
        # A note such as "Source, CRM" names a column too. It gives way to a wider row, or to one after a gap.
        if header is None or len(row.cells) > len(header.cells) or row.number > top[index - 1].number + 1:
            header, most = row, count
    return header or next((row for row in top if len(row.cells) > 1), top[0])


def _inside_table(top: Sequence[GridRow], index: int, known_count: int) -> bool:
    """Whether this is a row of data that happens to hold a column's name. As header, it would drop the rows above."""
    width = len(top[index].cells)
    above = list(takewhile(lambda row: len(row.cells) >= max(width, 2), reversed(top[:index])))
    if not above or known_count == width > 1:
        return len(above) > 2 and above[0].number + 1 == top[index].number
    return known_count == 1 or len(above) > 1


class Header:
    """Makes rows of the grid rows below it."""

    def __init__(self, row: GridRow, file_name: str, *, is_log: bool = False) -> None:
        """A log may have any value in a first column without a name, and not only a row number."""
        self.number, self._file_name, self._is_log = row.number, file_name, is_log
        typed = column_names(map(as_text, row.cells.values()), f"{file_name}, row {row.number}")
        self.names = dict(zip(row.cells, typed, strict=True))
        self._keys = {column: column_key(name) for column, name in self.names.items()}

    def row(self, number: int, cells: dict[int, Any]) -> Row | None:
        """None above the table, and for a row that is empty or repeats the header."""
        if number <= self.number or self._is_repeated(cells):
            return None
        row = Row({}, f"{self._file_name}, row {number}", f"row {number}")
        for column, value in cells.items():
            if column in self.names:
                row.cells[self.names[column]] = value
            # pandas and R write row numbers into a first column without a name.
            elif column > 1 or not (self._is_log or as_text(value).isdecimal()):
                row.cells, row.fault = {}, self._stray(column, value)
                break
        return row if row.cells or row.fault else None

    def _stray(self, column: int, value: Any) -> str:
        # A piece of a log's cell may be half of something personal, which masking would not know.
        if self._is_log:
            return "it has more cells than the header. Put quotes around a cell that holds the separator"
        return (
            f'"{as_text(value)[:40]}" is in column {column}, which has no name in the header (row {self.number}). '
            "Name that column or empty the cell. In a text file, put quotes around any cell that holds the separator"
        )

    def _is_repeated(self, cells: dict[int, Any]) -> bool:
        return cells.keys() == self._keys.keys() and all(
            len(text := as_text(cell)) <= _LONGEST_NAME and column_key(text) == self._keys[column]
            for column, cell in cells.items()
        )
