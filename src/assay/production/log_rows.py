"""A log's rows as a stream, in which a broken line is a row with a fault and doesn't stop the rest."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO, TextIO, cast

from assay.errors import InputError
from assay.files.cells import as_text
from assay.files.grid import tidy
from assay.files.json_text import parse_json
from assay.files.limits import MAX_CELL_CHARACTERS, MEGABYTE
from assay.files.row import column_key, column_names
from assay.files.rows import read_rows
from assay.files.text import open_binary
from assay.production.csv_layout import csv_layout, csv_records
from assay.production.log_files import LogFile

_TOO_LONG = f"it is longer than the limit of {MAX_CELL_CHARACTERS:,} characters"
_UNFINISHED = "it breaks off. If it was still being written, it is read once it is whole"


@dataclass(slots=True)
class LogRow:
    spot: str
    cells: dict[str, Any] = field(default_factory=dict)
    fault: str = ""
    # Of a row with a fault.
    text: str = ""
    # The last row of a CSV file without a final line end, whose last cell may yet grow.
    is_open: bool = False
    # Of a CSV row: the cells before the last.
    opening: list[str] | None = None


def log_rows(log: LogFile, known: Set[str]) -> Iterator[LogRow]:
    """Raises InputError where the file as a whole can't be read."""
    if log.ending in ("jsonl", "ndjson", "log", "json", "csv", "tsv"):
        with open_binary(log.location) as stored:
            file = cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if log.name.lower().endswith(".gz") else stored
            try:
                top = file.read(MEGABYTE)
                file.seek(0)
                if log.ending in ("csv", "tsv"):
                    yield from _csv_rows(file, top, log.name, known)
                    return
                if log.ending != "json" or _is_json_lines(top):
                    yield from _json_rows(file, top)
                    return
            except (EOFError, UnicodeError, zlib.error) as error:
                raise InputError(f"{log.name}: the file is damaged or unfinished ({error}). Export it again.") from None
    yield from (LogRow(row.spot, row.cells) for row in read_rows(log.location, known))


def _is_json_lines(top: bytes) -> bool:
    lines = top.decode(json.detect_encoding(top), "ignore").split("\n", 2)
    return len(lines) > 1 and all(line.startswith("{") for line in lines[:2])


def _lines(text: TextIO) -> Iterator[str]:
    """A line past the limit is cut there, and its rest is passed over without being held."""
    read = partial(text.readline, MAX_CELL_CHARACTERS + 1)
    for line in iter(read, ""):
        rest = line
        while len(rest) > MAX_CELL_CHARACTERS and not rest.endswith("\n"):
            rest = read()
        yield line


def _json_rows(file: BinaryIO, top: bytes) -> Iterator[LogRow]:
    text = io.TextIOWrapper(file, json.detect_encoding(top), errors="surrogateescape")
    for number, whole in enumerate(_lines(text), 1):
        if not (line := whole.lstrip("\ufeff\0").strip()):
            continue
        row = LogRow(f"line {number}")
        try:
            if len(whole) > MAX_CELL_CHARACTERS:
                raise ValueError(_TOO_LONG)
            if not isinstance(item := parse_json(line), dict):
                raise ValueError('it is no object, as in {"input": "…", "output": "…"}')
            named = zip(column_names(item, "its keys"), item.values(), strict=True)
            row.cells = {name: value for name, value in named if value is not None}
        except json.JSONDecodeError as error:
            row.fault = f"it is not valid JSON (column {error.colno})" if whole.endswith("\n") else _UNFINISHED
        except (ValueError, InputError) as error:
            row.fault = str(error)
        if row.fault:
            row.text = line
        if row.fault or row.cells:
            yield row


def _csv_rows(file: BinaryIO, top: bytes, name: str, known: Set[str]) -> Iterator[LogRow]:
    layout = csv_layout(top if len(top) < MEGABYTE else top[: top.rfind(b"\n")], name, known)
    if not (header := layout.header):
        return
    names = dict(zip(header.cells, column_names(map(as_text, header.cells.values()), name), strict=True))
    keys = [column_key(text) for text in names.values()]
    file.seek(len(layout.byte_order_mark))
    text = io.TextIOWrapper(file, layout.encoding, errors="surrogateescape", newline="")
    text.read(len(layout.declaration))
    for record in csv_records(_lines(text), layout.separator):
        cells = {column: cell for column, raw in enumerate(record.cells or (), 1) if (cell := tidy(raw))}
        is_header = len(cells) == len(keys) and all(
            column_key(cell[:200]) == key for cell, key in zip(cells.values(), keys, strict=True)
        )
        if record.number <= header.number or is_header or (record.cells is not None and not cells):
            continue
        row = LogRow(f"row {record.number}", is_open=not record.text.endswith(("\n", "\r")))
        if len(record.text) > MAX_CELL_CHARACTERS:
            row.fault = _TOO_LONG
        elif row.is_open and len(record.cells or ()) < max(names):
            row.fault = _UNFINISHED
        elif record.cells is None:
            row.fault = "a cell starts with a quote that is not closed at the cell's end"
        elif any(column > 1 for column in cells.keys() - names.keys()):
            row.fault = "it has more cells than the header. Put quotes around a cell that holds the separator"
        elif record.text.encode(errors="ignore").decode() != record.text:
            row.fault = f"it is not {layout.encoding} text, as the start of the file is"
        if row.fault:
            row.text = record.text.strip()
        else:
            row.cells = {names[column]: cell for column, cell in cells.items() if column in names}
            row.opening = (record.cells or [])[:-1]
        yield row
