import io
import json
import sys
import zipfile

import openpyxl
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.core.errors import InputError
from assay.evals.admission import read_eval_set
from assay.evals.cases.case import Case
from assay.evals.cases.sets import read_set
from assay.evals.loading import load_eval
from assay.production.feedback.candidates import candidates, feedback_rates, read_feedback
from assay.production.feedback.case_file import CaseFile
from assay.production.feedback.promotion import Choices, promote
from assay.store.objects import Objects
from assay.store.store import Store

NEW = Case(input='=SUM(A1); "blå"\nnext', expected="007", kind="regression", source="log")


def test_feedback_becomes_rates_and_ranked_candidates(shop):
    questions = ["Refund?", "  refund ", "Gift cards?", "When do you open?", *["other"] * 6]
    rows = [{"id": f"r{n}", "at": "2026-03-03", "input": text, "output": "no"} for n, text in enumerate(questions)]
    rows[0]["feedback"] = rows[3]["feedback"] = "Escalated"
    shop.write("log.jsonl", rows)
    sheet = "id;date;type;correction\nr0;20.03.2026;escalation;\nr1;;;14 days\n"
    sheet += "r2;;override;\nr99;10.03.2026;override;\nr4;;wow;\n"
    shop.write("feedback.csv", sheet)
    imported = shop.read("feedback.csv", only_feedback=True)
    assert (imported.feedback, imported.set_aside, shop.read("log.jsonl").feedback) == (4, 1, 2)

    store, file = Store(shop.store), load_eval(shop.path)
    given = read_feedback(store, "eval")
    first, second = feedback_rates(store, "eval", given, "week")
    assert (first.requests, first.counts) == (10, {"escalation": 2, "override": 1, "correction": 1})
    assert (first.rates["escalation"].value, first.rates["escalation"].high) == pytest.approx((0.2, 0.51), abs=0.001)
    assert (second.unmatched, second.rates["override"].value) == (1, None)
    refund, known, gift = candidates(store, "eval", given, read_eval_set(file))
    assert (refund.requests, refund.correction, known.case_id, gift.input) == (2, "14 days", "a", "Gift cards?")

    as_logged = Choices(None, None, (), (), (), {}, "tester")
    assert promote(store, file, refund.id, as_logged).expected == "14 days"
    for candidate, refusal in ((refund, "asks this already"), (gift, "Add --expected")):
        with pytest.raises(InputError, match=refusal):
            promote(store, file, candidate.id, as_logged)
    assert len(read_eval_set(file).cases) == 2


def add(path, case=NEW, fields=None, sheet=""):
    file = CaseFile(f"{path}{sheet}", fields or {})
    content, added = file.with_case(case)
    file.replace(content)
    after = read_set(f"{path}{sheet}", fields or {})
    assert after.hashes.items() > file.cases.hashes.items() and after.by_id[added.id].content() == case.content()
    return path.read_bytes()


@pytest.mark.parametrize(
    ("mark", "encoding"), [(b"", "cp1252"), (b"\xef\xbb\xbf", "utf-8"), (b"\xff\xfe", "utf-16-le")]
)
def test_a_sheet_keeps_its_ways(shop, mark, encoding):
    path = shop.write("c.csv", mark + 'Fälle 2026\r\n\r\nFrage;Expected\r\n"Größe?";M\r\nkurz'.encode(encoding))
    written = 'Fälle 2026\r\n\r\nFrage;Expected;kind;source\r\n"Größe?";M;;\r\nkurz;;;\r\n'
    written += '" =SUM(A1); ""blå""\nnext";007;regression;log\r\n'
    assert add(path, fields={"input": "Frage"}) == mark + written.encode(encoding)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("c.tsv", "sep=\t\nsource\tinput\tkind\texpected\t\n\ta\t\t1\t\n", ""),
        ("c.jsonl", '{"question": "a"}', ""),
        ("c.json", '[\n\t{\n\t\t"input": "a"\n\t}', "\n]\n"),
        ("c.json", '{"name": "x", "cases": [{"input": "a"}', '], "v": 1}'),
        ("c.yaml", "# ours\n- input: a  # why\n  tags: [x]  # more\n", "\n# the end\n"),
        ("c.yaml", "cases:\r\n  - input: |\r\n      a\r\n      # text\r\n", "# next\r\nowner: us\r\n"),
        ("c.yaml", "- input: a\n  tags: &t [x]\n- input: b\n  tags: *t", ""),
    ],
)
def test_text_around_the_new_case_stays(shop, name, before, after):
    content = add(shop.write(name, before + after)).decode()
    assert content.startswith(before) and content.endswith(after)


def test_a_single_column_gains_its_separator(shop):
    assert add(shop.write("c.csv", "input\nyes, or no\n")).startswith(b'input,expected,kind,source\n"yes, or no",,,\n')


def test_a_workbook_changes_in_one_sheet_only(shop):
    book = openpyxl.Workbook()
    book.active["A1"] = "=1+1"
    sheet = book.create_sheet("Cases")
    for row in (["Our cases"], [], ["input", "expected"], ["a", 5]):
        sheet.append(row)
    sheet["B5"].number_format = sheet["A9"].number_format = "0.00"
    book.save(path := shop.folder / "c.xlsx")
    old = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
    new = zipfile.ZipFile(io.BytesIO(add(path, sheet="#Cases")))
    assert [name for name in old.namelist() if old.read(name) != new.read(name)] == ["xl/worksheets/sheet2.xml"]
    cell = openpyxl.load_workbook(path)["Cases"]["A5"]
    assert (cell.value, cell.data_type) == (NEW.input, "s")


def test_parquet_keeps_its_types(shop):
    old = pl.DataFrame({"id": [1], "input": ["a"], "expected": [["x", "y"]], "weight": [0.5]})
    old.write_parquet(path := shop.folder / "c.parquet")
    new = pl.read_parquet(add(path, NEW.model_copy(update={"id": "2"})))
    assert new.select(old.columns).head(1).equals(old) and new["expected"].to_list()[1] == ["007"]


@pytest.mark.parametrize(
    ("content", "case", "fields", "cause"),
    [
        ("input,expected\nblå,1\n".encode("cp1252"), Case(input="北京"), {}, "Save it as UTF-8"),
        (b"input,plan\na,basic\n", Case(input="a", variables={"plan": "pro"}), {}, "would change the id"),
        (b"input,kind\na,fruit\n", NEW, {"kind": None}, "means something else"),
    ],
)
def test_a_case_that_does_not_fit_is_refused(shop, content, case, fields, cause):
    path = shop.write("c.csv", content)
    with pytest.raises(InputError, match=cause):
        add(path, case, fields)
    assert path.read_bytes() == content


@settings(max_examples=25)
@given(st.text(alphabet="=+-@#:;,\"'{[ \t\n\\|*&!%aø1", min_size=1).filter(str.strip))
def test_any_text_reads_back(tmp_path_factory, text):
    for name, content in {
        "c.csv": "input;tags\nx;\n",
        "c.yaml": "- input: x\n",
        "c.json": json.dumps([{"input": "x"}]),
    }.items():
        (path := tmp_path_factory.mktemp("any") / name).write_text(content)
        add(path, Case(input=text, kind="regression"))


def test_a_case_file_on_s3_is_replaced(bucket):
    Objects(bucket).write("sets/c.jsonl", b'{"input": "a"}\n')
    file = CaseFile(f"{bucket}/sets/c.jsonl", {})
    content, _ = file.with_case(NEW)
    file.replace(content)
    assert len(read_set(f"{bucket}/sets/c.jsonl", {}).cases) == 2
    with pytest.raises(InputError, match="changed by someone else"):
        file.replace(content)


def test_a_promotion_that_was_cut_off_is_finished_by_repeating_it(shop, monkeypatch):
    shop.write("log.jsonl", [{"id": "r", "input": "Refund?", "output": "no", "correction": "14 days"}])
    shop.read("log.jsonl")
    store, file = Store(shop.store), load_eval(shop.path)
    (candidate,) = candidates(store, "eval", read_feedback(store, "eval"), read_eval_set(file))
    with monkeypatch.context() as killed, pytest.raises(SystemExit):
        killed.setattr(Store, "add", lambda *_: sys.exit())
        promote(store, file, candidate.id, Choices(None, None, (), (), (), {}, "tester"))

    case_id = shop.cli("feedback", "promote", "eval.yaml", candidate.id, "--json", code=0).json["case_id"]

    assert [case.id for case in read_eval_set(file).cases] == ["a", case_id]
    assert shop.table("promotions")["case_id"].to_list() == [case_id]
