import csv
import shutil

import openpyxl
import pytest

from assay.calibration.corrected import with_corrected
from assay.calibration.labels import last_spot_check
from assay.calibration.review import pick_answers
from assay.calibration.run_review import RunReview
from assay.calibration.sheet import import_sheet, write_sheet
from assay.core.errors import InputError
from assay.results.record.reader import Reader
from tests.support.judging import change_judge, judged_cases, judged_eval, label_rows


def picked(review, pick, count):
    return pick_answers(review, pick, count, Reader(review.run.store))


def label_all(result, verdict, pick=None, count=50, by="Kim"):
    review = RunReview(result.stored, by)
    items = picked(review, pick, count)
    review.save((item, "polite", item.label("polite", verdict(item.answer.text), by)) for item in items)
    return items


@pytest.mark.slow
def test_from_a_refused_run_through_a_workbook_to_a_fresh_clone(project, endpoint):
    cases = [*judged_cases(36), {"id": "sum", "input": "=1+1 \x07"}, {"id": "h", "input": "secret", "split": "holdout"}]
    judged_eval(project, endpoint, cases)
    waiting = project.run(holdout=True)
    assert waiting.verdict == "incomplete" and not endpoint.judge_calls
    assert f"assay review {waiting.run_id[:8]}" in waiting.summary.reason
    project.cli("review", "latest", "--sheet", "review.xlsx", code=0)
    book = openpyxl.load_workbook(project.folder / "review.xlsx")
    rows = list(book.active.iter_rows(min_row=2))
    assert len(rows) == 37 and {row[1].data_type for row in rows} == {"s"}
    for row in rows:
        row[3].value = "No" if "BAD" in row[1].value else True
    rows[0][4].value = "Lee"
    book.save(project.folder / "review.xlsx")
    assert "37 new labels" in project.cli("review", "latest", "--import", "review.xlsx", code=0).out
    assert set(project.table("labels")["by"]) == {"Lee"}
    assert project.run(resume=True).verdict == "pass"
    assert len(endpoint.calls) - len(endpoint.judge_calls) == 38
    assert "--export" in project.cli("calibrate", "eval.yaml", code=0).out
    project.cli("review", "latest", "--export", code=0)
    shutil.rmtree(project.store)
    endpoint.calls = []
    assert (project.run().verdict, len(endpoint.judge_calls)) == ("pass", 37)


@pytest.mark.slow
def test_people_as_the_only_judge_through_a_csv_that_excel_saved(project, endpoint):
    judged_eval(project, endpoint, [{"input": text} for text in ("=A1", "größer", "007")])
    project.change(judge={"criteria": {"polite": "Is it polite?"}}, repeats=2)
    waiting = project.run()
    assert waiting.verdict == "incomplete" and "assay review" in repr(waiting)
    review, path = RunReview(waiting.stored, "Kim"), project.folder / "review.csv"
    write_sheet(picked(review, None, 50), path)
    with pytest.raises(InputError, match="may hold labels"):
        write_sheet([], path)
    header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    assert sorted(row[1] for row in rows) == ["'=A1", "007", "größer"]

    def save(*verdicts):
        with path.open("w", encoding="cp1252", newline="") as file:
            filled = [
                [row[0], row[1].lstrip("0"), row[2], said, *row[4:]] for row, said in zip(rows, verdicts, strict=True)
            ]
            csv.writer(file, delimiter=";").writerows([header, *reversed(filled)])
        return import_sheet(RunReview(waiting.stored, "Kim"), str(path))

    with pytest.raises(InputError, match='row 2: polite is "hm"'):
        save("ja", "ja", "hm")
    assert (save("ja", "", ""), project.run(resume=True).verdict) == (1, "incomplete")
    assert (save("ja", "nein", "ja"), save("ja", "nein", "ja")) == (2, 0)
    finished = project.run(resume=True)
    assert (finished.verdict, len(endpoint.calls)) == ("pass", 6)
    assert finished.summary.systems["app"].metrics["polite"].value == pytest.approx(2 / 3)
    change_judge(project, criteria={"polite": "Is it true?"})
    reworded = project.run()
    assert reworded.verdict == "incomplete"
    with pytest.raises(InputError, match="names no answer"):
        rows[0][-1] = "gone"
        save("ja", "", "")
    assert len(label_all(reworded, lambda text: True)) == 3


def test_only_a_spot_check_corrects_a_rate_by_itself(project, endpoint):
    judged_eval(project, endpoint, 90, calibration={"required": False})
    result = project.run()
    needed = label_all(result, lambda text: "BAD" not in text, "needed", 20)
    assert sum("BAD" in item.answer.text for item in needed) == 10
    assert {item.sampling for item in needed} == {"by_verdict"}
    assert not with_corrected(result.stored).systems["app"].corrected
    assert last_spot_check(result.stored.store, "eval") is None
    label_all(result, lambda text: False, count=30)
    label_all(result, lambda text: True, count=30)
    corrected = with_corrected(result.stored).systems["app"].corrected["polite"]
    assert (corrected.value, corrected.n) == (pytest.approx(1), 30)
    assert last_spot_check(result.stored.store, "eval") == project.table("labels")["at"].max()


def test_a_person_sees_all_that_the_judge_would(project):
    project.write("answers.jsonl", [{"id": "a", "output": "Booked.", "state": {"seat": "4C"}}])
    criteria = {"done": {"type": "task_completion"}, "true": {"type": "faithfulness", "against": "policy"}}
    cases = [{"id": "a", "input": "Book it", "policy": "Seats are free."}]
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, judge={"criteria": criteria})
    [item] = picked(RunReview(project.run().stored, "Kim"), None, 10)
    assert list(item.material.values()) == ["Book it", '{"seat": "4C"}', "(none)", "Seats are free.", "Booked."]


def test_the_verdict_that_is_lacking_is_asked_for_first(project, endpoint):
    judged_eval(project, endpoint, 30, labels=[row for row in label_rows() if row["polite"]])
    project.change(checks={"clean": {"type": "contains", "value": "BAD", "negate": True}})
    items = picked(RunReview(project.run().stored, "Kim"), None, 10)
    assert all("BAD" in item.answer.text for item in items)
