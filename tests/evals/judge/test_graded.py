"""The criteria `correct` and `scale`, and `unless`."""

import csv
import json

import pytest

from assay.core.errors import InputError
from tests.support.endpoint import verdicts
from tests.support.judging import answer_in, change_judge

HELPFUL = {"type": "scale", "question": "How helpful is it?", "levels": {1: "useless", 3: "partly", 5: "fully"}}


def recorded_eval(project, endpoint, rows, criteria, **config):
    project.write("answers.jsonl", [{"id": n, "output": row["output"]} for n, row in enumerate(rows)])
    cases = [{"id": n, "input": f"question {n}", "expected": row.get("expected")} for n, row in enumerate(rows)]
    judge = endpoint.model("j", criteria=criteria, calibration={"required": False})
    project.eval(cases, systems={"s": {"recorded": "answers.jsonl"}}, judge=judge, **config)


@pytest.mark.slow
def test_a_check_spares_the_judge_its_call(project, endpoint):
    answers = ["It is Paris.", "The city of light", "Rome, BAD", ""]
    checks = {"has": {"type": "contains", "role": "measure"}}
    rows = [{"expected": "Paris", "output": answer} for answer in answers]
    recorded_eval(project, endpoint, rows, {"right": {"type": "correct", "unless": "has"}}, checks=checks)
    result = project.run()
    assert result.answers.sort("case_id")["passed"].to_list() == [True, True, False, False]
    assert "It is Paris." not in [answer_in(call) for call in endpoint.judge_calls]
    assert "<reference-" in endpoint.judge_calls[0].text
    project.change(checks={"has": checks["has"] | {"value": "city"}})
    assert project.run().stored.plan.scorers["right"] != result.stored.plan.scorers["right"]


def test_finding_nothing_does_not_pass_an_abstention(project, endpoint):
    checks = {"clean": {"type": "contains", "value": "refund", "negate": True, "role": "measure"}}
    criteria = {"safe": {"question": "No promise?", "unless": "clean"}}
    recorded_eval(project, endpoint, [{"output": "I don't know."}, {"output": "Ten."}], criteria, checks=checks)
    assert project.run().answers.sort("case_id")["passed"].to_list() == [False, True]


@pytest.mark.parametrize(
    ("criterion", "message"),
    [
        ({"type": "correct", "unless": "hass"}, 'names no check "hass"'),
        ({"type": "correct", "unless": "has"}, "role: measure"),
        (HELPFUL | {"min": 4, "unless": "has"}, "only the judge can"),
        (HELPFUL, "say which grade passes"),
        (HELPFUL | {"min": 1}, "from 2 to 5"),
        (HELPFUL | {"min": 4, "levels": {0: "a", 100: "b"}}, "2 to 11 whole grades"),
    ],
)
def test_a_criterion_that_could_not_work_is_refused(project, endpoint, criterion, message):
    rows = [{"expected": "a", "output": "a"}]
    recorded_eval(project, endpoint, rows, {"c": criterion}, checks={"has": {"type": "contains"}})
    with pytest.raises(InputError, match=message):
        project.run()


def graded_eval(project, endpoint, judge, criterion, gate):
    """An answer's last sign is the grade that people give it."""
    rows = [{"output": f"answer {n} earns {n % 5 + 1}"} for n in range(60)]
    recorded_eval(project, endpoint, rows, {"helpful": HELPFUL | criterion}, gate=gate)
    spellings = ["{}", "{}.0", "{}/5"]
    labels = [{"id": n, **row, "Helpful": spellings[n % 3].format(row["output"][-1])} for n, row in enumerate(rows)]
    change_judge(project, labels=project.write("labels.jsonl", labels).name, calibration={})
    endpoint.reply = lambda call: json.dumps({"helpful": {"reason": "so", "grade": judge(int(answer_in(call)[-1]))}})


@pytest.mark.slow
def test_a_scale_has_a_mean_and_a_share_that_pass(project, endpoint):
    graded_eval(project, endpoint, int, {"min": 4}, {"helpful.mean": {"min": 2.5}})
    summary = project.run().summary
    metrics = summary.systems["s"].metrics
    assert (summary.verdict, metrics["helpful.mean"].value, metrics["helpful"].value) == ("pass", 3, 0.4)
    endpoint.calls = []
    assert project.cli("calibrate", "eval.yaml", "--json", code=0).json["criteria"]["helpful"]["grade_kappa"] == 1
    assert not endpoint.calls


@pytest.mark.slow
def test_a_gated_mean_needs_the_grades_to_agree_and_is_corrected(project, endpoint):
    graded_eval(project, endpoint, lambda grade: 3 if grade < 4 else 4, {"min": 4}, {"helpful": {"min": 0.3}})
    assert project.run().verdict == "pass"
    project.change(gate={"helpful.mean": {"min": 3.3}})
    assert "weighted kappa" in project.run().summary.reason
    graded_eval(project, endpoint, lambda grade: min(5, grade + 1), {"role": "measure"}, {"helpful.mean": {"min": 3.6}})
    summary = project.run().summary
    assert summary.verdict == "fail" and "people would say 3 (" in summary.reason


@pytest.mark.parametrize("reply", [{"grade": 6}, {"grade": 3.5}, {"verdict": True}])
def test_a_grade_off_the_scale_is_an_error(project, endpoint, reply):
    recorded_eval(project, endpoint, [{"output": "a"}], {"helpful": HELPFUL | {"min": 2}})
    endpoint.reply = lambda call: json.dumps({"helpful": {"reason": "so", **reply}})
    assert project.run().scores["status"].to_list() == ["error"]


@pytest.mark.slow
def test_people_grade_in_a_sheet_with_notes(project, endpoint):
    recorded_eval(project, endpoint, [{"output": "2"}, {"output": "5"}], {"helpful": HELPFUL | {"min": 4}})
    change_judge(project, model="")
    project.run()
    project.cli("review", "latest", "--sheet", "s.csv", code=0)
    rows = list(csv.DictReader((project.folder / "s.csv").open(encoding="utf-8-sig")))
    with (project.folder / "s.csv").open("w") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"helpful (grade)": row["answer"], "helpful (note)": "as it says"} for row in rows)
    project.cli("review", "latest", "--import", "s.csv", code=0)
    project.cli("review", "latest", "--export", code=0)
    assert (project.folder / "eval.reviews.jsonl").read_text().count("as it says") == 2
    metrics = project.run(resume=True).summary.systems["s"].metrics
    assert (metrics["helpful.mean"].value, metrics["pass_rate"].value) == (3.5, 0.5)
    change_judge(project, criteria={"helpful": HELPFUL | {"min": 2}})
    assert project.run().summary.systems["s"].metrics["pass_rate"].value == 1


@pytest.mark.slow
def test_a_contains_check_spares_half_the_calls_on_evouna(project, endpoint, reference_data):
    source = reference_data / "evouna-nq/answers.jsonl"
    right = {row["id"]: row["correct"] for row in map(json.loads, source.read_text().strip().split("\n"))}
    endpoint.reply = lambda call: verdicts(call.schema, False)
    judge = endpoint.model(criteria={"right": {"type": "correct", "unless": "has"}}, calibration={"required": False})
    checks = {"has": {"type": "contains", "role": "measure"}}
    project.eval(source, systems={"s": {"recorded": str(source)}}, checks=checks, judge=judge)
    project.gate(code=0)
    passed = project.table("answers").filter("passed")["case_id"]
    wrong = sum(not right[case_id] for case_id in passed)
    print(f"{len(endpoint.calls)} calls for {len(right)} answers; {wrong} of {len(passed)} let through are wrong")
    assert len(endpoint.calls) <= len(right) / 2 and wrong < len(passed) / 50
