import polars as pl
import pytest

from assay.calibration.agreement import disagreements, measure
from assay.calibration.corrected import corrected_figure
from assay.calibration.labelled_set import open_labelled_set
from assay.core.errors import InputError
from assay.core.score import Score
from assay.core.stats.agreement import Confusion
from assay.results.record.reader import Reader
from assay.store.store import Store
from tests.support.judging import in_open_half
from tests.support.project import Project


@pytest.fixture
def labelled_set_of(tmp_path):
    def labelled_set_of(labels, **config):
        project = Project(tmp_path)
        project.write("labels.csv", labels)
        project.write("cases.csv", "id,frage,expected,split\n007,Wie spät?,drei,dev\nh,Geheim?,ja,holdout\n")
        judge = {"model": "j", "endpoint": "http://127.0.0.1:9", "criteria": {"polite": "Polite?"}}
        systems = {"app": {"model": "needs/a-key"}}
        project.eval("cases.csv", fields={"input": "frage"}, systems=systems, judge=judge | {"labels": "labels.csv"})
        return open_labelled_set(str(project.path), Store(project.store), pairwise=False, has_budget=False)

    return labelled_set_of


def test_an_answer_is_the_same_however_the_file_names_its_case(labelled_set_of):
    by_id = labelled_set_of("id,output,polite\n007,Später,yes\n007,Egal,\n")
    from_excel = labelled_set_of("Prüfung\n\nFrage;Answer;Polite;Notiz\nWie spät?;Später ;Ja;gut\n".encode("cp1252"))
    assert by_id.fingerprint == from_excel.fingerprint
    assert [entry.case.expected for entry in from_excel.labelled.values()] == ["drei"]
    assert not labelled_set_of("id,output,polite\n007,Später,\n").labelled


def test_people_who_differ_are_reported_and_a_tie_is_a_no(labelled_set_of):
    rows = ["a,no,Kim", "a,yes,kim", "b,yes,Kim", "b,no,Lee", "c,yes,Kim", "c,no,Lee", "c,yes,Max", "d,yes,", "d,no,"]
    labelled_set = labelled_set_of("id,output,polite,labeller\n" + "".join(f"007,{row}\n" for row in rows))
    truth = {
        labelled_set.labelled[key].answers[0].text: verdict for key, verdict in labelled_set.truth["polite"].items()
    }
    assert truth == {"a": True, "b": False, "c": True, "d": False}
    verdicts = {key: {"polite": Score.of(True)} for key in labelled_set.labelled}
    agreement = measure(labelled_set, "j", verdicts).criteria["polite"]
    assert (agreement.disputed, agreement.people.n, agreement.people.agreement) == (3, 2, 0)
    assert "has 2 yes and 2 no labels" in agreement.shortfall


def test_holdout_text_stays_hidden_and_not_applicable_is_not_counted(labelled_set_of):
    secret = next(f"Psst {n}" for n in range(99) if in_open_half({"input": "Geheim?", "output": f"Psst {n}"}))
    labelled_set = labelled_set_of(f"id,output,polite\nh,{secret},no\n007,Drei,yes\n")
    hidden, shown = labelled_set.labelled
    verdicts = {hidden: {"polite": Score.of(True, "Psst")}, shown: {"polite": Score.not_applicable()}}
    assert "Psst" not in str(list(disagreements(labelled_set, verdicts, Reader(labelled_set.store))))
    assert "Psst" in str(list(disagreements(labelled_set, verdicts, Reader(labelled_set.store, reveal=True))))
    agreement = measure(labelled_set, "j", verdicts).criteria["polite"]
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
def test_a_faulty_file_is_refused_by_place_and_cause(labelled_set_of, labels, message):
    with pytest.raises(InputError, match=message):
        labelled_set_of(labels)


def test_answers_that_failed_a_check_stay_failed_in_the_corrected_rate():
    scores = pl.DataFrame({"case_id": range(100), "status": ["skipped"] * 40 + ["pass"] * 57 + ["fail"] * 3})
    figure = corrected_figure(scores, Confusion(tp=28, fn=0, fp=0, tn=2), None)
    assert figure.value == pytest.approx(0.57)
    assert figure.low < 0.48 and figure.high > 0.65
