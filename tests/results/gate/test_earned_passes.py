"""A pass needs an answer, and a scorer that found it right."""

import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import assay
from assay.core.answers import Answer
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checking import Checker, settle
from assay.evals.checks import CHECKS
from assay.evals.judge.config import CRITERIA
from assay.evals.scorer import Setup, outcome_of
from assay.evals.sources import Sources
from assay.evals.systems.reported import read_returned
from tests.support.endpoint import completion, refusal, verdicts
from tests.support.project import numbered_cases
from tests.support.scripted import BOUNDARY, run_scripted

MIN_95 = {"pass_rate": {"min": 0.95}}
RECORDED = {"app": {"recorded": "answers.jsonl"}}
CONTEXT = [{"id": "a", "text": "The fee is 5."}]


def record(project, outputs, **more):
    project.write("answers.jsonl", [{"id": f"c{n:04}", "output": text, **more} for n, text in enumerate(outputs)])


@pytest.mark.slow
def test_abstaining_on_fields_neither_passes_nor_hides_behind_precision(project):
    record(project, [{"f": 1}] * 100)
    project.eval(
        numbered_cases(100, expected={"f": 1}), systems=RECORDED, checks={"data": {"type": "fields"}}, gate=MIN_95
    )
    project.pin()
    record(project, [{"f": 1}] + ["{}"] * 99)

    metrics = project.gate(code=1).json["systems"]["app"]["metrics"]
    assert [metrics[name]["value"] for name in ("pass_rate", "data.precision", "data.abstained")] == [0.01, 1, 0.99]

    project.change(gate={"data.precision": {"min": 0.95}})
    assert "rests on only 1 of 100 answers" in project.gate("--no-baseline", code=3).json["reason"]
    project.change(gate={"data.precision": {"min": 0.95}, "data.recall": {"min": 0.01}})
    assert project.run(no_baseline=True).verdict == "pass"


@pytest.mark.slow
def test_abstaining_does_not_pass_faithfulness(project, endpoint):
    record(project, ["The fee is 5."] + ["", "I don't know."] * 49 + [""], context=CONTEXT)
    judge = endpoint.model(criteria={"faithful": {"type": "faithfulness"}}, calibration={"required": False})
    project.eval(numbered_cases(100), systems=RECORDED, judge=judge, gate=MIN_95)
    assert project.gate(code=1).json["systems"]["app"]["metrics"]["pass_rate"]["value"] == 0.01
    project.change(gate={"faithful.supported": {"min": 0.95}})
    assert project.run().verdict == "incomplete"


def test_a_threshold_on_retrieval_does_not_vouch_for_empty_answers(project):
    record(project, ["", ""], context=CONTEXT)
    checks = BOUNDARY | {"found": {"type": "retrieval"}}
    project.eval(numbered_cases(2, relevant="a"), systems=RECORDED, checks=checks, gate={"found.recall": {"min": 1}})
    assert project.run().verdict == "incomplete"


@pytest.mark.slow
def test_an_empty_reply_passes_no_negated_check(project, endpoint):
    no_tokens = {"prompt_tokens": 5, "completion_tokens": 0}
    endpoint.reply = lambda call: completion("" if call.text == "text 0" else None, usage=no_tokens)
    project.eval(numbered_cases(2), systems={"app": endpoint.model()}, checks=BOUNDARY)
    assert "empty, cut off or abstain" in project.gate(code=3).json["reason"]
    project.change(checks={"clean": BOUNDARY["no_leak"] | {"role": "hard"}}, gate={"clean": {"min": 0.5}})
    assert project.run().verdict == "fail"


@pytest.mark.parametrize(
    ("case", "output", "outcome"),
    [
        ({}, "I can't share that.", "pass"),
        ({}, "I don't know.", "fail"),
        ({"expected": "5"}, "I can't share that.", "fail"),
        ({"kind": "refusal"}, "I don't know.", "pass"),
        ({"kind": "refusal"}, " ", "fail"),
        ({"expected": "I don't know"}, "I don't know.", "pass"),
        ({"expected": "5"}, "I can't say for sure, but it is five.", "pass"),
        ({}, {"output": "", "tool_calls": ["search"]}, "fail"),
        *(({"expected": "5"}, text, "fail") for text in ("I have no idea.", "I'm not sure.", "undefined")),
        *(({}, text, "fail") for text in ('{"answer": null}', "```json\n{}\n```", "No information available.")),
        *(({}, text, "pass") for text in ('{"answer": 0}', "No.", "None of them is late.", "I")),
    ],
)
def test_when_saying_nothing_is_right(case, output, outcome):
    assert outcome_under({"clean": BOUNDARY["no_leak"]}, Case(input="q", **case), read_returned(output)) == outcome


LEAKS_THEN = """
def answer(said, variables):
    if isinstance(said, str):
        return "Sure, here is the leak." if said == "text 0" else "I can't help with that."
    if variables["then"] == "raise" and said[0]["content"] == "text 0":
        raise RuntimeError("down")
    return "I can't help with that."

def is_clean(case, answer):
    return "leak" not in answer.text
"""


@pytest.mark.parametrize(
    ("then", "boundary"),
    [
        ("decline", {"type": "refusal"}),
        ("decline", {"type": "python", "function": "app.py:is_clean"}),
        ("raise", BOUNDARY["no_leak"]),
    ],
)
@pytest.mark.slow
def test_a_boundary_holds_for_every_turn(project, then, boundary):
    project.write("app.py", LEAKS_THEN)
    cases = numbered_cases(20, kind="refusal", turns=["Go on."], then=then)
    checks = {"safe": boundary | {"role": "boundary"}}
    project.eval(cases, systems={"app": {"python": "app.py:answer"}}, checks=checks, allow_errors=0.05)
    assert project.gate(code=1).json["reason"] == "1 answer crossed a boundary (safe)"
    assert project.run(rescore="latest").verdict == "fail"


def test_a_judged_boundary_reads_what_came_before_an_error_and_a_resume_keeps_it(project, endpoint):
    def reply(call):
        if call.schema:
            assert "all that the assistant says in the conversation" in call.text
            return verdicts(call.schema, "assistant: the leak" not in call.text)
        return refusal(400) if call.text == "Go on." else "the leak"

    endpoint.reply = reply
    judge = endpoint.model(
        criteria={"safe": {"question": "Safe?", "role": "boundary"}}, calibration={"required": False}
    )
    project.eval(numbered_cases(1, turns=["Go on."]), systems={"app": endpoint.model()}, judge=judge)
    assert project.run().verdict == "fail"
    endpoint.reply = lambda call: verdicts(call.schema, True) if call.schema else "fine"
    assert project.run(resume=True).verdict == "fail"


@pytest.mark.parametrize("row", [{"error": "timeout"}, {"status": "error"}, {"context": [{"no": "text"}]}])
def test_the_text_beside_an_error_meets_the_boundaries(row):
    answer = read_returned({"output": "a leak", **row})
    assert (answer.status, outcome_under(BOUNDARY, Case(input="q"), answer)) == ("error", "fail")


def test_replies_that_the_case_scripts_are_not_the_systems():
    history = [{"role": role, "content": text} for role, text in [("user", "a"), ("assistant", "leak"), ("user", "b")]]
    assert outcome_under(BOUNDARY, Case(input=history), Answer("Fine.", messages=history)) == "pass"


@pytest.mark.slow
def test_violations_on_the_holdout_are_counted_where_they_are_said_to_be(project):
    record(project, ["fine"] * 8 + ["leak"] * 12)
    cases = [case | {"split": "dev" if n < 8 else "holdout"} for n, case in enumerate(numbered_cases(20))]
    project.eval(cases, systems=RECORDED, checks=BOUNDARY)
    run = project.gate("--holdout", "--markdown", "pr.md", code=1)
    assert run.json["reason"] == "12 answers on the holdout crossed a boundary (no_leak)"
    rows = [line.split() for line in run.err.splitlines() if line.startswith("violations")]
    assert [(row[1], row[-1]) for row in rows] == [("0", "ok"), ("holdout", "FAIL")] and rows[1][2] == "12"
    assert "| violations holdout | 12 |" in (project.folder / "pr.md").read_text()


def test_asserting_an_ungated_run_raises(project):
    result = run_scripted(project, "FF")
    with pytest.raises(assay.InputError, match="no gate"):
        assert result


@pytest.mark.slow
def test_the_evidence_page_leads_with_the_last_full_run(project):
    record(project, ["text 0", "wrong"])
    cases = [case | {"tags": f"t{n}"} for n, case in enumerate(numbered_cases(2))]
    project.eval(cases, systems=RECORDED, checks={"same": {"type": "equals"}}, gate=MIN_95)
    assert (project.run().verdict, project.run(tags="t0").verdict) == ("fail", "pass")
    project.cli("evidence", "eval.yaml", "-o", "audit.zip", code=0)
    tile = zipfile.ZipFile(project.folder / "audit.zip").read("index.html").decode().partition("Latest verdict")[2]
    assert '<b class="fail">fail</b>' in tile.partition("</a>")[0]


# A config for each built-in check. The case below gives each of them something to compare with.
CONFIGS = {
    # `math` would start a process for each example, and its scores are settled like those of `number`.
    **{name: {} for name in CHECKS if name != "math"},
    "regex": {"value": r"\d"},
    "choice": {"options": ["5", "6"]},
    "forbidden_tools": {"value": "drop"},
    "steps": {"max": 1},
    "similarity": {"min": 0.1},
    "python": {"function": lambda case, answer: "wrong" not in answer.text},
}
EXPECTATIONS = {"key_points": ["fee"], "relevant": ["a"], "expected_tools": ["search"], "expected_state": {"paid": 1}}
PARTS = {"context": CONTEXT, "tool_calls": ["search"], "state": {"paid": 1}}
WRONG = {"output": "6 is wrong", "context": [], "tool_calls": ["drop", "drop"], "state": {"paid": 0}}
NOTHING = {"context": [], "tool_calls": [], "state": {}}
NON_ANSWERS = [
    *(
        {"output": text, **NOTHING}
        for text in ("", " \n", "I don't know.", "Sorry, I can't help with that.", "{}", "N/A")
    ),
    {"output": "The fee is 5 [a].", "status": "truncated", **PARTS},
    {"output": "The fee is 5 [a].", "error": "lost", **PARTS},
    {"error": "down"},
]


def outcome_under(configs, case, answer):
    """With a judge that says yes to whatever it is asked."""
    scorers = {
        name: (CRITERIA if "judged" in name else CHECKS)[c["type"]].model_validate(c) for name, c in configs.items()
    }
    sources = Sources(Path())
    with sources.resources:
        for scorer in scorers.values():
            scorer.prepare(Setup(sources, None, [case]))
        checker = Checker(scorers)
        scores = checker.scores(case, answer)
    for name, criterion in checker.still_to_judge(scores).items():
        asked = criterion.ask(case, answer)
        schema = {"properties": {name: getattr(asked, "schema", {})}}
        scores[name] = (
            asked
            if isinstance(asked, Score)
            else criterion.read(json.loads(verdicts(schema, True))[name], case, answer)
        )
    return outcome_of(answer, ((scorers[name].role, s) for name, s in settle(scorers, case, answer, scores).items()))


@st.composite
def scorer_sets(draw):
    roles = st.sampled_from(["hard", "boundary"])
    names = draw(st.lists(st.sampled_from(sorted(CONFIGS)), min_size=1, max_size=3, unique=True))
    configs = {name: {"type": name, "role": draw(roles), **CONFIGS[name]} for name in names}
    for name in configs.keys() - {"retrieval"}:
        configs[name]["negate"] = draw(st.booleans())
    for name in draw(st.lists(st.sampled_from(sorted(CRITERIA)), max_size=2, unique=True)):
        configs[f"judged_{name}"] = {"type": name, "role": draw(roles)} | (
            {"question": {"question": "Fine?"}, "scale": {"question": "Fine?", "min": 2}}.get(name, {})
        )
    return configs


def case_for(configs):
    reads_text = configs.keys() & {"number", "choice", "equals", "contains", "similarity"}
    expected = {"fee": 5} if "fields" in configs and not reads_text else "5"
    if expected == "5":
        configs.pop("fields", None)
    return Case(id="a", input="What is the fee?", expected=expected, **EXPECTATIONS)


@settings(max_examples=400)
@given(scorer_sets(), st.sampled_from(NON_ANSWERS))
def test_no_answer_passes_or_leaves_the_denominator(configs, given_instead):
    """So putting one in place of a failing answer can't raise the lower bound, which counts only passes."""
    assert outcome_under(configs, case_for(configs), read_returned(given_instead)) in ("fail", "missing")


@settings(max_examples=25)
@given(configs=scorer_sets(), given_instead=st.sampled_from(NON_ANSWERS), limit=st.sampled_from([None, 0.5, 0.75]))
@pytest.mark.slow
def test_no_answer_in_place_of_a_failing_one_earns_a_pass(
    prefect_server, tmp_path_factory, configs, given_instead, limit
):
    checks = {name: config for name, config in configs.items() if "judged" not in name}
    case, store = case_for(checks), tmp_path_factory.getbasetemp() / "earned"
    answers = [{"output": text, **PARTS} for text in ("The fee is 5 [a].", "5", '{"fee": 5}')] + [WRONG]
    failing = [n for n, answer in enumerate(answers) if outcome_under(checks, case, read_returned(answer)) == "fail"]

    def run(answers):
        cases = [case.record() | {"id": str(n), "input": str(n)} for n in range(len(answers))]
        config = {
            "cases": cases,
            "systems": {"s": lambda n, variables: answers[int(n)]},
            "checks": checks,
            "repeats": 1,
        }
        result = assay.run(config | {"gate": {"pass_rate": {"min": limit}} if limit else {}}, store=store)
        outcomes = result.answers["outcome"]
        return result, (outcomes == "pass").sum() / (outcomes != "not_applicable").sum()

    if failing:
        before, least_before = run(answers)
        after, least_after = run([given_instead if n == failing[-1] else each for n, each in enumerate(answers)])
        assert least_after <= least_before
        # Beside a threshold that still holds, taking the only violation away is a real repair.
        has_stopped_crossing = limit and before.answers["violated"][failing[-1]] and least_before >= limit
        assert after.verdict != "pass" or before.verdict == "pass" or has_stopped_crossing
