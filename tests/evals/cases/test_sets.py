import csv
import io
import json

import polars as pl
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from assay.core.errors import InputError
from assay.evals.cases.sets import read_set

ROWS = [
    {"id": "007", "input": "Größe in København?\n| a | b |", "expected": "N/A", "tags": "x", "note": "no"},
    {"id": "b", "input": '{"a": 1}', "expected": "18,50", "tags": "x, y", "note": "None"},
]


def sheet(rows, delimiter=","):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def read(tmp_path, name, content, **fields):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_set(str(path), fields)


def test_every_format_and_way_of_saving_gives_the_same_set(tmp_path):
    book, parquet, xlsx = Workbook(), io.BytesIO(), io.BytesIO()
    for row in [list(ROWS[0]), *(list(row.values()) for row in ROWS)]:
        book.active.append(row)
    book.save(xlsx)
    pl.DataFrame(ROWS).write_parquet(parquet)
    german = "Testfälle;;;;\r\n;;;;\r\n" + sheet(ROWS[::-1], ";").replace("id;input", "ID;Input") + ";;;;\r\n"
    files = {
        "clean.csv": sheet(ROWS),
        "a.tsv": sheet(ROWS, "\t"),
        "a.jsonl": "\n".join(map(json.dumps, ROWS)),
        "a.json": json.dumps(ROWS),
        "a.yaml": yaml.safe_dump(ROWS).replace("'no'", "no").replace("'007'", "007"),
        "a.xlsx": xlsx.getvalue(),
        "a.parquet": parquet.getvalue(),
        "windows.csv": german.encode("cp1252"),
        "marked.csv": german.encode("utf-8-sig"),
    }
    sets = {name: read(tmp_path, name, content) for name, content in files.items()}

    assert {case_set.version for case_set in sets.values()} == {sets["clean.csv"].version}
    for case_set in sets.values():
        assert [(c.id, c.expected, c.variables["note"]) for c in case_set.cases] == [
            ("007", "N/A", "no"),
            ("b", "18,50", "None"),
        ]


words = st.text("abcæ 1", min_size=1, max_size=6).filter(str.strip)
cases = st.lists(
    st.fixed_dictionaries({"input": words, "expected": words}, optional={"note": words}), min_size=1, max_size=8
)


@given(cases, st.randoms())
def test_a_version_follows_content_and_not_order(rows, random):
    version = read_set(rows, {}).version
    assert read_set(random.sample(rows, len(rows)) + rows[:1], {}).version == version
    edited = [rows[0] | {random.choice(["input", "expected", "note"]): "edited"}, *rows[1:]]
    assert read_set(edited, {}).version != version


def test_ids_come_from_the_input_and_survive_other_edits():
    before = read_set([{"input": " Hi ", "expected": "a"}], {}).cases[0].id
    assert read_set([{"input": "Hi", "expected": "b"}], {}).cases[0].id == before
    twins = read_set([{"input": "Hi", "lang": "de"}, {"input": "Hi", "lang": "da"}, {"input": "Hi", "lang": "da"}], {})
    assert (len(twins.cases), twins.remarks) == (2, ["1 identical row was merged."])


def test_tags_in_another_letter_case_are_one_tag():
    rows = [{"input": str(n), "tags": tag} for n, tag in enumerate(["Refunds", "refunds", "Refunds"])]
    assert {tag for case in read_set(rows, {}).cases for tag in case.tags} == {"Refunds"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,input\na,x\nb,y\na,z\n", 'c.csv, row 4: the id "a" is already used in row 2'),
        ("id,input\na,x\nb, \n", "c.csv, row 3: the input is empty"),
        ("input,kind\nx,invoice\n", "fields: {kind: null}"),
        ("question,prompt\nx,y\n", 'both "question" and "prompt"'),
        ("text,label\nx,y\n", "its columns are text, label"),
        ("input\n", "holds no cases"),
    ],
)
def test_a_hard_fault_refuses_the_set(tmp_path, content, message):
    with pytest.raises(InputError) as refusal:
        read(tmp_path, "c.csv", content)
    assert message in str(refusal.value)


def test_fields_outrank_names_and_aliases(tmp_path):
    case_set = read(tmp_path, "c.csv", "Frage,input,Answer,kind\nq,other,a,invoice\n", input="frage", kind=None)
    case = case_set.cases[0]
    assert (case.input, case.expected, case.variables) == ("q", "a", {"input": "other", "kind": "invoice"})
    assert case_set.remarks == ['c.csv: the column "answer" is read as expected.']


@pytest.mark.slow
def test_versions_are_checked_stored_and_compared(project):
    rows = [
        {"id": "a", "input": "x", "expected": "1", "price": "5"},
        {"id": "b", "input": "y", "expected": "2", "price": "7"},
    ]
    between = {"type": "expect_column_values_to_be_between", "column": "price", "min_value": 0, "max_value": 10}
    project.eval(
        rows, systems={"app": {"python": "app.py:f"}}, checks={"c": {"type": "equals"}}, expectations=[between]
    )
    assert "under 10 cases" in project.cli("cases", "check", "eval.yaml", code=0).out

    project.write("cases.jsonl", [rows[0] | {"price": "50"}, rows[1]])
    with pytest.raises(
        InputError, match=r"cases\.jsonl, line 1: the set does not meet expect_column_values_to_be_between"
    ):
        project.check_contract()

    project.write("cases.jsonl", [rows[0] | {"expected": "9", "price": "6"}, {"id": "c", "input": "z"}])
    diff = project.cli("cases", "diff", "eval.yaml", "--json").json
    assert (diff["added"], diff["removed"], diff["fields"]) == (["c"], ["b"], {"expected": 1, "price": 1})
    assert [
        version["number"] for version in project.cli("cases", "history", "eval.yaml", "--json").json["versions"]
    ] == [1]


@pytest.mark.slow
def test_several_files_are_one_set(project):
    project.write("cases.csv", "id,question,answer\na,one,one\n")
    project.write("more.jsonl", [{"id": "b", "input": "two", "expected": "two", "kind": "regression"}])
    project.write("app.py", "def answer(text, variables):\n    return text\n")
    project.eval("cases.csv", systems={"s": {"python": "app.py:answer"}}, checks={"same": {"type": "equals"}})
    project.change(cases=["cases.csv", "more.jsonl"], gate={"pass_rate": {"min": 1}})
    assert project.gate(code=0).json["systems"]["s"]["metrics"]["pass_rate"]["n"] == 2

    project.write("more.jsonl", [{"id": "a", "input": "two"}])
    refused = project.cli("run", "eval.yaml", code=2).err
    assert 'more.jsonl, line 1: the id "a" is already used in cases.csv, row 2' in refused

    project.write("cases.csv", "id,input,expected\na,one,one\n")
    project.write("more.jsonl", [{"id": "b", "input": "two", "expectd": "never"}])
    assert 'more.jsonl: it has a column "expectd"' in project.cli("run", "eval.yaml", code=2).err
    project.write("more.jsonl", "")
    assert "more.jsonl holds no cases" in project.gate(code=0).err
