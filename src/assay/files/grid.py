"""From a grid of cells, as CSV files and sheets hold it, to rows under a header."""

from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import takewhile
from typing import Any, NamedTuple

from assay.errors import InputError
from assay.files.cells import as_text
from assay.files.row import Row, column_key, column_names

# Anything longer is a cell's text, and not worth folding to see whether it names a column.
_LONGEST_NAME = 200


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


def rows_below(header: GridRow, grid: Iterable[GridRow], name: str) -> Iterator[Row]:
    typed_names = column_names(map(as_text, header.cells.values()), f"{name}, row {header.number}")
    names = dict(zip(header.cells, typed_names, strict=True))
    keys = {column: column_key(text) for column, text in names.items()}
    for number, cells in grid:
        if number <= header.number or _repeats_header(cells, keys):
            continue
        spot = f"row {number}"
        named = {}
        for column, value in cells.items():
            if column in names:
                named[names[column]] = value
            # pandas and R write row numbers into a first column without a name.
            elif column > 1 or not as_text(value).isdecimal():
                raise InputError(
                    f'{name}, {spot}: "{as_text(value)[:40]}" is in column {column}, which has no name in the header '
                    f"(row {header.number}). Name that column or empty the cell. In a text file, put quotes around "
                    "any cell that holds the separator."
                )
        if named:
            yield Row(named, f"{name}, {spot}", spot)


def _repeats_header(cells: dict[int, Any], keys: dict[int, str]) -> bool:
    return cells.keys() == keys.keys() and all(
        len(text := as_text(cell)) <= _LONGEST_NAME and column_key(text) == keys[column]
        for column, cell in cells.items()
    )
