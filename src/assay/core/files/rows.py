"""The one reader for every table that users bring: cases, recorded answers, labels and logs."""

import gzip
import re
import zlib
from collections.abc import Collection, Iterator, Set
from pathlib import PurePath
from typing import BinaryIO, cast

from assay.core.errors import InputError
from assay.core.files.csv_rows import csv_rows
from assay.core.files.limits import MEGABYTE
from assay.core.files.object_rows import is_json_lines, json_rows, jsonl_rows, yaml_rows
from assay.core.files.row import Row, column_key
from assay.core.files.text import decode, open_binary, read_whole, text_encoding

# Rotation puts a number or a date after the ending: app.jsonl.1, app.log-20260301.gz.
_ENDING = re.compile(r"(?i)\.(jsonl|ndjson|json|log|csv|tsv|txt|ya?ml|parquet|xls[xm])(?:[._-][\dT._:-]+)?(?:\.gz)?$")
_FORMATS = {"ndjson": "jsonl", "log": "jsonl", "tsv": "csv", "txt": "csv", "yml": "yaml", "xlsm": "xlsx"}


def ending_of(name: str) -> str | None:
    return found[1].lower() if (found := _ENDING.search(name)) else None


def format_of(name: str) -> str | None:
    """One of csv, jsonl, json, yaml, xlsx and parquet."""
    return (ending := ending_of(name)) and _FORMATS.get(ending, ending)


def split_sheet(location: str) -> tuple[str, str | None]:
    """`book.xlsx#Sheet` as the file and the sheet."""
    found = re.fullmatch(r"(?i)(.*?\.xls[xm])#([^/\\]+)", location)
    return (found[1], found[2]) if found else (location, None)


def read_rows(location: str, columns: Collection[str]) -> Iterator[Row]:
    """Like `scan_rows`, but the first row that can't be read is an InputError."""
    for row in scan_rows(location, columns):
        if row.fault:
            raise InputError(f"{row.place}: {row.fault}.")
        yield row


def scan_rows(location: str, columns: Collection[str], *, is_log: bool = False) -> Iterator[Row]:
    """Stream the filled rows of the table at a local path or s3:// URI. One that can't be read has a `fault`.

    `columns` are the names that the caller knows. They tell the header from a title above it, and settle the separator
    and the sheet. A log may be of any size and may still be growing. Raises InputError where no row can be read.
    """
    known = frozenset(map(column_key, columns))
    location, sheet = split_sheet(location)
    name = PurePath(location).name
    with open_binary(location) as stored:
        file = cast(BinaryIO, gzip.GzipFile(fileobj=stored)) if name.lower().endswith(".gz") else stored
        try:
            yield from _rows(file, name, sheet, known, is_log)
        except UnicodeError as error:
            raise InputError(f"{name}: the file is not valid text ({error}). Save it as UTF-8.") from None
        except (EOFError, zlib.error) as error:
            raise InputError(f"{name}: the file is damaged or unfinished ({error}). Export it again.") from None


def _rows(file: BinaryIO, name: str, sheet: str | None, known: Set[str], is_log: bool) -> Iterator[Row]:
    match format_of(name):
        case "csv":
            return csv_rows(file, _sample(file, name, is_log), name, known, is_log=is_log)
        case "jsonl":
            return jsonl_rows(file, name, is_log=is_log)
        case "json":
            sample = _sample(file, name, is_log)
            if is_json_lines(decode(sample)):
                return jsonl_rows(file, name, None if is_log else text_encoding(sample)[1], is_log=is_log)
            return json_rows(_unfenced(decode(read_whole(file, name) if is_log else sample)), name, known)
        case "yaml":
            return yaml_rows(_unfenced(decode(_sample(file, name, False))), name, known)
        case "xlsx":
            from assay.core.files.xlsx_rows import xlsx_rows

            return xlsx_rows(read_whole(file, name), name, sheet, known)
        case "parquet":
            from assay.core.files.parquet_rows import parquet_rows

            return parquet_rows(file, name)
    raise InputError(
        f"{name}: tables are not read from this kind of file. "
        "Save it as .csv, .tsv, .xlsx, .jsonl, .json, .yaml or .parquet."
    )


def _sample(file: BinaryIO, name: str, is_log: bool) -> bytes:
    """The text that shows how a file is written: a log's first lines, and all of any other file."""
    if is_log:
        top = file.read(MEGABYTE)
        return top if len(top) < MEGABYTE else top[: top.rfind(b"\n")]
    whole = read_whole(file, name)
    if b"\0" in whole and "\0" in decode(whole):
        raise InputError(
            f"{name}: the file holds NUL bytes, so it is not plain text. "
            "Save it as UTF-8, or give it the ending of its real format, such as .xlsx."
        )
    return whole


def _unfenced(text: str) -> str:
    """Without the code fence that comes with text from a chat."""
    if text.startswith("```") and (body := text.rstrip()).endswith("\n```"):
        return body[body.index("\n") : -len("```")]
    return text
