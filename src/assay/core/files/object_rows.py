"""Rows of JSONL, JSON and YAML, where each row is an object."""

import io
import json
import re
from collections.abc import Iterable, Iterator, Set
from typing import Any, BinaryIO

from assay.core.errors import InputError, listed
from assay.core.files.json_text import parse_json
from assay.core.files.limits import MAX_CELL_CHARACTERS, MAX_LINE_CHARACTERS
from assay.core.files.row import UNFINISHED, Row, checked, column_key, distinct_names, filled_cells
from assay.core.files.text import bounded_lines
from assay.core.files.yaml_text import load_yaml

_LINE_TOO_LONG = (
    f"the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters. Put each object on a line of its own"
)
_ONE_A_LINE = "Each line must hold one whole object; a file with one array belongs under the ending .json"


def is_json_lines(text: str) -> bool:
    """Whether a file that ends in .json holds an object on each line, as pandas and Spark write it."""
    return bool(re.match(r"\s*\{.*\}\s*\n\s*\{", text))


def jsonl_rows(file: BinaryIO, name: str, encoding: str | None = None, *, is_log: bool) -> Iterator[Row]:
    encoding = encoding or json.detect_encoding(file.read(4))
    file.seek(0)
    # An undecodable byte is carried to the parser, so that the fault can name its line.
    for number, whole in enumerate(bounded_lines(io.TextIOWrapper(file, encoding, errors="surrogateescape")), 1):
        # Joined files have a byte-order mark where each part starts, and a log that was cut short has NULs.
        if not (line := whole.lstrip("\ufeff\0").strip()):
            continue
        spot = f"line {number}"
        try:
            if len(whole) > MAX_LINE_CHARACTERS:
                raise ValueError(_LINE_TOO_LONG)
            row = _row(parse_json(line), name, spot)
        except json.JSONDecodeError as error:
            fault = UNFINISHED if is_log and not whole.endswith("\n") else f"{_syntax_fault(error)}. {_ONE_A_LINE}"
            row = Row({}, f"{name}, {spot}", spot, fault=fault)
        except ValueError as error:
            row = Row({}, f"{name}, {spot}", spot, fault=str(error))
        row = checked(row) if len(line) > MAX_CELL_CHARACTERS else row
        row.text = line if row.fault else ""
        if row.fault or row.cells or (is_log and row.blank):
            yield row


def json_rows(text: str, name: str, known: Set[str]) -> Iterator[Row]:
    try:
        data = parse_json(text) if text.strip() else None
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: {_syntax_fault(error)}. Correct it there.") from None
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None
    _, items = _find_items(data, name, known)
    yield from _item_rows(((f"item {number}", item) for number, item in enumerate(items, 1)), name)


def yaml_rows(text: str, name: str, known: Set[str]) -> Iterator[Row]:
    document = load_yaml(text, name)
    path, items = _find_items(document.data, name, known)
    yield from _item_rows(((f"line {document.line([*path, index])}", item) for index, item in enumerate(items)), name)


def _item_rows(items: Iterable[tuple[str, Any]], name: str) -> Iterator[Row]:
    for spot, item in items:
        if item is not None and ((row := _row(item, name, spot)).cells or row.fault):
            yield checked(row)


def _row(item: Any, name: str, spot: str) -> Row:
    row = Row({}, f"{name}, {spot}", spot)
    if not isinstance(item, dict):
        found = "a list" if isinstance(item, list) else "a single value"
        row.fault = f'this is {found}, not a row. Write each row as an object: {{"column": "value"}}'
        return row
    try:
        names = distinct_names(tuple(item))
    except ValueError as error:
        row.fault = str(error)
        return row
    row.cells = filled_cells(names, item.values())
    if len(row.cells) < len(item):
        row.blank = tuple(name for name, value in zip(names, item.values(), strict=True) if value == "")
    return row


def _syntax_fault(error: json.JSONDecodeError) -> str:
    return f"this is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"


def _find_items(data: Any, name: str, known: Set[str]) -> tuple[list[str], list[Any]]:
    """The list of rows and the path to it: the whole document, or its one list of objects."""
    if data is None or isinstance(data, list):
        return [], data or []
    lists = {key: value for key, value in data.items() if isinstance(value, list)} if isinstance(data, dict) else {}
    tables = [key for key, items in lists.items() if any(isinstance(item, dict) for item in items)]
    if len(tables) == 1:
        return tables, lists[tables[0]]
    if tables:
        raise InputError(f"{name}: there are several lists of objects ({listed(tables)}). Keep one in each file.")
    if any(not items and column_key(key) not in known for key, items in lists.items()):
        return [], []
    raise InputError(f"{name}: the file holds no list of objects. Write a list with one object for each row.")
