"""The daily loop pays only for what is new."""

import pytest

import assay
from tests.support.endpoint import echo
from tests.support.judging import change_judge, judged_cases, judged_eval
from tests.support.project import numbered_cases
from tests.support.scripted import CHECKS

PRICE = {"input": 1000, "output": 0}


@pytest.fixture
def judged(project, endpoint):
    judged_eval(project, endpoint, 20, calibration={"required": False}, price=PRICE)
    project.change(systems={"app": endpoint.model(price=PRICE)})
    project.run()
    endpoint.calls.clear()
    return project


@pytest.mark.slow
def test_a_case_costs_two_calls_a_new_case_two_and_a_new_check_none(judged, endpoint):
    one = judged.gate("--case", "text001", code=0).json
    assert (len(endpoint.calls), one["partial"]) == (2, True)

    judged.write("cases.jsonl", judged_cases(21))
    grown = judged.gate("--reuse", code=0).json
    assert len(endpoint.calls) == 4
    assert (grown["reused"]["answers"], grown["reused"]["judgements"], grown["partial"]) == (20, 20, False)

    judged.change(checks={"has": {"type": "contains", "value": "text"}})
    assert (
        "reused: 21 answers and 21 judgements, up to"
        in judged.gate("--reuse", code=0).err + judged.cli("show", "latest").out
    )
    judged.gate("--rescore", "latest", code=0)
    assert len(endpoint.calls) == 4
    assert judged.table("runs")["spent"].sum() == pytest.approx(44 * 0.1)


@pytest.mark.parametrize(
    ("change", "calls"),
    [
        # The same answers come back, so their judgements hold.
        (lambda project, endpoint: project.change(systems={"app": endpoint.model("other")}), (20, 0)),
        (lambda project, endpoint: change_judge(project, criteria={"polite": "Is it kind?"}), (0, 20)),
        (lambda project, endpoint: change_judge(project, model="other"), (0, 20)),
        (lambda project, endpoint: project.change(repeats=2), (20, 0)),
        (lambda project, endpoint: project.write("cases.jsonl", [{"id": "text001", "input": "BAD"}]), (1, 1)),
    ],
)
@pytest.mark.slow
def test_what_has_changed_is_paid_for(judged, endpoint, change, calls):
    change(judged, endpoint)
    judged.run(reuse=True)
    assert (len(endpoint.calls) - len(endpoint.judge_calls), len(endpoint.judge_calls)) == calls


def test_a_new_answer_does_not_get_the_old_one_s_judgement(judged, endpoint):
    endpoint.reply = lambda call: echo(call) if call.schema else "BAD"
    judged.change(systems={"app": endpoint.model("other")})
    assert judged.run(reuse=True).verdict == "fail"


def test_a_service_is_reused_only_under_a_version(project, endpoint):
    endpoint.reply = lambda call: {"output": "text 0"}
    service = {"http": {"url": endpoint.url}}
    project.eval(numbered_cases(2), systems={"app": service}, checks=CHECKS)
    with pytest.raises(assay.InputError, match="Give it a `version`"):
        project.run(reuse=True)
    for version, calls in [("1", 2), ("1", 2), ("2", 4)]:
        project.change(systems={"app": service | {"version": version}})
        project.run(reuse=True)
        assert len(endpoint.calls) == calls


@pytest.mark.parametrize("name", ["app_mode", "PROMPT_KEY"])
def test_a_function_is_asked_again_when_a_variable_that_it_names_has_changed(project, monkeypatch, name):
    project.write("app.py", f"import os\ndef answer(input, variables):\n    return os.getenv('{name}', input)")
    project.eval(numbered_cases(2), systems={"app": {"python": "app.py:answer"}}, checks=CHECKS)
    project.run()
    assert project.run(reuse=True).summary.reused.answers == 2
    monkeypatch.setenv(name, "broken")
    assert project.run(reuse=True).answers["output"].to_list() == ["broken"] * 2


@pytest.mark.slow
def test_failed_runs_the_failures_and_compare_marks_what_changed(project, endpoint):
    project.eval(numbered_cases(6), systems={"app": endpoint.model()}, checks=CHECKS)
    project.run()
    endpoint.reply = lambda call: call.text.replace("text 4", "text four")
    project.run()

    for shown in (project.cli("compare", "previous", "latest").out, project.cli("show", "latest", "c0004").out):
        assert "text [-4-]" in shown
        assert "text {+four+}" in shown
    assert project.run(failed=True).answers["case_id"].to_list() == ["c0004"]
    assert "c0004" in project.cli("run", "eval.yaml", "--case", "c004", code=2).err


def test_tags_may_change_under_the_freeze_and_no_baseline_ignores_it(project, endpoint):
    project.eval(numbered_cases(6), systems={"app": endpoint.model()}, checks=CHECKS, gate={"pass_rate": {"min": 0.5}})
    project.pin()
    project.write("cases.jsonl", numbered_cases(6, tags=["new"]))
    assert project.run().verdict == "pass"

    project.write("cases.jsonl", numbered_cases(5))
    with pytest.raises(assay.InputError, match="--amend"):
        project.run()
    assert project.run(no_baseline=True).verdict == "pass"
