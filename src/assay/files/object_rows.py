"""Rows of JSONL, JSON and YAML, where each row is an object."""

import io
import json
from collections.abc import Iterable, Iterator, Set
from functools import partial
from typing import Any, BinaryIO

from assay.errors import InputError, listed
from assay.files.json_text import parse_json
from assay.files.limits import MAX_CELL_CHARACTERS, MAX_LINE_CHARACTERS
from assay.files.row import Row, check_cell_sizes, column_key, column_names, filled_cells
from assay.files.yaml_text import load_yaml


def jsonl_rows(file: BinaryIO, name: str) -> Iterator[Row]:
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    # An undecodable byte is carried to the parser, so that the error can name its line.
    with io.TextIOWrapper(file, encoding, errors="surrogateescape") as text:
        try:
            yield from _line_rows(iter(partial(text.readline, MAX_LINE_CHARACTERS + 1), ""), name)
        except UnicodeDecodeError:
            raise InputError(f"{name}: the file is not valid {encoding} text. Save it as UTF-8.") from None


def json_rows(text: str, name: str, known: Set[str]) -> Iterator[Row]:
    try:
        data = parse_json(text) if text.strip() else None
    except json.JSONDecodeError as error:
        if error.msg == "Extra data" and text[error.pos] == "{" and "\n" not in text[: error.pos].strip():
            # pandas and Spark write JSONL under the ending .json.
            yield from _line_rows(text.split("\n"), name)
            return
        raise InputError(f"{name}, line {error.lineno}: {_syntax_fault(error)}. Correct it there.") from None
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None
    _, items = _find_items(data, name, known)
    yield from _item_rows(((f"item {number}", item) for number, item in enumerate(items, 1)), name)


def yaml_rows(text: str, name: str, known: Set[str]) -> Iterator[Row]:
    document = load_yaml(text, name)
    path, items = _find_items(document.data, name, known)
    yield from _item_rows(((f"line {document.line([*path, index])}", item) for index, item in enumerate(items)), name)


def _line_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        spot = f"line {number}"
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}, {spot}: the line is longer than the limit of {MAX_LINE_CHARACTERS:,} characters. "
                "Put each object on a line of its own."
            )
        # Joined files have a byte-order mark where each part starts.
        if not (line := line.lstrip("\ufeff").strip()):
            continue
        try:
            item = parse_json(line)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, {spot}: {_syntax_fault(error)}. Each line must hold one whole object; "
                "a file with one array belongs under the ending .json."
            ) from None
        except ValueError as error:
            raise InputError(f"{name}, {spot}: {error}.") from None
        row = _row(item, name, spot)
        if len(line) > MAX_CELL_CHARACTERS:
            check_cell_sizes(row.cells.values(), row.place)
        if row.cells:
            yield row


def _item_rows(items: Iterable[tuple[str, Any]], name: str) -> Iterator[Row]:
    for spot, item in items:
        if item is not None and (row := _row(item, name, spot)).cells:
            check_cell_sizes(row.cells.values(), row.place)
            yield row


def _row(item: Any, name: str, spot: str) -> Row:
    place = f"{name}, {spot}"
    if not isinstance(item, dict):
        found = "a list" if isinstance(item, list) else "a single value"
        raise InputError(f'{place}: this is {found}, not a row. Write each row as an object: {{"column": "value"}}.')
    cells = filled_cells(column_names(item, place), item.values())
    blank = tuple(key for key, value in item.items() if value == "") if len(cells) < len(item) else ()
    return Row(cells, place, spot, blank)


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
