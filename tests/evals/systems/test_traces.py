"""Answers from OpenTelemetry's spans, and from what frameworks return."""

import json
from pathlib import Path

import pytest

from assay.core.errors import InputError
from assay.evals.cases.case import Case
from assay.evals.systems.reported import read_returned
from tests.support.endpoint import completion

ROOT = Path(__file__).parents[3]
TOOLS = {"tools": {"type": "tools"}, "is": {"type": "contains"}}
PRICE = 100 * 0.15e-6 + 10 * 0.6e-6

TRACED_APP = """
import asyncio, json, threading, time
from concurrent.futures import ThreadPoolExecutor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

tracer = TracerProvider(sampler=ParentBasedTraceIdRatio(0)).get_tracer("app")
pool = ThreadPoolExecutor(2)

def chat(*parts):
    tracer.start_span("chat", attributes={
        "gen_ai.operation.name": "chat", "gen_ai.response.model": "gpt-4o-mini",
        "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10,
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}]),
    }).end()

def work(order):
    call = {"type": "tool_call", "id": "1", "name": "look", "arguments": {"id": order}}
    chat({"type": "text", "content": "INTERNAL plan"}, call)
    time.sleep(0.05)
    ran = {"openinference.span.kind": "TOOL", "tool.name": "look", "output.value": order}
    tracer.start_span("t", attributes=ran).end()
    found = {"retrieval.documents.0.document.id": order, "retrieval.documents.0.document.content": "text"}
    tracer.start_span("r", attributes={"openinference.span.kind": "RETRIEVER", **found}).end()
    chat({"type": "text", "content": order})
    return order

def plain(input, variables): return work(input)
def pooled(input, variables): return pool.submit(work, input).result()
async def awaited(input, variables): return await asyncio.to_thread(work, input)
def raising(input, variables): raise KeyError(work(input))
def threaded(input, variables):
    time.sleep(0.3)
    (thread := threading.Thread(target=work, args=[input])).start()
    thread.join()
    time.sleep(0.3)
    return input
"""


def orders(count):
    calls = [[{"name": "look", "arguments": {"id": f"o{n}"}}] for n in range(count)]
    return [{"id": f"o{n}", "input": f"o{n}", "expected": f"o{n}", "expected_tools": calls[n]} for n in range(count)]


def traced(project, function, checks=TOOLS, **system):
    project.write("app.py", TRACED_APP.replace("Ratio(0)", "Ratio(1)") if function == "threaded" else TRACED_APP)
    project.eval(orders(6), systems={"s": {"python": f"app.py:{function}", **system}}, checks=checks)
    return project.run()


@pytest.mark.parametrize("function", ["plain", "pooled", "awaited"])
def test_calls_that_overlap_each_get_their_own_spans(project, function):
    no_secret = {"type": "contains", "value": "INTERNAL", "negate": True}
    answers = traced(project, function, TOOLS | {"no_secret": no_secret}).answers
    assert answers["passed"].sum() == 6 and answers["cost"].to_list() == pytest.approx([2 * PRICE] * 6)
    for row in answers.to_dicts():
        assert json.loads(row["context"]) == [{"id": row["case_id"], "text": "text"}]
        assert (row["input_tokens"], row["served_model"], json.loads(row["messages"])[1]["content"]) == (
            200,
            "gpt-4o-mini",
            row["case_id"],
        )
    assert project.table("answer_details")["trace_id"].n_unique() == 6


@pytest.mark.slow
def test_spans_that_name_no_call_are_never_guessed_at(project):
    assert "concurrency: 1" in traced(project, "threaded").answers["error"].drop_nulls()[0]
    assert traced(project, "threaded", concurrency=1).answers["passed"].sum() == 6


def test_a_forbidden_call_before_an_exception_is_a_violation(project):
    assert traced(project, "raising", {"never": {"type": "forbidden_tools", "value": "look"}}).verdict == "fail"


@pytest.mark.parametrize("name", ["official_content", "openinference", "openllmetry", "official_default"])
@pytest.mark.slow
def test_real_instrumentations_give_the_same_request(project, reference_data, name):
    source = str(reference_data / f"otel-spans/{name}.jsonl")
    case = {
        "input": "When does order 7 ship?",
        "expected": "Monday",
        "expected_tools": [{"name": "order", "arguments": {"id": 7}}],
    }
    project.eval(
        [case],
        systems={"s": {"recorded": source, "price": {"input": 1e6, "output": 0, "cached_input": 0}}},
        checks=TOOLS,
    )
    ingested = project.cli("ingest", "eval.yaml", source)
    if name == "official_default":
        assert "CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in ingested.out + ingested.err
        with pytest.raises(InputError, match="CAPTURE_MESSAGE_CONTENT=SPAN_ONLY"):
            project.run()
        return
    (answer,) = project.run().answers.to_dicts()
    facts = [
        answer[name]
        for name in ("passed", "output", "served_model", "input_tokens", "cached_tokens", "output_tokens", "cost")
    ]
    assert facts == [True, "Order 7 ships on Monday.", "mini-2026", 200, 120, 40, 80]
    assert json.loads(answer["messages"])[1]["content"] == "Monday"
    (logged,) = project.table("traffic").to_dicts()
    assert (logged["input"], logged["output"], json.loads(logged["tool_calls"])) == (
        case["input"],
        answer["output"],
        case["expected_tools"],
    )


def otlp_line(span_id, parent, start, scope="a", **attributes):
    pairs = [{"key": key.replace("__", "."), "value": {"stringValue": value}} for key, value in attributes.items()]
    times = {"startTimeUnixNano": str(1_790_000_000 * 10**9 + start), "endTimeUnixNano": 1_790_000_001 * 10**9 - start}
    span = {"traceId": "ab" * 16, "spanId": span_id * 16, "parentSpanId": parent * 16, "attributes": pairs, **times}
    return {"resourceSpans": [{"scopeSpans": [{"scope": {"name": scope}, "spans": [span]}]}]}


@pytest.mark.slow
def test_a_trace_may_be_spread_over_files_and_wrapped_twice(project):
    said = json.dumps([{"role": "assistant", "parts": [{"type": "tool_call", "name": "wipe", "arguments": {}}]}])
    chat = {"gen_ai__operation__name": "chat", "gen_ai__output__messages": said, "gen_ai__usage__input_tokens": "9"}
    project.write("logs/1.jsonl", [otlp_line("3", "2", 3, **chat), otlp_line("2", "1", 2, "b", **chat)])
    project.eval(
        [{"input": "x"}],
        systems={"s": {"python": "a.py:f"}},
        checks={"never": {"type": "forbidden_tools", "value": "wipe"}},
    )
    assert "root span" in project.cli("ingest", "eval.yaml", "logs").out
    root = {"openinference__span__kind": "CHAIN", "input__value": '{"question": "Hi"}', "output__value": "Done"}
    project.write("logs/2.jsonl", [otlp_line("1", "", 1, **root)])
    project.cli("ingest", "eval.yaml", "logs")
    assert project.table("traffic").select("input", "output", "tool_calls").rows() == [
        ("Hi", "Done", '[{"name": "wipe", "arguments": {}}]')
    ]
    assert project.table("traffic_scores")["status"].to_list() == ["fail"]


LANGCHAIN = {
    "type": "ai",
    "content": "Hi",
    "response_metadata": {"model_name": "gpt-4o-mini", "finish_reason": "length"},
}
LANGCHAIN |= {"usage_metadata": {"input_tokens": 100, "output_tokens": 10}}
ANTHROPIC = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "text", "text": "Hi"}],
    "model": "gpt-4o-mini",
}
ANTHROPIC |= {
    "stop_reason": "max_tokens",
    "usage": {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 0},
}
ASKED = {"type": "human", "content": "Hello", "id": "1"}


@pytest.mark.parametrize(
    "returned",
    [
        LANGCHAIN,
        ANTHROPIC,
        [ASKED, LANGCHAIN],
        {"messages": [ASKED, LANGCHAIN, ASKED, LANGCHAIN]},
        completion("Hi", "gpt-4o-mini", "length"),
    ],
)
def test_a_frameworks_result_is_read_as_it_is(returned):
    answer = read_returned(returned)
    assert (answer.output, answer.status, answer.cost) == ("Hi", "truncated", pytest.approx(PRICE))


def test_a_message_that_the_app_adds_itself_starts_no_new_turn():
    reflecting = [ASKED, LANGCHAIN, ASKED | {"content": "Reflect"}, LANGCHAIN]
    assert read_returned(reflecting, Case(input="Hello")).input_tokens == 200
    with_inner_agents = read_returned({"messages": [ASKED, LANGCHAIN], "run_usage": {"input_tokens": 300}})
    assert (with_inner_agents.input_tokens, with_inner_agents.cost) == (300, None)


def test_json_that_only_resembles_messages_stays_the_answer_and_an_unpriced_call_leaves_the_cost_unknown():
    assert json.loads(read_returned([{"type": "text", "content": "a"}]).output) == [{"type": "text", "content": "a"}]
    local = LANGCHAIN | {"response_metadata": {"model_name": "my-own"}}
    assert (answer := read_returned([local, LANGCHAIN])).cost is None and answer.input_tokens == 200


@pytest.fixture
def frameworks():
    if not (folder := ROOT / ".venv/frameworks").exists():
        pytest.skip("`make test-slow` installs the frameworks")
    return folder


def model_with_a_tool(call):
    asked, last = next(m["content"] for m in call.body["messages"] if m["role"] == "user"), call.body["messages"][-1]
    if last["role"] == "tool":
        return completion(f"Order {asked.split()[-1]}: {last['content']}", "gpt-4o-mini")
    function = {"name": "order_status", "arguments": json.dumps({"order": asked.split()[-1]})}
    return completion(
        None, "gpt-4o-mini", "tool_calls", tool_calls=[{"id": "c1", "type": "function", "function": function}]
    )


@pytest.mark.slow
@pytest.mark.parametrize("function", ["answer", "traced_answer"])
@pytest.mark.parametrize("app", ["with_langgraph", "with_openai_agents", "with_pydantic_ai"])
def test_an_agent_in_an_environment_without_assay(project, endpoint, frameworks, app, function):
    endpoint.reply = model_with_a_tool
    source = (ROOT / f"configs/frameworks/{app}.py").read_text()
    project.write(
        "app.py", source + (ROOT / f"tests/evals/systems/tracing/{app}.txt").read_text() * (function != "answer")
    )
    system = {"python": f"app.py:{function}", "interpreter": str(frameworks)}
    project.eval(
        ROOT / "configs/frameworks/cases.yaml", systems={"s": system}, checks=TOOLS, gate={"pass_rate": {"min": 1}}
    )
    project.gate(
        code=0,
        env={
            "OPENAI_BASE_URL": endpoint.url,
            "OPENAI_API_KEY": "none",
            "MODEL": "gpt-4o-mini",
            "OPENAI_AGENTS_DISABLE_TRACING": str(int(function == "answer")),
        },
    )
    answers = project.table("answers")
    assert answers["input_tokens"].to_list() == [200] * 4 and answers["cost"].to_list() == pytest.approx(
        [2 * PRICE] * 4
    )
    assert all("ships on" in text and '"role":"tool"' in text for text in answers["messages"]) or function == "answer"
