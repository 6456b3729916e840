"""The one reader for every table that users bring."""

import re
from collections.abc import Collection, Iterator
from pathlib import PurePath

from assay.errors import InputError
from assay.files.csv_rows import csv_rows
from assay.files.object_rows import json_rows, jsonl_rows, yaml_rows
from assay.files.row import Row, column_key
from assay.files.text import decode, open_binary, read_bytes

__all__ = ["Row", "column_key", "read_rows"]


def read_rows(location: str, columns: Collection[str]) -> Iterator[Row]:
    """The filled rows of the table at a local path or s3:// URI. `book.xlsx#Sheet` picks a sheet.

    `columns` are the names that the caller knows. They tell the header from a title above it, and settle the
    separator and the sheet. Where none is found, the rows come under the first plausible header.
    """
    known = frozenset(map(column_key, columns))
    sheet = None
    if in_workbook := re.fullmatch(r"(.*?\.xls[xm])#([^/\\]+)", location, re.IGNORECASE):
        location, sheet = in_workbook.groups()
    name = PurePath(location).name
    match PurePath(name).suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            yield from csv_rows(_read_text(location), name, known)
        case ".json":
            yield from json_rows(_read_text(location), name, known)
        case ".yaml" | ".yml":
            yield from yaml_rows(_read_text(location), name, known)
        case ".jsonl" | ".ndjson":
            with open_binary(location) as file:
                yield from jsonl_rows(file, name)
        case ".xlsx" | ".xlsm":
            from assay.files.xlsx_rows import xlsx_rows

            yield from xlsx_rows(read_bytes(location), name, sheet, known)
        case ".parquet":
            from assay.files.parquet_rows import parquet_rows

            with open_binary(location) as file:
                yield from parquet_rows(file, name)
        case _:
            # Opened first, since a folder or a mistyped path is the likelier cause.
            with open_binary(location):
                raise InputError(
                    f"{name}: tables are not read from this kind of file. "
                    "Save it as .csv, .tsv, .xlsx, .jsonl, .json, .yaml or .parquet."
                )


def _read_text(location: str) -> str:
    text = decode(read_bytes(location))
    if "\0" in text:
        raise InputError(
            f"{PurePath(location).name}: the file holds NUL bytes, so it is not plain text. "
            "Save it as UTF-8, or give it the ending of its real format, such as .xlsx."
        )
    # A table copied from a chat keeps its code fence, whose closing line would become a row.
    if text.startswith("```") and (body := text.rstrip()).endswith("\n```"):
        return body[body.index("\n") : -len("```")]
    return text
