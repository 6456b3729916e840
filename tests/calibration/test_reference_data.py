"""Recorded verdicts of real judges, replayed by an endpoint."""

import json
import random
import re

import polars as pl
import pytest

from assay.calibration.agreement import confusion, measure
from assay.calibration.corrected import corrected_figure
from assay.calibration.labelled_set import open_labelled_set
from assay.core.stats.intervals import wilson
from assay.store.store import Store
from tests.support.endpoint import verdicts
from tests.support.judging import change_judge, judged_eval


def rows_of(path):
    return [json.loads(line) for line in path.read_text().split("\n") if line]


def block(call, tag):
    return re.search(rf"<({tag}-\w+)>\n(.*)\n</\1>", call.text, re.DOTALL)[2].strip()


@pytest.fixture
def nq301(reference_data):
    return [row for row in rows_of(reference_data / "nq301-judge/judged.jsonl") if row["gpt4"] is not None]


@pytest.mark.slow
def test_gpt4_on_nq301(project, endpoint, nq301):
    said = {(row["question"], row["answer"].strip()): row["gpt4"] for row in nq301}
    endpoint.reply = lambda call: verdicts(call.schema, said[block(call, "input"), block(call, "answer")])
    labels = [{"input": r["question"], "expected": r["gold_answers"], "output": r["answer"]} for r in nq301]
    project.write("labels.jsonl", [label | {"correct": r["human"]} for label, r in zip(labels, nq301, strict=True)])
    judge = endpoint.model(criteria={"correct": "Is the answer correct?"}, labels="labels.jsonl")
    project.write("answers.jsonl", [{"id": "a", "output": nq301[0]["answer"]}])
    project.eval(
        [{"id": "a", "input": nq301[0]["question"]}], systems={"s": {"recorded": "answers.jsonl"}}, judge=judge
    )
    figures = project.cli("calibrate", "eval.yaml", "--json", code=0).json["criteria"]["correct"]
    assert [round(figures[name], 4) for name in ("kappa", "tpr", "tnr", "n")] == [0.6949, 0.8319, 0.8674, 1486]
    assert (project.run().verdict, len(endpoint.calls)) == ("ungated", 1486 + 1)
    change_judge(project, calibration={"min_kappa": 0.7})
    assert "0.6949, needs 0.7" in project.cli("calibrate", "eval.yaml", code=1).out
    assert len(endpoint.calls) == 1486 + 1
    change_judge(project, criteria={"correct": "Is the answer right?"}, calibration={})
    project.cli("calibrate", "eval.yaml", "--keep-labels", "correct", code=0)
    assert len(endpoint.calls) == 2 * 1486 + 1


def test_two_annotators_set_the_ceiling(project, endpoint, reference_data):
    labels = [
        {"input": row["question"], "output": row["answer"], "polite": row[by], "labeller": by}
        for row in rows_of(reference_data / "nq301-judge/judged.jsonl")
        for by in ("annotator1", "annotator2")
    ]
    judged_eval(project, endpoint, labels=labels)
    exam = open_labelled_set(str(project.path), Store(project.store), pairwise=False, has_budget=False)
    people = measure(exam, None, {}).criteria["polite"].people
    assert (round(people.kappa, 4), people.n) == (0.7346, 1482)


def test_the_corrected_rate_holds_the_truth_and_beats_the_labels_alone(nq301):
    scores = pl.DataFrame([{"case_id": row["id"], "status": "pass" if row["gpt4"] else "fail"} for row in nq301])
    truth = sum(row["human"] for row in nq301) / len(nq301)
    held, widths, widths_alone = 0, [], []
    for seed in range(200):
        drawn = random.Random(seed).sample(nq301, 100)
        figure = corrected_figure(scores, confusion((row["human"], row["gpt4"]) for row in drawn), None)
        low, high = wilson(sum(row["human"] for row in drawn) / 100, 100)
        held += figure.low <= truth <= figure.high
        widths.append(figure.high - figure.low)
        widths_alone.append(high - low)
    print(f"held {held} of 200; mean width {sum(widths) / 200:.3f}, alone {sum(widths_alone) / 200:.3f}")
    assert held >= 186
    assert all(width < alone for width, alone in zip(widths, widths_alone, strict=True))


@pytest.mark.slow
@pytest.mark.parametrize(("judge", "same", "trusted"), [("GPT-4/Vanilla", 389, True), ("ChatGPT/Vanilla", 276, False)])
def test_llmbar_in_both_orders(project, endpoint, reference_data, judge, same, trusted):
    pairs = rows_of(reference_data / "llmbar/pairs.jsonl")
    choices = {}
    for pair in pairs:
        asked, one, two = (pair[name].strip() for name in ("input", "output_1", "output_2"))
        choices[asked, one, two] = {1: "first", 2: "second"}.get(pair["judges"][judge]["original"], "tie")
        choices[asked, two, one] = {2: "first", 1: "second"}.get(pair["judges"][judge]["swapped"], "tie")

    def reply(call):
        better = choices[block(call, "input"), block(call, "first_answer"), block(call, "second_answer")]
        return json.dumps({"pairwise": {"reason": "recorded", "better": better}})

    endpoint.reply = reply
    for side in "12":
        project.write(f"{side}.jsonl", [{"id": pair["id"], "output": pair[f"output_{side}"]} for pair in pairs])
    labels = str(reference_data / "llmbar/pairs.jsonl")
    project.eval(
        [{"id": pair["id"], "input": pair["input"]} for pair in pairs],
        systems={"one": {"recorded": "1.jsonl"}, "two": {"recorded": "2.jsonl"}},
        checks={"said": {"type": "regex", "value": "."}},
        judge=endpoint.model(pairwise={"labels": labels}, calibration={"required": False}),
    )
    run = project.run().run_id
    result = project.cli("pairwise", f"{run}:one", f"{run}:two", "--json")
    assert (result.json["same_in_both_orders"], result.json["pairs"], result.json["uncalibrated"]) == (same, 419, True)
    calibrated = project.cli("calibrate", "eval.yaml", "--json")
    assert calibrated.json["trusted"] is trusted
