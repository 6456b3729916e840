import polars as pl
import pytest

from assay.calibration.calibration import disagreements, measure
from assay.calibration.corrected import corrected_figure
from assay.calibration.exam import open_exam
from assay.errors import InputError
from assay.score import Score
from assay.stats.agreement import Confusion
from assay.store.store import Store
from tests.support.project import Project


@pytest.fixture
def exam_of(tmp_path):
    def exam_of(labels, **config):
        project = Project(tmp_path)
        project.write("labels.csv", labels)
        project.write("cases.csv", "id,frage,expected,split\n007,Wie spät?,drei,dev\nh,Geheim?,ja,holdout\n")
        judge = {"model": "j", "endpoint": "http://127.0.0.1:9", "criteria": {"polite": "Polite?"}}
        systems = {"app": {"model": "needs/a-key"}}
        project.eval("cases.csv", fields={"input": "frage"}, systems=systems, judge=judge | {"labels": "labels.csv"})
        return open_exam(str(project.path), Store(project.store), pairwise=False, has_budget=False)

    return exam_of


def test_an_answer_is_the_same_however_the_file_names_its_case(exam_of):
    by_id = exam_of("id,output,polite\n007,Später,yes\n007,Egal,\n")
    from_excel = exam_of("Prüfung\n\nFrage;Answer;Polite;Notiz\nWie spät?;Später ;Ja;gut\n".encode("cp1252"))
    assert by_id.fingerprint == from_excel.fingerprint
    assert [entry.case.expected for entry in from_excel.labelled.values()] == ["drei"]
    assert not exam_of("id,output,polite\n007,Später,\n").labelled


def test_people_who_differ_are_reported_and_a_tie_is_a_no(exam_of):
    rows = ["a,no,Kim", "a,yes,kim", "b,yes,Kim", "b,no,Lee", "c,yes,Kim", "c,no,Lee", "c,yes,Max", "d,yes,", "d,no,"]
    exam = exam_of("id,output,polite,labeller\n" + "".join(f"007,{row}\n" for row in rows))
    truth = {exam.labelled[key].answers[0].text: verdict for key, verdict in exam.truth["polite"].items()}
    assert truth == {"a": True, "b": False, "c": True, "d": False}
    verdicts = {key: {"polite": Score.of(True)} for key in exam.labelled}
    agreement = measure(exam, "j", verdicts).criteria["polite"]
    assert (agreement.disputed, agreement.people.n, agreement.people.agreement) == (3, 2, 0)
    assert "has 2 yes and 2 no labels" in agreement.shortfall


def test_holdout_text_stays_hidden_and_not_applicable_is_not_counted(exam_of):
    exam = exam_of("id,output,polite\nh,Psst,no\n007,Drei,yes\n")
    hidden, shown = exam.labelled
    verdicts = {hidden: {"polite": Score.of(True, "Psst")}, shown: {"polite": Score.not_applicable()}}
    assert "Psst" not in str(list(disagreements(exam, verdicts, reveal=False)))
    assert "Psst" in str(list(disagreements(exam, verdicts, reveal=True)))
    agreement = measure(exam, "j", verdicts).criteria["polite"]
    assert (agreement.n, agreement.not_applicable) == (1, 1)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("id,output,polite\n007,a,maybe\n", 'labels.csv, row 2: polite is "maybe"'),
        ("id,output,polite\n7,a,yes\n", 'row 2: no case has the id "7"'),
        ("id,output,politeness\n007,a,yes\n", "no column of verdicts is named after a criterion"),
        ("id,text,polite\n007,a,yes\n", 'there is no column "output"'),
    ],
)
def test_a_faulty_file_is_refused_by_place_and_cause(exam_of, labels, message):
    with pytest.raises(InputError, match=message):
        exam_of(labels)


def test_answers_that_failed_a_check_stay_failed_in_the_corrected_rate():
    scores = pl.DataFrame({"case_id": range(100), "status": ["skipped"] * 40 + ["pass"] * 57 + ["fail"] * 3})
    figure = corrected_figure(scores, Confusion(tp=28, fn=0, fp=0, tn=2), None)
    assert figure.value == pytest.approx(0.57)
    assert figure.low < 0.48 and figure.high > 0.65
