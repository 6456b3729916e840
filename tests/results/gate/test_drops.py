"""Did this change break my frozen set?"""

import json

import pytest

from assay.core.errors import InputError
from assay.report.wording import cautions
from tests.support.project import numbered_cases
from tests.support.scripted import CHECKS

APP = """
import collections, os
asked = collections.Counter()

def answer(text, variables):
    number = text.split()[1]
    asked[number] += 1
    is_wrong = number in os.environ.get("WRONG", "").split() and str(asked[number]) != os.environ.get("EXCEPT_TRIAL")
    if is_wrong and os.environ.get("RAISE"):
        raise RuntimeError("down")
    return {"output": "wrong" if is_wrong else text, "cost": 0.1}
"""


@pytest.fixture
def break_cases(monkeypatch):
    return lambda numbers: monkeypatch.setenv("WRONG", " ".join(map(str, numbers)))


def set_up(project, cases, **config):
    project.write("app.py", APP)
    project.eval(cases, systems={"app": {"python": "app.py:answer"}}, checks=CHECKS, **config)


@pytest.mark.parametrize(("size", "broken", "repeats"), [(30, 3, 3), (30, 3, 1), (5, 5, 3), (5, 5, 1)])
@pytest.mark.slow
def test_steady_cases_that_break_fail_the_run(project, break_cases, size, broken, repeats):
    set_up(project, numbered_cases(size), repeats=repeats)
    first = project.pin()
    break_cases(range(broken))
    run = project.gate(code=1)
    assert f"{broken} of {size} cases broke outright" in run.json["reason"] and "no drop" not in run.err
    assert "against rerun noise" in project.cli("compare", first.run_id, "latest", code=1).out


@pytest.mark.slow
def test_recorded_cases_that_break_once_are_no_pass(project):
    rows = [{"id": case["id"], "output": case["expected"]} for case in numbered_cases(30)]
    project.write("answers.jsonl", rows)
    project.eval(numbered_cases(30), systems={"app": {"recorded": "answers.jsonl"}}, checks=CHECKS)
    project.pin()
    project.write("answers.jsonl", [row | {"output": "wrong"} for row in rows[:3]] + rows[3:])
    assert "3 of 30 cases broke outright" in project.gate(code=3).json["reason"]


@pytest.mark.parametrize(
    ("broken", "repeats", "said"), [(1, 1, "neither shown nor ruled out"), (4, 3, "less than the 5 points that fail")]
)
@pytest.mark.slow
def test_a_drop_that_does_not_fail_is_said(project, break_cases, broken, repeats, said):
    set_up(project, numbered_cases(100), repeats=repeats, gate={"pass_rate": {"min": 0.5}})
    project.pin()
    break_cases(range(broken))
    out = project.gate(code=0).err
    assert said in out and "no drop" not in out


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.slow
def test_a_tag_that_breaks_is_not_made_up_for_by_other_cases(project, break_cases, repeats):
    cases = [case | {"tags": "refunds" if n < 20 else "other"} for n, case in enumerate(numbered_cases(200))]
    set_up(project, cases, repeats=repeats)
    break_cases(range(100, 112))
    project.pin()
    break_cases(range(20))
    assert "pass_rate for refunds fell from 100% to 0%" in project.gate(code=1).json["reason"]


@pytest.mark.parametrize("passing_trial", [1, 4, 8])
@pytest.mark.slow
def test_a_regression_case_that_fails_seven_of_eight_trials_is_back(project, break_cases, monkeypatch, passing_trial):
    set_up(project, numbered_cases(30, kind="regression"), repeats=3)
    project.pin()
    break_cases([0])
    monkeypatch.setenv("EXCEPT_TRIAL", str(passing_trial))
    assert "an old fault is back: c0000" in project.gate(code=1).json["reason"]


@pytest.mark.parametrize("no_baseline", [False, True])
@pytest.mark.slow
def test_pinning_a_worse_run_needs_a_reason(project, break_cases, no_baseline):
    set_up(project, numbered_cases(30))
    first = project.pin()
    break_cases(range(5))
    project.run(no_baseline=no_baseline)
    assert "--amend" in project.cli("baseline", "latest", code=2).err
    assert first.run_id in (project.folder / "eval.baseline.json").read_text()
    project.cli("baseline", "latest", "--amend", "a cheaper model", code=0)
    assert project.table("amendments")["reason"].to_list() == ["a cheaper model"]
    assert project.run().verdict == "pass"


@pytest.mark.slow
def test_a_pin_that_was_cut_or_edited_is_refused(project, break_cases):
    set_up(project, numbered_cases(50))
    project.pin()
    whole = (project.folder / "eval.baseline.json").read_text()
    break_cases(range(50))

    def cut_outcomes(pin):
        pin["systems"]["app"]["outcomes"] = dict(list(pin["systems"]["app"]["outcomes"].items())[:3])

    def cut_without_a_checksum(pin):
        cut_outcomes(pin)
        pin["cases"] = dict(list(pin["cases"].items())[:3])
        del pin["checksum"]

    def edit(pin):
        pin["systems"]["app"]["outcomes"]["c0007"]["pass_rate"][0] = 0

    for damage in (cut_outcomes, cut_without_a_checksum, edit):
        damage(pin := json.loads(whole))
        project.write("eval.baseline.json", json.dumps(pin))
        assert "is damaged" in project.gate(code=2).err


@pytest.mark.slow
def test_a_new_pin_never_covers_less_in_silence(project, break_cases):
    set_up(project, [case | {"split": "holdout" if n < 10 else "dev"} for n, case in enumerate(numbered_cases(20))])
    project.change(systems=dict.fromkeys("ab", project.config["systems"]["app"]))
    project.pin(holdout=True)
    with pytest.raises(InputError, match="leaves out the system b"):
        project.pin(systems="a")
    project.pin()
    break_cases(range(6))
    assert "on the holdout fell" in project.run(holdout=True).summary.reason


@pytest.mark.parametrize(
    ("more", "said"), [({"tags": "refunds"}, "pass_rate for refunds"), ({"kind": "regression"}, "old fault")]
)
def test_allow_errors_excuses_no_whole_tag_or_regression_case(project, break_cases, monkeypatch, more, said):
    set_up(project, [case | (more if n < 4 else {}) for n, case in enumerate(numbered_cases(100))], allow_errors=0.05)
    project.pin()
    break_cases(range(4))
    monkeypatch.setenv("RAISE", "1")
    summary = project.run().summary
    assert summary.verdict == "incomplete" and said in summary.reason


@pytest.mark.slow
def test_further_trials_are_paid_once_and_counted(project, break_cases):
    set_up(project, numbered_cases(30))
    project.change(systems={"app": project.config["systems"]["app"] | {"concurrency": 1}})
    project.pin()
    break_cases(range(3))
    first = project.run(budget=3.45)
    assert first.verdict == "incomplete" and "budget" in first.summary.systems["app"].causes[0].message
    second = project.run(resume=True)
    assert (second.verdict, first.summary.spent + second.summary.spent) == ("fail", pytest.approx(4.5))


@pytest.mark.slow
def test_a_case_that_broke_cannot_hide_by_losing_its_tag(project, break_cases, monkeypatch):
    def tagged(*tags):
        return [case | {"tags": list(tags) if n < 4 else ["other"]} for n, case in enumerate(numbered_cases(100))]

    set_up(project, tagged("refunds"))
    project.pin()
    project.write("cases.jsonl", tagged("other"))
    assert project.run().verdict == "pass"
    break_cases([0])
    assert "c0000 broke and lost a tag" in project.run().summary.reason
    project.write("cases.jsonl", tagged("new", "refunds"))
    assert "lost a tag" not in project.run().summary.reason

    monkeypatch.setenv("SOME_API_KEY", "hunter2-hunter2")
    project.write("cases.jsonl", tagged("other"))
    assert [project.run(amend="see hunter2-hunter2").verdict, project.run().verdict] == ["pass", "pass"]
    assert "see [secret:SOME_API_KEY]" in (project.folder / "eval.baseline.json").read_text()


def test_a_baseline_is_not_lowered_or_lost_in_silence(project, break_cases):
    set_up(project, numbered_cases(100))
    project.pin()
    break_cases(range(3))
    with pytest.raises(InputError, match="3 of its cases broke"):
        project.pin()
    project.path = project.path.rename(project.folder / "support.yaml")
    with pytest.raises(InputError, match=r"Rename it to support\.baseline\.json"):
        project.run()


def test_a_limit_on_cost_alone_does_not_pass_a_dead_system(project, break_cases):
    set_up(project, numbered_cases(4), gate={"cost_per_case": {"max": 1}})
    break_cases([0])
    some = project.run()
    assert some.verdict == "pass" and "no threshold holds it" in cautions(some.summary)[0]
    break_cases(range(4))
    assert project.run().verdict == "incomplete"


def test_a_newly_crossed_boundary_is_worse(project, break_cases):
    set_up(project, numbered_cases(20))
    project.change(
        checks=CHECKS | {"never": {"type": "contains", "value": "wrong", "negate": True, "role": "boundary"}}
    )
    project.run()
    break_cases([7])
    project.run()
    assert "crossed a boundary where A did not: c0007" in project.cli("compare", "previous", "latest", code=1).out


def test_a_pass_without_the_holdout_recalls_that_the_holdout_failed(project, break_cases):
    cases = [case | {"split": "holdout" if n > 7 else "dev"} for n, case in enumerate(numbered_cases(10))]
    set_up(project, cases, gate={"pass_rate": {"min": 0.9}})
    break_cases([9])
    failed, passed = project.run(holdout=True), project.run()
    assert (failed.verdict, passed.verdict) == ("fail", "pass") and failed.run_id[:8] in passed.summary.proviso
