"""Reading a file of workflow figures: a column for each figure, or the columns `figure` and `value`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

from assay.core.errors import InputError, listed, suggest
from assay.core.files.cells import as_text, says_nothing
from assay.core.files.dates import read_date, read_dates
from assay.core.files.numbers import find_numbers, notation_of, read_number, settle_notation
from assay.core.files.row import Row, column_key
from assay.core.files.rows import read_rows
from assay.core.formatting import counted
from assay.core.hashing import new_id
from assay.store.store import Store, current_user
from assay.store.tables import WORKFLOW

PERIOD_COLUMNS = ("period", "date", "week", "month", "quarter")
_REMARKS = ("note", "notes", "comment", "comments", "remarks")
_USUAL_FIGURES = ("manual_lookups", "handling_time")


def import_workflow(store: Store, eval_name: str, location: str, locale: str | None, higher: Sequence[str]) -> str:
    """Stores the whole file or nothing, and says what it stored."""
    rows = list(read_rows(location, (*PERIOD_COLUMNS, *_USUAL_FIGURES, "figure", "value")))
    cells = [cell for row in rows for cell in _figure_cells(row)]
    figures = {figure for _, _, figure, cell in cells if re.search(r"\d", as_text(cell))} - set(_REMARKS)
    ignored = sorted({figure for _, _, figure, _ in cells} - figures)
    if not (cells := [cell for cell in cells if cell[2] in figures]):
        raise InputError(f'{PurePath(location).name} holds no figures. Give it a "period" and a column for each.')
    notation = notation_of(locale) if locale else settle_notation(v for *_, v in cells if isinstance(v, str))
    for name in set(map(column_key, higher)) - figures:
        raise InputError(f'--higher-is-better: there is no figure "{name}". {suggest(name, sorted(figures))}')
    starts = [_first_day(period) for _, period, _, _ in cells]
    settled: list[datetime] = []
    # Where the column can't be read as a whole, the rows are read one by one, to name the one at fault.
    with suppress(ValueError):
        settled = read_dates(starts, locale)
    made = {"eval": eval_name, "at": datetime.now(UTC), "by": current_user()}
    found: dict[tuple[datetime, str], dict[str, Any]] = {}
    for index, (row, _, figure, cell) in enumerate(cells):
        try:
            period = settled[index] if settled else read_date(starts[index], locale)
        except ValueError as error:
            raise InputError(f"{row.place}: the period {error}.") from None
        try:
            value = float(read_number(cell, notation))
        except ValueError as error:
            fix = "" if find_numbers(as_text(cell)) else " Write one number, a time in minutes, or leave it empty."
            raise InputError(f"{row.place}: {figure}: {error}.{fix}") from None
        entry = made | {"period": period, "figure": figure, "value": value, "spot": row.spot}
        entry["higher_is_better"] = figure in map(column_key, higher) if higher else None
        if (first := found.setdefault((period, figure), entry))["value"] != value:
            raise InputError(f"{row.place}: {figure} has another value for this period in {first['spot']}. Keep one.")
    store.add(WORKFLOW, eval_name, new_id(), list(found.values()))
    return f"Imported {counted(len(found), 'value')}." + f" Left out as text: {listed(ignored)}." * bool(ignored)


def _figure_cells(row: Row) -> Iterator[tuple[Row, str, str, Any]]:
    cells = {column_key(name): value for name, value in row.cells.items()}
    periods = [as_text(cells.pop(name)) for name in PERIOD_COLUMNS if name in cells]
    if not periods:
        raise InputError(f'{row.place}: it has no "period" (only: {listed(cells)}). Add one, or remove the row.')
    if "figure" in cells:
        cells = {column_key(as_text(cells["figure"])): cells["value"]} if "value" in cells else {}
    return ((row, periods[0].strip(), figure, cell) for figure, cell in cells.items() if not says_nothing(cell))


def _first_day(period: str) -> str:
    """A month, week or quarter as a date. Anything else is left as it is."""
    if not (year := re.fullmatch(r"((?:19|20)\d\d)(\D*\d{0,2})|(\D*\d{0,2}\D+)((?:19|20)\d\d)", period)):
        return period
    number, rest = year[1] or year[4], (year[2] or year[3] or "1").strip(" ./,-").lower()
    if week := re.fullmatch(r"(?:w|week|kw|uge) ?(\d\d?)", rest):
        return f"{number}-W{int(week[1]):02}-1"
    if quarter := re.fullmatch(r"q([1-4])", rest):
        rest = str(int(quarter[1]) * 3 - 2)
    if rest.isdecimal():
        return f"{number}-{int(rest):02}-01"
    return f"1 {rest} {number}" if rest.isalpha() else period
