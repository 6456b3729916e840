import asyncio
import json
import shutil

import pytest

from assay.calibration.stability import recheck_judge
from assay.evals.calls.caller import Budget
from assay.runs.preparation import prepare
from assay.runs.request import RunRequest
from tests.support.endpoint import completion, echo, refusal, verdicts
from tests.support.judging import QUESTION, calibration_calls, change_judge, in_open_half, judged_eval, label_rows


def always_yes(call):
    return verdicts(call.schema, True) if call.schema else call.text


@pytest.mark.slow
def test_a_run_calibrates_once_and_again_after_a_change(project, endpoint):
    judged_eval(project, endpoint, labels=label_rows())
    first = project.run()
    assert (first.verdict, first.summary.judge.state, calibration_calls(endpoint)) == ("pass", "calibrated", 36)
    assert first.summary.systems["app"].corrected["polite"].value == pytest.approx(4 / 6)
    project.write("labels.jsonl", label_rows(37))
    assert project.run().verdict == "pass"
    assert calibration_calls(endpoint) == 37
    change_judge(project, params={"temperature": 0})
    project.run()
    assert calibration_calls(endpoint) == 74
    assert project.table("calibrations")["trusted"].to_list() == [True] * 3


@pytest.mark.slow
def test_a_refusal_stands_and_the_judge_does_not_run(project, endpoint):
    judged_eval(project, endpoint, labels=label_rows())
    endpoint.reply = always_yes
    refused = project.run()
    endpoint.reply = echo
    again = project.run()
    assert (refused.verdict, again.verdict, len(endpoint.judge_calls)) == ("incomplete", "incomplete", 36)
    assert "polite has kappa 0.0000, needs 0.6" in again.summary.reason
    assert again.answers["status"].to_list() == ["ok"] * 6
    project.change(checks={"short": {"type": "equals", "value": "never"}})
    assert project.run().verdict == "fail"


@pytest.mark.slow
def test_errors_are_no_refusal_and_reroll_nothing(project, endpoint):
    judged_eval(project, endpoint, labels=label_rows())
    endpoint.reply = lambda call: refusal(400) if "old 1\n" in call.text else always_yes(call)
    refused = project.cli("calibrate", "eval.yaml", "--json", code=1).json
    assert (refused["complete"], refused["criteria"]["polite"]["unjudged"]) == (True, 1)
    endpoint.reply, endpoint.calls = echo, []
    assert project.run().summary.judge.state == "refused"
    assert calibration_calls(endpoint) == 1


@pytest.mark.slow
def test_an_answer_that_can_never_be_judged_counts_against_the_judge_and_blocks_nothing(project, endpoint):
    judged_eval(project, endpoint, labels=label_rows())
    endpoint.reply = lambda call: refusal(400) if "old 1" in call.text else echo(call)
    failed = project.cli("calibrate", "eval.yaml", "--json", code=3).json
    assert (failed["trusted"], failed["complete"], failed["file"]) == (False, False, None)
    assert "It failed on labels.jsonl, line" in project.cli("calibrate", "eval.yaml", code=1).out
    endpoint.reply = lambda call: refusal(400) if "old 1\n" in call.text else echo(call)
    assert "failed on 1 answer" in project.cli("calibrate", "eval.yaml", code=0).out
    shutil.rmtree(project.store)
    endpoint.calls = []
    assert (project.run().verdict, calibration_calls(endpoint)) == ("pass", 0)


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_another_served_model_must_earn_trust_itself(project, endpoint, workers):
    judged_eval(project, endpoint, cases=150, labels=label_rows())
    project.run()
    endpoint.served_model = "j-2"
    changed = project.run(workers=workers)
    assert (changed.verdict, calibration_calls(endpoint)) == ("pass", 72)
    assert changed.summary.judge.served_models == ["j", "j-2"]
    endpoint.served_model, endpoint.reply = "j-3", always_yes
    worse = project.run(workers=workers)
    assert worse.verdict == "incomplete"
    assert set(worse.scores["status"]) == {"error"}


def test_verdicts_of_a_model_that_was_never_measured_are_not_kept_by_a_resume(project, endpoint):
    judged_eval(project, endpoint, labels=label_rows(), calibration={"required": False})
    project.change(gate={"pass_rate": {"min": 1}})
    endpoint.reply = lambda call: refusal(400) if call.text == "text 1" else always_yes(call)
    first = project.run()
    assert (first.verdict, first.summary.uncalibrated, calibration_calls(endpoint)) == ("incomplete", True, 0)
    change_judge(project, calibration={"required": True})
    endpoint.reply = lambda call: completion(echo(call), "j-2" if call.schema else "m")
    resumed = project.run(resume=True)
    assert resumed.verdict == "incomplete"
    assert "--rescore" in resumed.summary.reason


@pytest.mark.slow
def test_the_file_travels_but_only_with_its_fingerprint(project, endpoint):
    labels = label_rows()
    wrong = next(row for row in labels if row["polite"] and in_open_half(row))
    wrong["polite"] = False
    judged_eval(project, endpoint, labels=labels, criteria={"polite": QUESTION})

    def moved_by_wording(call):
        return verdicts(call.schema, True) if "courteous" in call.text else echo(call)

    endpoint.reply = moved_by_wording
    done = project.cli("calibrate", "eval.yaml", "--json", "--reword", "polite=Is it courteous?", code=0)
    assert done.json["criteria"]["polite"]["table"] == {"tp": 23, "fn": 0, "fp": 1, "tn": 12}
    assert [(each["output"], each["reason"]) for each in done.json["disagreements"]] == [(wrong["output"], "because")]
    assert [each["moved"] for each in done.json["variations"]] == [0, 12]
    travelling = project.folder / "eval.calibration.json"
    assert wrong["output"] not in travelling.read_text()
    shutil.rmtree(project.store)
    endpoint.calls = []
    assert (project.run().verdict, calibration_calls(endpoint)) == ("pass", 0)
    change_judge(project, calibration={"min_kappa": 0.99})
    assert (project.run().verdict, calibration_calls(endpoint)) == ("incomplete", 0)
    shutil.rmtree(project.store)
    travelling.write_text(json.dumps(json.loads(travelling.read_text()) | {"fingerprint": "another"}))
    project.run()
    assert calibration_calls(endpoint) == 36


@pytest.mark.slow
def test_a_probe_finds_the_model_that_replaced_a_refused_one(project, endpoint):
    labels = [row | {"clear": row["polite"]} for row in label_rows()]
    judged_eval(project, endpoint, labels=labels, criteria={"polite": QUESTION, "clear": "Is it clear?"})
    endpoint.reply = always_yes
    assert project.run().summary.judge.state == "refused"

    def swayed_by_order(call):
        return always_yes(call) if next(iter(call.schema["properties"])) == "clear" else echo(call)

    endpoint.reply, endpoint.served_model = swayed_by_order, "j-2"
    found = project.cli("calibrate", "eval.yaml", "--probe", "--reorder", "--json", code=0).json
    assert (found["served_model"], [each["moved"] for each in found["variations"]]) == ("j-2", [0, 0, 12, 12])


def test_calibration_counts_against_the_budget(project, endpoint):
    judged_eval(project, endpoint, labels=label_rows(), price={"input": 1000, "output": 0}, concurrency=1)
    project.change(systems={"app": endpoint.model(price={"input": 0, "output": 0})})
    assert "budget" in project.run(budget=0.45).summary.reason
    assert len(endpoint.calls) == 5


def test_a_recheck_tells_drift_from_a_few_flips(project, endpoint):
    judged_eval(project, endpoint, labels=label_rows())

    def recheck():
        return asyncio.run(
            recheck_judge(prepare(RunRequest(eval=str(project.path), store=project.store)).spec, Budget())
        )

    assert recheck() is None
    project.run()
    endpoint.reply = lambda call: always_yes(call) if "old 3" in call.text else echo(call)
    noise = recheck()
    assert (noise.drifted, noise.complete) == (False, True)
    assert noise.message.startswith("3 of 36")
    endpoint.reply = always_yes
    assert recheck().drifted
    endpoint.reply = lambda call: refusal(401)
    assert not recheck().complete
    assert project.table("calibration_verdicts").height == 36
