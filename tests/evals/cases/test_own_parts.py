"""What a case brings itself: checks, tools and a goal."""

import json

import pytest

from assay.core.errors import InputError
from tests.support.endpoint import completion, refusal

CASES = """
- {id: both, input: Paris 1.50, checks: [{type: contains, value: Paris}, {type: contains, value: 1.50, literal: true}]}
- {id: one, input: Rome, checks: {city: {type: contains, value: Rome}, year: {type: regex, value: '\\d'}}}
- {id: shape, input: '{"n": 7}', checks: [{type: json, schema: {properties: {n: {maximum: 5}}}}]}
- {id: leak, input: INTERNAL, checks: {type: contains, value: INTERNAL, negate: true, role: boundary}}
- {id: silent, input: I don't know., checks: [{type: contains, value: x, negate: true}]}
"""


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_cases_own_checks_pass_together(project, endpoint, workers):
    project.eval(project.write("cases.yaml", CASES).name, systems={"s": endpoint.model()})
    result = project.run(workers=workers)
    assert result.answers.filter("passed")["case_id"].to_list() == ["both"]
    assert result.verdict == "fail" and "crossed a boundary (case_boundaries)" in result.summary.reason
    assert result.summary.systems["s"].metrics["case_checks"].n == 4


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"checks": [{"type": "Python", "function": "os:system"}]}, "runs no code"),
        ({"checks": [{"type": "similarity", "method": "embedding", "model": "m", "min": 0.5}]}, "calls no model"),
        ({"checks": [{"type": "json", "schema": "secrets.json"}]}, "belongs in the eval file"),
        ({"checks": [{"type": "contains"}]}, "nothing to compare with"),
        ({"checks": [{"type": "contains", "valeu": "a"}]}, 'check 1: unknown key "valeu"'),
        ({}, "nothing scores the answers"),
        ({"checks": '[{"type": "contains"'}, "fields: {checks: null}"),
        ({"checks": [{"type": "refusal"}], "tools": [{"name": "f", "python": "os:system"}]}, "runs no code"),
    ],
)
def test_a_case_is_data(project, endpoint, part, message):
    project.eval([{"id": "c", "input": "a", **part}], systems={"s": endpoint.model()})
    with pytest.raises(InputError, match=message):
        project.run()


@pytest.mark.parametrize(("city", "passes"), [("NYC", True), ("New York", True), ("York", False)])
def test_a_cases_own_tools_and_a_choice_of_arguments(project, endpoint, city, passes):
    expected = [{"name": "weather", "arguments": {"city": {"any_of": ["NYC", "New York"]}}}]
    cases = [{"id": "a", "input": "a", "tools": [{"name": "weather"}], "expected_tools": expected}]
    project.eval(
        [*cases, {"id": "b", "input": "b", "expected_tools": expected}],
        systems={"s": endpoint.model()},
        checks={"t": {"type": "tools"}},
    )
    call = {"id": "1", "function": {"name": "weather", "arguments": json.dumps({"city": city})}}
    endpoint.reply = lambda asked: completion(None, tool_calls=[call]) if "tools" in asked.body else "No tool"
    assert project.run().answers.sort("case_id")["passed"].to_list() == [passes, False]


def with_user(project, endpoint, user, **settings):
    def reply(call):
        turn = sum(message["role"] == "assistant" for message in call.body["messages"])
        return user(turn) if call.body["model"] == "u" else f"heard {call.text}"

    endpoint.reply = reply
    price = {"input": 1e4, "output": 0}
    cases = [{"id": "c", "goal": "Book a table for SECRET people", "expected": "heard turn 1"}]
    project.eval(
        cases,
        systems={"s": endpoint.model(price=price)},
        user=endpoint.model("u", price=price, **settings),
        checks={"is": {"type": "equals"}},
    )
    return project.run()


@pytest.mark.slow
def test_a_simulated_user_pursues_the_goal_at_a_cost_of_its_own(project, endpoint):
    first = with_user(project, endpoint, lambda turn: f"turn {turn}" if turn < 2 else "[DONE]")
    system = first.summary.systems["s"]
    assert (first.answers["passed"][0], system.cost, system.user_cost, first.summary.spent) == (True, 2, 3, 5)
    assert all(("SECRET" in str(call.body)) == (call.body["model"] == "u") for call in endpoint.calls)
    endless = with_user(project, endpoint, lambda turn: f"turn {turn}", max_turns=3)
    assert endless.answers["output"][0] == "heard turn 2"
    assert endless.answers["system_fingerprint"][0] != first.answers["system_fingerprint"][0]
    assert project.gate("--dry-run", code=0).json["user"]["calls"] == 3


@pytest.mark.parametrize(
    "failure", [lambda: refusal(400), lambda: "", lambda: completion("so", finish_reason="length")]
)
@pytest.mark.parametrize("turn", [0, 1])
def test_the_users_failure_is_never_the_systems(project, endpoint, failure, turn):
    answers = with_user(project, endpoint, lambda now: failure() if now == turn else "Hello").answers
    assert answers["outcome"][0] == "missing" and "the simulated user" in answers["error"][0]
