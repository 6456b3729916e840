"""One more row at the end of a CSV, JSONL, JSON or YAML file, written as the others are."""

import io
import json
import re
from collections.abc import Mapping, Set
from typing import Any

import yaml

from assay.core.files.cells import as_text
from assay.core.files.csv_rows import NO_SEPARATOR, csv_layout, csv_records
from assay.core.files.object_rows import is_json_lines
from assay.core.files.row import column_key
from assay.core.files.text import text_encoding

_FORMULA = re.compile(r"[=@]|[+-](?![\d.,]+$)")


def cell_text(value: Any) -> str:
    return as_text(value[0] if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str) else value)


def _line_end(text: str) -> str:
    return found[0] if (found := re.search(r"\r\n|\n|\r", text)) else "\n"


def _ended(text: str) -> str:
    return text if text.endswith(("\n", "\r")) else text + _line_end(text)


def _split(content: bytes) -> tuple[bytes, str, str]:
    mark, encoding = text_encoding(content)
    return mark, encoding, content[len(mark) :].decode(encoding)


def append_csv(content: bytes, name: str, known: Set[str], cells: Mapping[str, Any]) -> bytes:
    layout = csv_layout(content, known)
    assert layout.header
    mark, encoding, text = _split(content)
    body = io.StringIO(_ended(text)[len(layout.declaration) :], newline="")
    records = list(csv_records(body, layout.separator, strict=False))
    header = records[layout.header.number - 1]
    columns = [column_key(cell) for cell in header.cells]
    added = [column for column in cells if column_key(column) not in columns]
    is_one_column = layout.separator == NO_SEPARATOR
    separator = ("\t" if name.lower().endswith(".tsv") else ",") if is_one_column else layout.separator
    lines = []
    for record in records:
        line, own = record.text, record.cells
        if added and record.number >= header.number and any(own):
            start = line.rstrip("\r\n")
            more = added if own == header.cells else [""] * (len(columns) + len(added) - len(own))
            padding = "".join(separator + _quoted(cell, separator) for cell in more)
            line = (_quoted(own[0], separator) if is_one_column else start) + padding + line[len(start) :]
        lines.append(line)
    values = {column_key(column): cell_text(value) for column, value in cells.items()}
    row = separator.join(_quoted(values.get(key, ""), separator) for key in [*columns, *map(column_key, added)])
    return mark + "".join([layout.declaration, *lines, row, _line_end(header.text[-2:])]).encode(encoding)


def _quoted(text: str, separator: str) -> str:
    # After a space, a spreadsheet runs no formula. Cells are trimmed when they are read, so the case is the same.
    text = f" {text}" if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if re.search(rf'^ |["\r\n{re.escape(separator)}]', text) else text


def append_jsonl(content: bytes, cells: Mapping[str, Any]) -> bytes:
    mark, encoding, text = _split(content)
    return mark + (_ended(text) + json.dumps(cells, ensure_ascii=False) + _line_end(text)).encode(encoding)


def append_document(content: bytes, cells: Mapping[str, Any]) -> bytes:
    """JSON or YAML. The text is edited, never written anew, which keeps its comments and its layout."""
    mark, encoding, text = _split(content)
    if is_json_lines(text):
        return append_jsonl(content, cells)
    # YAML takes no tab where JSON does, and one sign for another keeps the positions.
    rows = _row_list(yaml.compose(text.replace("\t", " "), yaml.BaseLoader))
    place, addition = (_in_brackets if rows.flow_style else _in_block)(text, rows, cells)
    return mark + (text[:place] + addition.replace("\n", _line_end(text)) + text[place:]).encode(encoding)


def _row_list(root: Any) -> Any:
    nodes = [root] if isinstance(root, yaml.SequenceNode) else [node for _, node in root.value]
    lists = [node for node in nodes if isinstance(node, yaml.SequenceNode)]
    return next(node for node in lists if any(isinstance(item, yaml.MappingNode) for item in node.value))


def _in_brackets(text: str, rows: Any, cells: Mapping[str, Any]) -> tuple[int, str]:
    start, end = rows.value[-1].start_mark, rows.value[-1].end_mark
    before = text[start.index - start.column : start.index]
    inner = re.match(r"\{\s*\n([ \t]+)", text[start.index : end.index])
    item = json.dumps(cells, ensure_ascii=False, indent=inner[1].removeprefix(before) if inner else None)
    return end.index, f", {item}" if before.strip() else f",\n{item}".replace("\n", f"\n{before}")


def _in_block(text: str, rows: Any, cells: Mapping[str, Any]) -> tuple[int, str]:
    last = rows.value[-1]
    while isinstance(last, yaml.CollectionNode) and not last.flow_style:
        last = last.value[-1][1] if isinstance(last, yaml.MappingNode) else last.value[-1]
    # An alias has the position of its anchor, so then the list's own end is all there is to go by.
    end = last.end_mark if last.end_mark.index > rows.value[-1].start_mark.index else rows.end_mark
    place = end.index
    if end.column and (rest := re.compile(r"[^\r\n]*(?:\r\n|\n|\r)?").match(text, place)):
        place = rest.end()
    item = yaml.safe_dump([dict(cells)], allow_unicode=True, sort_keys=False, width=10**9)
    indent = " " * text[rows.start_mark.index - rows.start_mark.column :].partition("-")[0].count(" ")
    opening = "" if text[:place].endswith(("\n", "\r")) else "\n"
    return place, opening + re.sub(r"(?m)^(?=.)", indent, item)
