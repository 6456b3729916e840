"""A review as a sheet to fill in elsewhere. Only `ref`, the verdicts, the notes and the labeller are read back."""

import csv
import io
import re
from collections import defaultdict
from pathlib import Path, PurePath

from assay.calibration.label_file import labeller_in, note_in, verdict_in
from assay.calibration.labels import Label
from assay.calibration.review import Item, Review
from assay.core.errors import InputError, listed
from assay.core.files.cells import as_text
from assay.core.files.row import Row, column_key
from assay.core.files.rows import read_rows
from assay.core.files.text import write_whole
from assay.evals.judge.graded import Scale

_QUESTION, _VERDICT, _GRADE, _NOTE = " (question)", " (yes/no)", " (grade)", " (note)"
# Excel holds 32,767 UTF-16 units in a cell.
_LONGEST_CELL = 32_000
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_sheet(items: list[Item], path: Path) -> None:
    writers = {".xlsx": _xlsx, ".csv": _csv}
    if path.suffix.lower() not in writers:
        raise InputError(f"{path.name}: a sheet is written as .xlsx or .csv. Give it one of those endings.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels. Give another name, or delete it first.")
    materials = [item.material for item in items]
    tags = sorted(dict.fromkeys(tag for material in materials for tag in material), key=lambda tag: tag == "answer")
    ends = {name: _GRADE if item.grades(name) else _VERDICT for item in items for name in item.questions}
    headers = [name + end for name in ends for end in (_QUESTION, ends[name])]
    rows = [[*tags, *headers, "labeller", *(name + _NOTE for name in ends), "ref"]]
    for item, material in zip(items, materials, strict=True):
        asked = [cell for name in ends for cell in (item.questions.get(name, "(does not apply)"), "")]
        rows.append([*(material.get(tag, "") for tag in tags), *asked, *[""] * (1 + len(ends)), item.ref])
    write_whole(path, writers[path.suffix.lower()]([[_fitted(cell) for cell in row] for row in rows]))


def _fitted(text: str) -> str:
    units = _NOT_IN_XML.sub("\ufffd", text).encode("utf-16-le")
    cut = " … (cut off here: the review page shows all of it)" if len(units) > 2 * _LONGEST_CELL else ""
    return units[: 2 * _LONGEST_CELL].decode("utf-16-le", "ignore") + cut


def _csv(rows: list[list[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(
        [f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell for cell in row] for row in rows
    )
    # Without the byte-order mark, Excel reads UTF-8 as its local code page.
    return text.getvalue().encode("utf-8-sig")


def _xlsx(rows: list[list[str]]) -> bytes:
    from openpyxl import Workbook
    from openpyxl.styles import Alignment, Font, PatternFill
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    book = Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = "review", "A2"
    choices = DataValidation(type="list", formula1='"yes,no"', allow_blank=True)
    sheet.add_data_validation(choices)
    wrapped, bold, to_fill = Alignment(wrap_text=True, vertical="top"), Font(bold=True), PatternFill("solid", "FFF6D6")
    for column, (header, *texts) in enumerate(zip(*rows, strict=True), 1):
        letter, is_verdict = get_column_letter(column), header.endswith(_VERDICT)
        is_input = is_verdict or header == "labeller" or header.endswith((_GRADE, _NOTE))
        sheet.column_dimensions[letter].width = (
            30 if header.endswith((_QUESTION, _NOTE, "ref")) else 16 if is_input else 55
        )
        if is_verdict:
            choices.add(f"{letter}2:{letter}{len(rows)}")
        for number, text in enumerate([header, *texts], 1):
            cell = sheet.cell(number, column, text or None)
            # openpyxl takes text that starts with = for a formula.
            cell.data_type, cell.alignment, cell.quotePrefix = "s", wrapped, text.startswith(("=", "+", "-", "@"))
            if number == 1:
                cell.font = bold
            elif is_input:
                cell.fill = to_fill
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def import_sheet(review: Review, location: str) -> int:
    """Saves all of its labels or, where a row is faulty, none. Those that are saved already are passed over."""
    headers = {name: name + (_GRADE if isinstance(each, Scale) else _VERDICT) for name, each in review.criteria.items()}
    columns = {column_key(header): name for name, header in headers.items()}
    rows = [
        Row({column_key(name): value for name, value in row.cells.items()}, row.place, row.spot)
        for row in read_rows(location, ["ref", "labeller", *columns])
    ]
    filled = [(row, said) for row in rows if (said := _verdicts(row, columns, review))]
    if not filled:
        under = listed(f'"{header}"' for header in headers.values())
        raise InputError(f"{PurePath(location).name} holds no labels. Write your verdicts under {under}, and save it.")
    items = _items(review, [row for row, _ in filled])
    # People write their name once, not in every row.
    names = {name for row in rows if (name := labeller_in(row.cells))}
    default = names.pop() if len(names) == 1 else review.by
    labels: dict[str, dict[tuple[str, str], tuple[Item, Label]]] = defaultdict(dict)
    for (row, said), item in zip(filled, items, strict=True):
        for name in said.keys() - item.questions.keys():
            raise InputError(f"{row.place}: {name} does not apply to this answer. Leave it blank.")
        by = labeller_in(row.cells) or default
        for name in said:
            labels[by][item.key, name] = item, item.label(name, said[name], by, note_in(row.cells, name))
    given = {by: review.given(items, by) for by in labels}
    return review.save(
        (item, key[1], label)
        for by, own in labels.items()
        for key, (item, label) in own.items()
        if key not in given[by] or (given[by][key].said, given[by][key].note) != (label.said, label.note)
    )


def _verdicts(row: Row, columns: dict[str, str], review: Review) -> dict[str, bool | int]:
    said = {name: verdict_in(row.cells.get(c), review.criteria[name], name, row.place) for c, name in columns.items()}
    return {name: verdict for name, verdict in said.items() if verdict is not None}


def _items(review: Review, rows: list[Row]) -> list[Item]:
    refs = [as_text(row.cells.get("ref")).strip() for row in rows]
    found, items = review.by_refs(refs), []
    for row, ref in zip(rows, refs, strict=True):
        if ref not in found:
            raise InputError(
                f"{row.place}: its ref names no answer of {review.subject}. "
                "Import the sheet with the run or eval that it was made from, and leave the ref column as it was."
            )
        items.append(found[ref])
    return items
