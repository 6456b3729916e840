"""A row of a user's table, and the rules for column names and cells that every format shares."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from assay.errors import InputError
from assay.files.limits import MAX_CELL_CHARACTERS

# Zero-width spaces come with pasted text, and byte-order marks with joined files.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff"))


@dataclass(slots=True)
class Row:
    """`cells` leaves out what is empty. `place` is "cases.csv, row 14", and `spot` is "row 14"."""

    cells: dict[str, Any]
    place: str
    spot: str
    # The columns that say "" outright, which only JSON and YAML can.
    blank: tuple[str, ...] = ()


def column_name(header: str) -> str:
    return header.translate(_INVISIBLE).strip()


def column_key(name: str) -> str:
    """A header folded for matching: `Expected Tools` and `expected-tools` are both `expected_tools`."""
    return re.sub(r"[\s-]+", "_", normalize("NFC", column_name(name)).lower())


def column_names(headers: Iterable[str], place: str) -> tuple[str, ...]:
    try:
        return _distinct_names(tuple(headers))
    except ValueError as error:
        raise InputError(f"{place}: {error}. Rename or remove one of them.") from None


@lru_cache(maxsize=256)
def _distinct_names(headers: tuple[str, ...]) -> tuple[str, ...]:
    names: dict[str, str] = {}
    for header in headers:
        key, name = column_key(header), column_name(header)
        if key in names:
            raise ValueError(f'the columns "{names[key]}" and "{name}" have the same name')
        names[key] = name
    return tuple(names.values())


def filled_cells(names: Iterable[str], values: Iterable[Any]) -> dict[str, Any]:
    return {name: value for name, value in zip(names, values, strict=True) if value is not None and value != ""}


def check_cell_sizes(values: Iterable[Any], place: str) -> None:
    for value in values:
        if isinstance(value, str) and len(value) > MAX_CELL_CHARACTERS:
            raise cell_too_large(place)


def cell_too_large(place: str) -> InputError:
    return InputError(f"{place}: a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters. Shorten it.")
