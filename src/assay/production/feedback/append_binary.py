"""One more row at the end of a workbook's sheet or a Parquet file."""

import io
import re
import zipfile
from collections.abc import Mapping, Set
from typing import Any
from xml.dom import minidom

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from openpyxl.utils import column_index_from_string, get_column_letter

from assay.core.files.cells import as_text
from assay.core.files.row import column_key, count_known
from assay.core.files.xlsx_rows import read_sheets
from assay.production.feedback.append_text import cell_text


def append_xlsx(content: bytes, name: str, title: str | None, known: Set[str], cells: Mapping[str, Any]) -> bytes:
    """Only the sheet's own XML is touched: saving with openpyxl would drop charts, pictures and formulas' results."""
    sheets = read_sheets(content, name, title, known)
    sheet = next((each for each in sheets if count_known(each.header, known)), sheets[0])
    worksheet: Any = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[sheet.title]
    columns = {column_key(as_text(cell)): column for column, cell in sheet.header.cells.items()}
    last_row = max([sheet.grid[-1].number, *(area.max_row for area in sheet.merged)])
    written = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(written, "w") as new:
        page = minidom.parseString(old.read(worksheet._worksheet_path))
        for heading, value in cells.items():
            if column_key(heading) not in columns:
                columns[column_key(heading)] = max(columns.values()) + 1
                _put(page, sheet.header.number, columns[column_key(heading)], heading)
            _put(page, last_row + 1, columns[column_key(heading)], cell_text(value))
        # It is optional, and a reader that trusts it would miss the new cells.
        for dimension in page.getElementsByTagNameNS("*", "dimension"):
            dimension.parentNode.removeChild(dimension)  # type: ignore[union-attr]
        for part in old.infolist():
            new.writestr(part, page.toxml("utf-8") if part.filename == worksheet._worksheet_path else old.read(part))
    return written.getvalue()


def _put(page: Any, row_number: int, column: int, text: str) -> None:
    """An inline string, which is never a formula."""
    data = page.getElementsByTagNameNS("*", "sheetData")[0]

    def element(tag: str) -> Any:
        return page.createElementNS(data.namespaceURI, f"{data.prefix}:{tag}" if data.prefix else tag)

    def child_at(parent: Any, tag: str, position: int, reference: str) -> Any:
        own = 0
        for child in (node for node in parent.childNodes if node.localName == tag):
            found = re.match(r"\d+|[A-Z]+", child.getAttribute("r"))
            own = own + 1 if not found else int(found[0]) if tag == "row" else column_index_from_string(found[0])
            if own == position:
                return child
            if own > position:
                break
        else:
            child = None
        (made := element(tag)).setAttribute("r", reference)
        return parent.insertBefore(made, child)

    row = child_at(data, "row", row_number, str(row_number))
    if row.hasAttribute("spans"):
        row.removeAttribute("spans")
    cell = child_at(row, "c", column, f"{get_column_letter(column)}{row_number}")
    cell.childNodes.clear()
    cell.setAttribute("t", "inlineStr")
    cell.appendChild(element("is")).appendChild(element("t")).appendChild(page.createTextNode(text))


def append_parquet(content: bytes, cells: Mapping[str, Any]) -> bytes:
    table = pq.read_table(pa.BufferReader(content))
    values = {column_key(name): value for name, value in cells.items()}
    for name in cells:
        if column_key(name) not in map(column_key, table.column_names):
            table = table.append_column(name, pa.nulls(len(table), pa.string()))
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if (value := values.get(column_key(name))) is not None and pa.types.is_null(column.type):
            column = column.cast(pa.string())
        columns[name] = pa.chunked_array([*column.chunks, _cell(name, value, column.type)])
    sink = pa.BufferOutputStream()
    # pandas's notes on the old rows, such as their number, would now be wrong.
    notes = {key: note for key, note in (table.schema.metadata or {}).items() if key != b"pandas"}
    pq.write_table(pa.table(columns, metadata=notes), sink)
    return bytes(sink.getvalue())


def _cell(name: str, value: Any, kind: Any) -> Any:
    try:
        if value is None:
            return pa.nulls(1, kind)
        if pa.types.is_nested(kind):
            return pa.array([[value] if isinstance(value, str) else value], kind)
        return pa.array([cell_text(value)]).cast(kind)
    except pa.ArrowException, TypeError:
        raise ValueError(f'its column "{name}" holds only {kind}') from None
