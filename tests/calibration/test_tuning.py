import json
import random
import shutil

import pytest
import yaml

from tests.support.endpoint import echo, verdicts
from tests.support.judging import answer_in, change_judge, in_open_half, judged_cases, judged_eval, label_rows

RULE = "Say no to the word BAD. {{ not_a_template }}"


def judge_that(is_right):
    """It says yes to everything, except where `is_right(call)`."""

    def reply(call):
        if call.schema and "guidance" in call.schema["properties"]["polite"]["properties"]:
            return json.dumps({"polite": {"guidance": RULE}})
        return verdicts(call.schema, not (is_right(call) and "BAD" in answer_in(call))) if call.schema else echo(call)

    return reply


@pytest.mark.parametrize(
    ("helps", "change"), [("<example_answer", "examples"), (RULE, "guidance")], ids=["examples", "guidance"]
)
@pytest.mark.slow
def test_what_wins_on_the_hidden_half_is_kept_and_travels(project, endpoint, helps, change):
    labels = [row | {"note": f"note on {row['output']}."} for row in label_rows(90)]
    labels += [{"id": "h", "output": f"secret {n} BAD", "polite": False} for n in range(6)]
    judged_eval(project, endpoint, [*judged_cases(6), {"id": "h", "input": "held", "split": "holdout"}], labels)
    endpoint.reply = judge_that(lambda call: helps in call.text)
    tuned = project.cli("calibrate", "eval.yaml", "--tune", "--json", code=0).json
    before, *tried = tuned["tuning"]["candidates"]
    assert before["kappa"] == {"polite": 0}
    assert [(each["change"], each["kappa"]["polite"]) for each in tried if each["kept"]] == [(change, 1)]
    assert tuned["criteria"]["polite"]["n"] == tuned["tuning"]["hidden_labels"] < 60
    taught = "".join(call.text.partition("<input-")[0] for call in endpoint.judge_calls)
    hidden = [row["output"] for row in labels[:90] if not in_open_half(row)]
    assert "note on old" in taught and "secret" not in taught
    assert not [answer for answer in hidden if f"\n{answer}\n" in taught]
    assert change in yaml.safe_load((project.folder / "eval.tuning.yaml").read_text())["polite"]
    shutil.rmtree(project.store)
    endpoint.calls = []
    result = project.run()
    assert (result.summary.systems["app"].metrics["polite"].value, len(endpoint.judge_calls)) == (4 / 6, 6)
    change_judge(project, tuning=None)
    assert project.run().verdict == "incomplete"


@pytest.mark.slow
def test_nothing_is_kept_where_tuning_cannot_help(project, endpoint):
    judged_eval(project, endpoint, labels=label_rows(90))
    endpoint.reply = judge_that(lambda call: random.Random(call.text).random() < 0.4)
    tuned = project.cli("calibrate", "eval.yaml", "--tune", code=1)
    assert "nothing was kept" in tuned.out and not (project.folder / "eval.tuning.yaml").exists()
    history = json.loads((project.folder / "eval.calibration.json").read_text())["history"]
    assert [event["event"] for event in history].count("tried") == 3


@pytest.mark.slow
def test_a_spent_budget_keeps_nothing_and_the_next_try_pays_only_for_the_rest(project, endpoint):
    labels = label_rows(60)
    judged_eval(project, endpoint, labels=labels, price={"input": 1000, "output": 0}, concurrency=1)
    endpoint.reply = judge_that(lambda call: RULE in call.text)
    hidden = sum(not in_open_half(row) for row in labels)
    stopped = project.cli("calibrate", "eval.yaml", "--tune", "--budget", (60 + hidden + 5.5) / 10, code=3)
    assert "budget" in stopped.out and not (project.folder / "eval.tuning.yaml").exists()
    project.cli("calibrate", "eval.yaml", "--tune", code=0)
    assert len(endpoint.calls) == 60 + hidden + 1 + 60


@pytest.mark.parametrize(
    ("text", "message"),
    [("kind: {guidance: x}", 'no criterion "kind"'), ("polite:\n  examples: [{verdict: yes}]", "tuning.yaml, line 2")],
)
def test_a_faulty_tuning_file_is_refused(project, endpoint, text, message):
    judged_eval(project, endpoint, labels=label_rows())
    project.write("eval.tuning.yaml", text)
    assert message in project.gate(code=2).err and not endpoint.calls


def test_an_example_may_not_quote_a_case_that_has_become_holdout(project, endpoint):
    judged_eval(project, endpoint, [*judged_cases(2), {"id": "h", "input": "held", "split": "holdout"}], label_rows())
    project.write("eval.tuning.yaml", "polite:\n  examples: [{shown: {input: held, answer: a}, verdict: yes}]")
    assert 'the holdout case "h"' in project.gate(code=2).err and not endpoint.calls
