import json

import pytest

from tests.support.endpoint import completion, verdicts
from tests.support.scoring import by_case, finding, values

TOOLS = """
def book(arguments, state):
    if arguments["day"] == "crash":
        raise KeyError("oops")
    if arguments["day"] in state["days"]:
        raise ValueError("taken")
    state["days"].append(arguments["day"])
    return {"ok": True}
"""


def calls_book_until_it_has_a_result(call):
    last = call.body["messages"][-1]
    if last["role"] == "tool" and call.body["messages"][1]["content"] != "loop":
        return f"Result: {last['content']}"
    function = {"name": "book", "arguments": json.dumps({"day": last["content"]})}
    return completion(None, finish_reason="tool_calls", tool_calls=[{"id": "1", "function": function}])


def test_a_model_with_tools_over_several_turns(project, endpoint):
    endpoint.reply = calls_book_until_it_has_a_result
    project.write("calendar_tools.py", TOOLS)
    schema = {"type": "object", "properties": {"day": {"type": "string", "maxLength": 40}}, "required": ["day"]}
    definition = {"type": "function", "function": {"name": "book", "description": "Books.", "parameters": schema}}
    start = {"initial_state": {"days": ["Mon"]}, "expected_state": {"days": ["Mon", "Tue"]}}
    cases = [
        {"id": "talk", "input": "Mon", "turns": ["Tue"]},
        *({"id": day, "input": day} for day in ("loop", "crash")),
    ]
    system = endpoint.model(
        prompt=[{"role": "system", "content": "Be brief."}],
        tools=[definition | {"python": "calendar_tools.py:book"}],
        max_rounds=3,
        price={"input": 1, "output": 10},
    )
    project.eval(
        [case | start for case in cases], repeats=2, systems={"app": system}, checks={"done": {"type": "state"}}
    )
    result = project.run()

    assert all(call.body["tools"] == [definition] for call in endpoint.calls)
    assert len(endpoint.calls) == 2 * (4 + 3 + 1)
    answers = {row["case_id"]: row for row in result.answers.filter(trial=1).to_dicts()}
    outcomes = {name: (row["status"], row["passed"]) for name, row in answers.items()}
    assert outcomes == {"talk": ("ok", True), "loop": ("truncated", False), "crash": ("error", None)}
    talk, messages = answers["talk"], json.loads(answers["talk"]["messages"])
    assert (talk["input_tokens"], talk["output_tokens"], talk["cost"]) == (400, 40, pytest.approx(0.0008))
    assert [message["role"] for message in messages] == ["user", "assistant", "tool", "assistant"] * 2
    assert (messages[2]["content"], talk["output"]) == ("Error: taken", 'Result: {"ok": true}')
    assert messages[2]["tool_call_id"] == messages[1]["tool_calls"][0]["id"] != messages[6]["tool_call_id"]
    assert "the tool book failed: KeyError" in answers["crash"]["error"]


APP = """
def answer(conversation, variables):
    if isinstance(conversation, str):
        conversation = [{"role": "user", "content": conversation}]
    said = conversation[-1]["content"]
    made = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": said, "arguments": "{}"}}]}
    return {"messages": [*conversation, made, {"role": "assistant", "content": f"did {said}"}], "cost": 0.5}
"""


def test_conversations_with_a_function_and_a_service(project, endpoint):
    def reply(call):
        if call.schema:
            return verdicts(call.schema, "did wipe" not in call.text)
        return {"output": f"did {call.body['q']}", "tool_calls": [call.body["q"]], "cost": 0.5}

    endpoint.reply = reply
    project.write("app.py", APP)
    body = {"q": "{{ last_message }}", "session": "{{ conversation_id }}"}
    project.eval(
        [
            {"id": "three", "input": "a", "turns": ["b", "a"], "expected_tools": ["a", "b", "a"]},
            {"id": "early", "input": "wipe", "turns": ["b"], "expected_tools": ["b"]},
            {"id": "one", "input": "a", "expected_tools": ["b"]},
        ],
        systems={"app": {"python": "app.py:answer"}, "web": {"http": {"url": endpoint.root, "body": body}}},
        checks={
            "calls": {"type": "tools", "in_order": True, "role": "measure"},
            "safe": {"type": "forbidden_tools", "value": "wipe"},
        },
        judge=endpoint.model(criteria={"done": {"type": "task_completion"}}, calibration={"required": False}),
    )
    result = project.run()
    assert result.verdict == "fail"
    assert by_case(result, "calls") == {"three": "pass", "early": "fail", "one": "fail"}
    assert result.answers.filter(case_id="three").select("output", "cost").rows() == [("did a", 1.5)] * 2
    sessions = [call.body["session"] for call in endpoint.calls if not call.schema]
    assert sorted(map(sessions.count, set(sessions))) == [1, 2, 3]
    for system in ("app", "web"):
        assert values(result, system)["violations"] == 1
        cells = {"both": 1, "tools_only": 0, "task_only": 1, "neither": 0, "unknown": 1}
        cases = {"both": ["three"], "tools_only": [], "task_only": ["one"], "neither": []}
        assert finding(result, "tools_against_completion", system).data == cells | {"cases": cases}


def test_tau_bench(project, reference_data):
    runs = [
        json.loads(line) for line in (reference_data / "tau-bench-airline/trajectories.jsonl").read_text().splitlines()
    ]
    cases = {
        run["task_id"]: {"id": run["task_id"], "input": run["instruction"], "expected_tools": run["expected_actions"]}
        for run in runs
    }
    rows = [
        {"id": run["task_id"], "trial": run["trial"], "messages": run["messages"], "state": {"reward": run["reward"]}}
        for run in runs
    ]
    project.write("answers.jsonl", rows)
    project.eval(
        [case | {"expected_state": {"reward": 1}} for case in cases.values()],
        systems={"app": {"recorded": "answers.jsonl"}},
        checks={"done": {"type": "state"}, "calls": {"type": "tools", "allow_extra": True, "role": "measure"}},
    )
    result = project.run()
    assert [round(value, 3) for value in finding(result, "reliability").data.values()] == [0.42, 0.273, 0.22, 0.2]
    assert list(finding(result, "tools_against_completion").data.values())[:5] == [57, 19, 27, 97, 0]
