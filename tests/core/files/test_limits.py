import json
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from assay.core.files import limits
from assay.core.files.rows import read_rows

READ_UNDER_CAP = """
import json, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from pathlib import Path
from assay.core.errors import InputError
from assay.core.files.rows import read_rows

refusals = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        list(read_rows(str(path), ["input"]))
    except InputError as error:
        refusals[path.name] = str(error)
print(json.dumps(refusals))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory cap")
@pytest.mark.slow
def test_input_past_a_limit_is_refused_under_a_memory_cap(tmp_path):
    levels = (f"a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 9)}]\n" for level in range(1, 12))
    (tmp_path / "aliases.yaml").write_text("a0: &a0 x\n" + "".join(levels))
    (tmp_path / "long-aliases.yaml").write_text(f"- &a {'x' * 1_000_000}\n" + "- *a\n" * 1000)
    for name in ("deep.yaml", "deep.json", "deep.jsonl"):
        (tmp_path / name).write_text("[" * 100_000 + "]" * 100_000)
    (tmp_path / "nested.jsonl").write_text('{"input":' * 150 + "1" + "}" * 150)
    (tmp_path / "cell.csv").write_text("input\n" + "x" * (limits.MAX_CELL_CHARACTERS + 1))
    for name in ("huge.csv", "endless.jsonl"):
        with open(tmp_path / name, "wb") as file:
            file.write(b'{"input": "')
            file.truncate(limits.MAX_FILE_BYTES + 1)
    with (
        zipfile.ZipFile(tmp_path / "inflates.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(limits.MAX_XLSX_INFLATED_BYTES // limits.MEGABYTE + 1):
            part.write(b" " * limits.MEGABYTE)
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["XFD1048576"] = "input", "a", "stray"
    book.save(tmp_path / "far.xlsx")

    done = subprocess.run([sys.executable, "-c", READ_UNDER_CAP, tmp_path], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    refusals = json.loads(done.stdout)
    assert refusals.keys() == {path.name for path in tmp_path.iterdir()}
    assert 'row 1048576: "stray"' in refusals.pop("far.xlsx")
    assert [message for message in refusals.values() if "the limit of" not in message] == []


def test_a_cell_of_ten_megabytes_is_read(tmp_path):
    cell = "x" * 10 * limits.MEGABYTE
    (tmp_path / "cases.csv").write_text(f"id,input\n1,{cell}\n")
    [row] = read_rows(str(tmp_path / "cases.csv"), ["input"])
    assert len(row.cells["input"]) == len(cell)
