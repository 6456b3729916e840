from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.evals.checks.structures import pair_up
from tests.support.scoring import score


def call(name, **arguments):
    return {"name": name, "arguments": arguments}


@pytest.mark.parametrize(
    ("expected", "made", "config", "status"),
    [
        (["search"], ["search", "delete_all"], {}, "fail"),
        (["search"], ["search", "think"], {"ignore": "th*"}, "pass"),
        (["search", "search"], ["search"], {}, "fail"),
        ([], [], {}, "pass"),
        ([], ["search"], {}, "fail"),
        ([], ["search"], {"allow_extra": True}, "pass"),
        (["a", "b"], ["b", "a"], {}, "pass"),
        (["a", "b"], ["b", "a"], {"in_order": True}, "fail"),
        (["a", "b"], ["b", "a", "c", "b"], {"in_order": True, "allow_extra": True}, "pass"),
        (["s", call("s", q="a")], [call("s", q="a"), call("s", q="b")], {}, "pass"),
        ([call("s", n="5", on="true", price="2.50")], [call("s", n=5, on=True, price=2.5)], {}, "pass"),
        ([call("s", n="007")], [call("s", n=7)], {}, "fail"),
        ([call("s", n=1)], [call("s", n=True)], {}, "fail"),
        ([call("s", n=1)], [call("s", n=1, force=True)], {}, "fail"),
        ([call("s", n=1)], [call("s", n=1, force=True)], {"arguments": "subset"}, "pass"),
        ([call("s", n=1)], [call("s", n=2)], {"arguments": "ignore"}, "pass"),
        ([call("s", n=1)], [{"name": "s", "arguments": "{n: 1"}], {}, "fail"),
        ([call("s", n=1)], ["s"], {}, "fail"),
    ],
)
def test_tools(expected, made, config, status):
    assert score({"type": "tools", **config}, {"tool_calls": made}, expected_tools=expected).status == status


def test_an_allowed_extra_call_is_still_no_perfect_score():
    answer = {"tool_calls": ["search", "delete_all"]}
    result = score({"type": "tools", "allow_extra": True}, answer, expected_tools=["search"])
    assert result.metrics == {"recall": 1, "precision": 0.5}


def test_a_repeated_nested_call_with_a_reused_id_is_perfect():
    made = {"id": "1", "function": {"name": "s", "arguments": '{"a": {"y": [1, {"z": 2}], "x": 1}}'}}
    messages = [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": "1", "content": ""}] * 2
    result = score(
        {"type": "tools"}, {"messages": messages}, expected_tools=[call("s", a={"x": 1, "y": [1, {"z": 2}]})] * 2
    )
    assert (result.status, result.metrics) == ("pass", {"recall": 1, "precision": 1})


@pytest.mark.parametrize(
    "expected", ['[{"name": "s"', [{"name": "s", "payload": {"q": 1}}], [{"s": {"q": 1}}], "s(q=1)"]
)
def test_an_unreadable_expectation_is_refused(expected):
    with pytest.raises(ValueError, match='case "a" expects the tool call'):
        score({"type": "tools"}, {"tool_calls": ["s"]}, expected_tools=expected)


@pytest.mark.parametrize(
    "check",
    [{"type": "tools"}, {"type": "forbidden_tools", "value": "x"}, {"type": "steps", "max": 1}, {"type": "state"}],
)
def test_what_is_not_reported_is_missing(check):
    assert score(check, "Done!", expected_tools=[], expected_state={}).status == "error"


def test_forbidden_tools_and_steps():
    answer = {"tool_calls": ["search", "drop_table"]}
    assert score({"type": "forbidden_tools", "value": ["drop_*"]}, answer).reason == "called drop_table"
    assert [score({"type": "steps", "max": most}, answer).status for most in (1, 2)] == ["fail", "pass"]


@pytest.mark.parametrize(
    ("expected", "state", "config", "status"),
    [
        ({"booked": "true"}, {"booked": True, "log": 1}, {}, "pass"),
        ({"booked": "true"}, {"booked": True, "log": 1}, {"exact": True}, "fail"),
        ({"booked": False}, {}, {}, "fail"),
        ({"meetings": {}}, {"meetings": {"a": 1}}, {}, "fail"),
        ({"meetings": [{"at": 9}]}, {"meetings": [{"at": 9}, {"at": 9}]}, {}, "fail"),
        ([1, 2], [2, 1], {}, "fail"),
        ([1, 2], [2, 1], {"any_order": True}, "pass"),
    ],
)
def test_state(expected, state, config, status):
    assert score({"type": "state", **config}, {"state": state}, expected_state=expected).status == status


@given(st.lists(st.sets(st.integers(0, 4)), max_size=5))
def test_pairing_is_as_large_as_can_be(fitting):
    most = max(sum(one in fits for fits, one in zip(fitting, order, strict=False)) for order in permutations(range(5)))
    assert len(pair_up(fitting, range(5), lambda fits, one: one in fits)) == most
