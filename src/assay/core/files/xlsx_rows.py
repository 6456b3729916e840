"""Rows of an Excel workbook."""

import io
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Set
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange

from assay.core.errors import InputError, listed, suggest
from assay.core.files.limits import MAX_HEADER_SEARCH_ROWS, MAX_XLSX_INFLATED_BYTES, MEGABYTE
from assay.core.files.row import GridRow, Header, Row, checked, column_key, count_known, find_header, tidy


@dataclass
class _Sheet:
    title: str
    grid: list[GridRow]
    header: GridRow
    merged: list[CellRange]
    # By row number. They count only in the table, not in a title or on another sheet.
    faults: dict[int, str]


class _Parser(WorkSheetParser):
    """openpyxl's public readers fill in every empty or merged cell, and show an uncalculated formula as empty."""

    def parse_cell(self, element: Any) -> Any:
        cell: Any = super().parse_cell(element)
        # A formula whose stored result is empty text has the type "str".
        if cell["value"] is None and cell["data_type"] != "str" and element.find(FORMULA_TAG) is not None:
            cell.update(data_type="e", value="a formula without a stored value")
        return cell


def xlsx_rows(data: bytes, name: str, title: str | None, known: Set[str]) -> Iterator[Row]:
    sheets = read_sheets(data, name, title, known)
    matching = [sheet for sheet in sheets if count_known(sheet.header, known)]
    if len(matching) > 1:
        raise InputError(
            f"{name}: several sheets hold such a table ({listed(sheet.title for sheet in matching)}). "
            f"Name one, as in {name}#{matching[0].title}."
        )
    if not sheets:
        return
    sheet = (matching or sheets)[0]
    name = f"{name}#{sheet.title}" if title else name
    for number, fault in sheet.faults.items():
        if number >= sheet.header.number:
            raise InputError(
                f"{name}, row {number}: {fault}. Let a spreadsheet program calculate and save it, or type the value."
            )
    _fill_merged(sheet, name)
    header = Header(sheet.header, name)
    yield from (checked(row) for number, cells in sheet.grid if (row := header.row(number, cells)))


def read_sheets(data: bytes, name: str, title: str | None, known: Set[str]) -> list[_Sheet]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_XLSX_INFLATED_BYTES:
                raise InputError(
                    f"{name}: the workbook unpacks to more than the limit of {MAX_XLSX_INFLATED_BYTES // MEGABYTE} MB. "
                    "Save the sheet as CSV."
                )
        # openpyxl warns about styles and extensions, which have no bearing on values.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
            if title is None:
                chosen = [each for each in book.worksheets if each.sheet_state == "visible"]
            elif not (chosen := [each for each in book.worksheets if column_key(each.title) == column_key(title)]):
                raise InputError(f'{name}: there is no sheet "{title}". {suggest(title, book.sheetnames)}')
            return [sheet for each in chosen if (sheet := _read_sheet(book, each, known))]
    except InputError:
        raise
    except Exception as error:
        # A damaged workbook fails in zipfile, zlib, the XML parser or openpyxl, with errors of a dozen types.
        raise InputError(
            f"{name}: this is no readable .xlsx workbook ({error}). Save it again as .xlsx, without a password."
        ) from None


def _read_sheet(book: Any, worksheet: Any, known: Set[str]) -> _Sheet | None:
    grid, faults = [], {}
    with worksheet._get_source() as source:
        parser: Any = _Parser(
            source,
            worksheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for number, parsed in parser.parse():
            if cells := {cell["column"]: value for cell in parsed if (value := _value(cell["value"])) != ""}:
                grid.append(GridRow(number, cells))
            for cell in parsed:
                if cell["data_type"] == "e":
                    faults[number] = f"cell {get_column_letter(cell['column'])}{number} holds {cell['value']}"
    if not grid:
        return None
    merged = [CellRange(each.ref) for each in parser.merged_cells.mergeCell] if parser.merged_cells else []
    return _Sheet(worksheet.title, grid, find_header(grid[:MAX_HEADER_SEARCH_ROWS], known), merged, faults)


def _value(value: Any) -> Any:
    match value:
        case None:
            return ""
        case str():
            return tidy(value.replace("_x000D_", "\r"))
        case float():
            # Excel shows 15 digits. The rest is noise from its arithmetic.
            shown = float(f"{value:.15g}")
            return int(shown) if shown.is_integer() else shown
        case datetime() if value.time() == time():
            return value.date().isoformat()
        case date() | time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return value


def _fill_merged(sheet: _Sheet, name: str) -> None:
    """A cell merged downwards holds for each of its rows. Across columns or the header, it has no one meaning."""
    grid, header = sheet.grid, sheet.header
    numbers = [row.number for row in grid]
    filled_until: dict[int, int] = {}
    for area in sorted(sheet.merged, key=lambda area: area.min_row):
        first, end, column = bisect_left(numbers, area.min_row), bisect_right(numbers, area.max_row), area.min_col
        if first == end or numbers[end - 1] <= header.number or column not in grid[first].cells:
            continue
        across = sum(column <= each <= area.max_col for each in header.cells) > 1
        overlaps = area.min_row <= filled_until.get(column, header.number)
        if across or overlaps:
            raise InputError(
                f"{name}, row {area.min_row}: the cells {area.coord} are merged, so it is unclear where their value "
                "belongs. Unmerge them, and give each cell its own value."
            )
        filled_until[column] = area.max_row
        for row in grid[first + 1 : end]:
            row.cells[column] = grid[first].cells[column]
