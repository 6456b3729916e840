import csv
import io
import json
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from assay.core.errors import InputError
from assay.core.files.rows import read_rows

KNOWN = ["id", "input", "expected", "source"]
ROWS = [
    {"id": "007", "input": 'Größe; "æøå", ok?', "expected": "N/A"},
    {"id": "no", "input": "| a | b |\n|---|---|", "expected": '{"a": [1, 2]}'},
    {"id": "None", "input": "{{ 7*7 }} {# ${HOME}"},
]
GRID = [["id", "input", "expected"], *([row.get(name, "") for name in KNOWN[:3]] for row in ROWS)]
UNTIDY = [
    ["Fälle, Stand April"],
    ["Source", "CRM"],
    [],
    *(["", *row, ""] for row in [*GRID[:2], [], GRID[0], *GRID[2:]]),
]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


def as_csv(grid, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(grid)
    return text.getvalue()


def as_xlsx(*grids, merge=None):
    book = openpyxl.Workbook()
    for number, grid in enumerate(grids, 1):
        sheet = book.create_sheet(f"Tab {number}")
        for row in grid:
            sheet.append(row)
        if merge:
            sheet.merge_cells(merge)
    book.save(data := io.BytesIO())
    return data.getvalue()


def as_parquet(table):
    pq.write_table(table, data := io.BytesIO())
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(name, content):
        (tmp_path / name.partition("#")[0]).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows(str(tmp_path / name), KNOWN))

    return read


FORMS = {
    "clean.csv": (as_csv(GRID), "row 2"),
    "german.csv": (as_csv(UNTIDY, ";").encode("cp1252"), "row 5"),
    "marked.CSV": (as_csv(UNTIDY, ";").encode("utf-8-sig"), "row 5"),
    "declared.csv": ("sep=|\n" + as_csv(GRID, "|"), "row 2"),
    "mac.csv": (as_csv(GRID).replace("\r\n", "\n").replace("\n", "\r"), "row 2"),
    "aligned.csv": (as_csv(GRID).replace('007,"', '007 ,  "').replace('",N/A', '"  , N/A'), "row 2"),
    "pandas.csv": (as_csv([number or "", *row] for number, row in enumerate(GRID)), "row 2"),
    "fenced.csv": (f"```csv\n{as_csv(GRID)}```\n", "row 3"),
    "unicode.tsv": (as_csv(GRID, "\t").encode("utf-16"), "row 2"),
    "book.xlsx": (as_xlsx([["Notes"]], UNTIDY), "row 5"),
    "lines.jsonl": ("\n" + JSONL, "line 2"),
    "windows.ndjson": (JSONL.replace("\n", "\r\n").encode("utf-16"), "line 1"),
    "lines.json": (JSONL, "line 1"),
    "wrapped.json": (json.dumps({"id": "v1", "tags": ["a"], "cases": ROWS}), "item 1"),
    "cases.yaml": ("cases:\n" + "".join(f"- {line}\n" for line in JSONL.splitlines()).replace('"no"', "no"), "line 2"),
    "cases.parquet": (as_parquet(pa.Table.from_pylist(ROWS)), "row 1"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_clean_rows(read, name):
    content, spot = FORMS[name]
    rows = read(name, content)
    assert [row.cells for row in rows] == ROWS
    assert (rows[0].place, rows[0].spot) == (f"{name}, {spot}", spot)


READINGS = {
    "one-column.csv": ("Input\nIs 1,5 more; or less?\n", [{"Input": "Is 1,5 more; or less?"}]),
    "unknown.csv": ("Title\nFrage;Antwort\na;input\n", [{"Frage": "a", "Antwort": "input"}]),
    "names-as-data.csv": ("input,b\nx,y\nid,source\n", [{"input": "x", "b": "y"}, {"input": "id", "b": "source"}]),
    "empty.csv": ("", []),
    "exact.jsonl": ('{" id ": 123456789012345678901, "a": NaN, "b": ""}', [{"id": 123456789012345678901}]),
    "big.jsonl": ('{"id": 123456789012345678901}', [{"id": 123456789012345678901}]),
    "typed.xlsx": (
        as_xlsx([["id", "a", "b", "c", "d"], [5.0, 0.1 + 0.2, False, date(2026, 4, 3), datetime(2026, 4, 3, 9)]]),
        [{"id": 5, "a": 0.3, "b": False, "c": "2026-04-03", "d": "2026-04-03T09:00:00"}],
    ),
    "merged.xlsx": (as_xlsx([["id", "a"], [1, "x"], [2]], merge="B2:B3"), [{"id": 1, "a": "x"}, {"id": 2, "a": "x"}]),
    "two.xlsx#tab 2": (as_xlsx([["id"], [1]], [["id"], [2]]), [{"id": 2}]),
    "typed.parquet": (
        as_parquet(
            pa.table(
                {
                    "a": [Decimal("1.500")],
                    "b": [[{"on": date(2026, 4, 3)}]],
                    "c": pa.array([0.1], pa.float32()),
                    "d": [float("nan")],
                }
            )
        ),
        [{"a": 1.5, "b": [{"on": "2026-04-03"}], "c": 0.1}],
    ),
}


@pytest.mark.parametrize("name", READINGS)
def test_particular_readings(read, name):
    content, cells = READINGS[name]
    assert [row.cells for row in read(name, content)] == cells


FAULTS = {
    "twice.csv": ("input,Input \na,b\n", 'row 1: the columns "input" and "Input"'),
    "wide.csv": ("input,expected\nprice,18,50\n", 'row 2: "50" is in column 3'),
    "open.csv": ('id,input\n1,"open\n2,b\n', "row 2: a cell starts with a quote"),
    "closed-later.csv": ('id,input\n1,"open\n2,"b"\n', "row 2: a cell starts with a quote"),
    "workbook.csv": (as_xlsx(GRID), "not plain text"),
    "twice.jsonl": ('{"id": 1}\n{"id": 1, "id": 2}', 'line 2: an object has the key "id" twice'),
    "cut.jsonl": ('{"id": 1}\n{"id": ', "line 2: this is not valid JSON"),
    "latin.jsonl": (JSONL.encode("cp1252"), "line 1.*UTF-8"),
    "values.json": ('["a"]', "item 1: this is a single value"),
    "several.json": (json.dumps({"dev": ROWS, "test": ROWS}), r"several lists of objects \(dev, test\)"),
    "formula.xlsx": (as_xlsx([["id"], ["=1+1"]]), "cell A2 holds a formula without a stored value"),
    "error.xlsx": (as_xlsx([["id"], ["#N/A"]]), "cell A2 holds #N/A"),
    "across.xlsx": (as_xlsx(GRID, merge="A2:B2"), "A2:B2 are merged"),
    "header.xlsx": (as_xlsx(GRID, merge="A1:A2"), "A1:A2 are merged"),
    "two.xlsx": (as_xlsx(GRID, GRID), "as in two.xlsx#Tab 1"),
    "one.xlsx#Other": (as_xlsx(GRID), 'no sheet "Other"'),
    "text.xlsx": ("id\n1", "no readable .xlsx"),
    "text.parquet": ("id\n1", "no readable Parquet"),
    "old.xls": ("", "Save it as"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_faults_name_place_and_cause(read, name):
    content, message = FAULTS[name]
    with pytest.raises(InputError, match=message):
        read(name, content)


def test_missing_file_and_folder(tmp_path):
    for location, message in ((tmp_path / "none.csv", "no such file"), (tmp_path, "a folder")):
        with pytest.raises(InputError, match=message):
            list(read_rows(str(location), KNOWN))


def test_s3(s3_server, bucket):
    for name in ("german.csv", "book.xlsx", "lines.jsonl", "cases.parquet"):
        s3_server.client.put_object(Bucket=bucket.removeprefix("s3://"), Key=f"sets/{name}", Body=FORMS[name][0])
        assert [row.cells for row in read_rows(f"{bucket}/sets/{name}", KNOWN)] == ROWS
    for key, message in (("none.csv", "no such file"), ("sets", "a folder")):
        with pytest.raises(InputError, match=message):
            list(read_rows(f"{bucket}/{key}", KNOWN))
