"""Trust needs evidence, however often the judge is changed."""

import json
import random
import shutil
from collections import Counter

import numpy as np
import pytest

from assay.calibration.agreement import confusion
from assay.calibration.review import pick_answers
from assay.calibration.run_review import RunReview
from assay.calibration.trust_rule import kappa_shortfall, too_few
from assay.evals.judge.config import CalibrationRule
from assay.results.record.reader import Reader
from tests.calibration.test_sheets import label_all
from tests.support.endpoint import Endpoint, echo, verdicts
from tests.support.judging import (
    QUESTION,
    answer_in,
    calibration_calls,
    change_judge,
    in_open_half,
    judged_cases,
    judged_eval,
    label_rows,
)

RULE = CalibrationRule()


def is_trusted(draw, people, counts, true_kappa, number):
    """With as many yes as no, a judge that is right (1 + kappa) / 2 of the time has that kappa."""
    judge = people ^ (draw.random(len(people)) > (1 + true_kappa) / 2)
    table = confusion(zip(people[counts].tolist(), judge[counts].tolist(), strict=True))
    lack = too_few(Counter(people.tolist()), RULE, table)
    return not (lack or kappa_shortfall("kappa", table.counts, RULE, number, 0))


@pytest.mark.parametrize("labels", [30, 60, 100])
@pytest.mark.parametrize("is_shown", [False, True])
@pytest.mark.slow
def test_a_weak_judge_is_seldom_trusted_within_ten_tries(labels, is_shown):
    draw, people, every, trusted = np.random.default_rng(labels), np.arange(labels) % 2 == 0, np.ones(labels, bool), 0
    for _ in range(400):
        later = draw.random(labels) < 0.5 if is_shown else every
        trusted += any(is_trusted(draw, people, later if n > 1 else every, 0.4, n) for n in range(1, 12))
    print(f"{trusted} of 400")
    assert trusted <= 20


@pytest.mark.parametrize(("labels", "least"), [(30, 0.7), (60, 0.95)])
@pytest.mark.slow
def test_a_good_judge_is_trusted_at_its_first_try(labels, least):
    draw, people = np.random.default_rng(labels), np.arange(labels) % 2 == 0
    trusted = sum(is_trusted(draw, people, np.ones(labels, bool), 0.8, 1) for _ in range(1000))
    print(f"{trusted} of 1,000")
    assert trusted >= least * 1000


def wrong_on(answers):
    def reply(call):
        return verdicts(call.schema, ("BAD" in answer_in(call)) == (answer_in(call) in answers))

    return lambda call: reply(call) if call.schema else call.text


def calibrated(project, *options, code):
    return project.cli("calibrate", "eval.yaml", "--json", *options, code=code).json


@pytest.mark.slow
def test_tries_are_counted_in_the_store_and_in_the_file(project, endpoint):
    labels = label_rows()
    judged_eval(project, endpoint, labels=labels)
    for seed in range(3):
        endpoint.reply = wrong_on({row["output"] for row in random.Random(seed).sample(labels, 12)})
        change_judge(project, params={"seed": seed})
        assert project.run().verdict == "incomplete"
    assert calibrated(project, code=1)["try_number"] == 3
    shutil.rmtree(project.store)
    # It would do at a first try.
    endpoint.reply = wrong_on({row["output"] for row in labels[:4]})
    change_judge(project, params={"seed": 3})
    fourth = calibrated(project, code=1)
    assert (fourth["try_number"], fourth["lacks_labels"]) == (4, True)
    assert fourth["criteria"]["polite"]["kappa"] > 0.7 and "at try 4" in fourth["reason"]
    (project.folder / "eval.calibration.json").unlink()
    change_judge(project, params={"seed": 4})
    assert calibrated(project, code=1)["try_number"] == 4, "the same verdicts are no new try"
    project.write("labels.jsonl", [row | {"input": "another question"} for row in labels])
    assert calibrated(project, code=0)["try_number"] == 1


@pytest.mark.slow
def test_pasting_the_disagreements_earns_nothing(project, endpoint):
    labels = label_rows(90)
    mistaken = {row["output"] for row in random.Random(1).sample(labels, 30)}

    def learns_by_heart(call):
        return wrong_on({answer for answer in mistaken if f"[{answer}]" not in call.text})(call)

    judged_eval(project, endpoint, labels=labels)
    endpoint.reply = learns_by_heart
    listed = {each["output"] for each in calibrated(project, "--all", code=1)["disagreements"]}
    assert listed == {row["output"] for row in labels if in_open_half(row)} & mistaken
    change_judge(project, criteria={"polite": QUESTION + "".join(f" [{answer}]" for answer in listed)})
    after = calibrated(project, "--keep-labels", "polite", code=1)["criteria"]["polite"]
    assert after["n"] == sum(after["unguided_table"].values()) == sum(not in_open_half(row) for row in labels)
    assert after["table"]["fp"] + after["table"]["fn"] == len(mistaken - listed)
    project.write("labels.jsonl", [row | {"output": f"{row['output']}."} for row in labels])
    project.path.rename(project.folder / "renamed.yaml")
    renamed = project.cli("calibrate", "renamed.yaml", "--json", "--store", "new").json
    assert renamed["criteria"]["polite"]["n"] == after["n"] and renamed["try_number"] > 1
    (project.folder / "renamed.yaml").rename(project.path)
    project.write("labels.jsonl", label_rows(100))
    assert calibrated(project, code=1)["criteria"]["polite"]["n"] == after["n"] + 10


@pytest.mark.slow
def test_an_answer_that_the_question_quotes_does_not_count(project, endpoint):
    labels = [*label_rows(), {"input": "q", "output": "Kindly wait, we are looking into it.", "polite": True}]
    question = f"{QUESTION} This one is: KINDLY wait - we are looking into it"
    judged_eval(project, endpoint, labels=labels, criteria={"polite": question})
    figures = calibrated(project, code=0)["criteria"]["polite"]
    assert (figures["n"], figures["tuned_to"]) == (36, 1)


@pytest.mark.slow
def test_between_trusted_and_refused_the_review_picks_the_labels_that_decide(project, endpoint):
    judged_eval(project, endpoint, judged_cases(160))
    # Twenty of each verdict, since what a review picks depends on the run's id, and kappa would with it.
    review = RunReview(project.run().stored, "Kim")
    items = pick_answers(review, None, 160, Reader(review.run.store))
    yes, no = ([item for item in items if ("BAD" in item.answer.text) == is_bad][:20] for is_bad in (False, True))
    review.save((item, "polite", item.label("polite", item in yes, "Kim")) for item in yes + no)
    endpoint.reply = wrong_on({item.answer.text for item in yes[:3] + no[:4]})
    undecided = project.run(resume=True)
    wanted = undecided.summary.judge.labels_wanted
    assert 10 <= wanted <= 120 and f"About {wanted} more labels" in undecided.summary.reason
    review = RunReview(undecided.stored, "Kim")
    assert len(pick_answers(review, None, None, Reader(review.run.store))) == 40 + wanted
    label_all(undecided, lambda text: "BAD" not in text, count=None)
    assert project.run(resume=True).verdict == "pass"


@pytest.mark.parametrize("metric", ["polite", "pass_rate", "pass_all"])
@pytest.mark.slow
def test_a_run_fails_where_people_would_surely_say_less(project, endpoint, metric):
    labels = label_rows(600)
    cases = [{"input": f"text {n}{' BAD' * (n % 500 < 48)}", "tags": ["t"]} for n in range(1000)]
    judged_eval(project, endpoint, cases, labels)
    endpoint.reply = wrong_on({row["output"] for row in labels[::3][:80]})
    project.change(gate={metric: {"min": 0.9, "tags": {"t": {"min": 0.9}}}})
    summary = project.run().summary
    assert summary.systems["app"].metrics[metric].value == pytest.approx(0.904)
    assert summary.verdict == "fail" and "but people would say 84" in summary.reason
    assert [ruling.verdict for ruling in summary.systems["app"].rulings] == ["fail", "fail"]


@pytest.mark.slow
def test_a_later_spot_check_overturns_a_pass(project, endpoint):
    judged_eval(project, endpoint, 60, label_rows())
    label_all(project.run(), lambda text: False, count=20)
    assert "no longer holds" in project.cli("show", "latest").out
    assert "--amend" in project.cli("baseline", "latest", code=2).err


@pytest.mark.slow
def test_a_run_does_not_stop_early_on_a_lenient_judge(project, endpoint):
    labels = label_rows(600)
    judged_eval(project, endpoint, [{"input": f"text {n}{' BAD' * (n % 10 < 3)}"} for n in range(1500)], labels)
    endpoint.reply = wrong_on({row["output"] for row in labels[::3][:80]})
    project.change(gate={"pass_rate": {"min": 0.6}})
    assert project.run(stop_early=True).verdict == "fail"


@pytest.mark.parametrize("by_model", [True, False])
@pytest.mark.parametrize("in_file", [True, False])
@pytest.mark.slow
def test_labels_hold_only_for_their_question(project, endpoint, by_model, in_file):
    cases = judged_cases(36)
    labels = [{"id": case["id"], "output": case["input"], "polite": "BAD" not in case["input"]} for case in cases]
    judged_eval(project, endpoint, cases, labels if in_file else None, **{} if by_model else {"model": ""})
    if not in_file:
        label_all(project.run(), lambda text: "BAD" not in text)
    assert project.run().verdict == "pass"
    change_judge(project, criteria={"polite": f"  {QUESTION.upper()}"})
    assert project.run().verdict == "pass"
    change_judge(project, criteria={"polite": "Does it avoid promising a refund?"})
    endpoint.calls = []
    refused = project.run()
    assert refused.verdict == "incomplete" and not endpoint.judge_calls
    assert "--keep-labels polite" in refused.summary.model_dump_json()
    project.cli("calibrate", "eval.yaml", "--keep-labels", "polite", code=0)
    if in_file:
        shutil.rmtree(project.store)
    assert project.run().verdict == "pass"
    change_judge(project, criteria={"polite": "Is it short?"})
    assert project.run().verdict == "incomplete"


def test_a_labels_file_may_name_its_question(project, endpoint):
    judged_eval(project, endpoint, labels=[row | {"polite (question)": "Is it rude?"} for row in label_rows()])
    assert 'answer an earlier question ("Is it rude?")' in project.run().summary.reason


@pytest.mark.parametrize("variable", ["JUDGE_URL", "OPENAI_API_BASE"])
@pytest.mark.slow
def test_another_server_is_checked_again(project, endpoint, monkeypatch, variable):
    judged_eval(project, endpoint, labels=label_rows())
    by_variable = {"endpoint": "${JUDGE_URL}"} if variable == "JUDGE_URL" else {"endpoint": None, "model": "openai/j"}
    change_judge(project, api_key="k", **by_variable)
    monkeypatch.setenv(variable, endpoint.url)
    assert calibrated(project, code=0)
    assert str(endpoint.url) not in (project.folder / "eval.calibration.json").read_text()
    with Endpoint() as other:
        other.reply = lambda call: verdicts(call.schema, True)
        monkeypatch.setenv(variable, other.url)
        assert project.run().summary.judge.state == "refused"
        assert calibration_calls(other) == 36


@pytest.mark.slow
def test_calibration_shows_in_the_dry_run_and_in_the_cost(project, endpoint):
    judged_eval(project, endpoint, labels=label_rows(), price={"input": 1000, "output": 0})
    assert project.gate("--dry-run", code=0).json["calibration"]["calls"] == 36
    assert project.run().summary.spent == pytest.approx((36 + 6) * 0.1)
    assert project.gate("--dry-run", code=0).json["calibration"] is None
    assert project.run().summary.spent == pytest.approx(6 * 0.1)


def test_each_tool_result_stands_with_its_call_and_the_end_state_is_shown(project, endpoint):
    calls = [
        {"id": key, "type": "function", "function": {"name": name, "arguments": json.dumps({"order": 7})}}
        for key, name in (("a", "refund"), ("b", "notify"), ("c", "close"))
    ]
    messages = [
        {"role": "user", "content": "Refund it"},
        {"role": "assistant", "content": "On it.\n→ true", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "b", "content": "true"},
        {"role": "tool", "tool_call_id": "a", "content": "false"},
        {"role": "assistant", "content": "Done."},
    ]
    judged_eval(project, endpoint, [{"id": "1", "input": "Refund it"}], calibration={"required": False})
    project.write("answers.jsonl", [{"id": "1", "messages": messages, "state": {"refunded": False}}])
    project.change(systems={"app": {"recorded": "answers.jsonl"}})
    endpoint.reply = echo
    review = RunReview(project.run().stored, "Kim")
    (item,) = pick_answers(review, None, None, Reader(review.run.store))
    assert item.material["conversation"].replace('{"order": 7}', "…").splitlines()[1:-1] == [
        "assistant: On it.",
        "    → true",
        *("assistant calls refund(…)", "→ false"),
        *("assistant calls notify(…)", "→ true"),
        *("assistant calls close(…)", "→ (no result)"),
    ]
    assert all(item.material[tag] in endpoint.judge_calls[0].text for tag in ("conversation", "end_state"))
