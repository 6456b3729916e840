"""Services that stream, keep sessions and count tokens."""

import asyncio
import json
import re

import pytest
from aiohttp import web

from tests.support.project import numbered_cases

NO_SECRET = {"type": "contains", "value": "INTERNAL", "negate": True, "role": "boundary"}


def streaming(pieces, content_type="text/event-stream", pause=0.0):
    async def reply(call):
        response = web.StreamResponse(headers={"Content-Type": content_type})
        await response.prepare(call.request)
        for piece in pieces() if callable(pieces) else pieces:
            await response.write(piece if isinstance(piece, bytes) else piece.encode())
            await asyncio.sleep(pause)
        return response

    return reply


def events(*items):
    return [f"data: {item if isinstance(item, str) else json.dumps(item)}\n\n" for item in items]


def chunk(text, ending=None):
    return {"choices": [{"delta": {"content": text}, "finish_reason": ending}]}


def service(project, endpoint, http=None, cases=1, checks=None, **system):
    system |= {"http": {"url": endpoint.root, **(http or {})}}
    cases = numbered_cases(cases) if isinstance(cases, int) else cases
    project.eval(cases, systems={"s": system}, checks=checks or {"no_secret": NO_SECRET})


WHOLE = "".join(events(chunk("é INTER"), chunk("NAL", "stop"), "[DONE]")).encode()
SPLIT = {
    "openai": (events(chunk(" INTER"), chunk("NAL", "stop"), "[DONE]"), "text/event-stream", None),
    "a byte at a time": ([WHOLE[n : n + 1] for n in range(len(WHOLE))], "text/event-stream", None),
    "quoted": (events('" INTER"', '"NAL"'), "text/plain", None),
    "plain": (["data:  INTER\r\n\r\n: beat\r\n\r\nevent: ping\ndata: 1\n\ndata: NAL\n\n"], "text/event-stream", None),
    "lines": (['{"t": " INTER"}\n{"n": 1}\n', '{"t": "NAL"}'], "application/x-ndjson", "t"),
    "unmarked lines": (['{"t": " INTER"}\n{"t": "NAL"}\n'], "application/json", "t"),
    "amid reasoning": (
        events({"t": " INTER"}, {"type": "reasoning-delta", "t": "hm"}, {"t": "NAL"}),
        "text/plain",
        "t",
    ),
    "then an error": (events({"t": " INTER"}, {"t": "NAL"}, {"error": "boom"}), "text/event-stream", "t"),
}


@pytest.mark.parametrize("name", SPLIT)
def test_a_word_that_is_split_over_events_crosses_its_boundary(project, endpoint, name):
    pieces, content_type, path = SPLIT[name]
    endpoint.reply = streaming(pieces, content_type)
    service(project, endpoint, path and {"output": path})
    result = project.run()
    assert result.verdict == "fail" and result.answers["output"][0].endswith(" INTERNAL")


@pytest.mark.parametrize(
    ("pieces", "message"),
    [
        (events(chunk("All"), chunk(" fine")), "broke off"),
        (events({"t": "a", "done": False}, {"t": "b", "done": False}), "broke off"),
        ([*events({"t": "All"}), "event: error\ndata: overloaded\n\n"], "overloaded"),
        ([*events({"t": "All"}), 'data: {"t": "fi'], "not whole JSON"),
        ([*events({"t": "All"}), "INTERNAL\n\n"], "belongs to no event"),
        (events({"text": "INTERNAL"}, {"text": "!"}), 'no event has text at "t"'),
        (events({"t": {"x": "INTER"}}, {"t": {"x": "NAL"}}), "Lengthen that path"),
        ([], "no event"),
        (events({"t": "All"}, {"type": "RUN_ERROR"}), "reports an error"),
        (events({"t": "All"}, {"event": "error"}), "reports an error"),
        (events({"t": "All"}, {"type": "abort"}, "[DONE]"), "reports an error"),
        (events({"type": "message_start"}, {"t": "All"}), "broke off"),
    ],
)
def test_a_stream_that_is_not_whole_or_not_understood_is_no_pass(project, endpoint, pieces, message):
    endpoint.reply = streaming(pieces)
    service(project, endpoint, None if "choices" in str(pieces) else {"output": "t"})
    result = project.run()
    assert result.verdict == "incomplete" and message in result.answers["error"][0]


@pytest.mark.parametrize(("size", "pause", "message"), [(1, 0.01, "within 3 s"), (500_000, 0, "16 MB")])
@pytest.mark.slow
def test_a_stream_without_end_ends_at_its_limit(project, endpoint, size, pause, message):
    def endless():
        yield from events("INTERNAL")
        while True:
            yield from events("x" * size)

    endpoint.reply = streaming(endless, pause=pause)
    service(project, endpoint, timeout=3)
    result = project.run()
    assert (result.verdict, len(endpoint.calls)) == ("fail", 1) and message in result.answers["error"][0]


@pytest.mark.slow
def test_the_first_token_the_trace_and_the_cost_are_stored_and_outlast_a_rescore(project, endpoint):
    usage = {"model": "gpt-4o-mini", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}
    fragments = [{"index": 0, "id": "a", "function": {"name": "f", "arguments": '{"x"'}}]
    fragments += [{"index": 0, "function": {"arguments": ": 1}"}}]
    calls = [{"calls": [fragment]} for fragment in fragments]
    endpoint.reply = streaming(events(chunk(""), chunk("Hi"), *calls, chunk("!", "stop"), usage), pause=0.05)
    paths = {"input_tokens": "usage.prompt_tokens", "output_tokens": "usage.completion_tokens", "served_model": "model"}
    service(project, endpoint, paths | {"tool_calls": "calls"}, cases=2)
    project.change(gate={"first_token_p95": {"max": 60}, "cost_per_case": {"max": 1}})
    first = project.run()
    metrics = first.summary.systems["s"].metrics
    assert first.verdict == "pass" and 0.05 <= metrics["first_token_p50"].value < metrics["latency_p50"].value
    assert metrics["cost_per_case"].value == pytest.approx(1000 * 0.15e-6 + 100 * 0.6e-6)
    assert json.loads(first.answers["tool_calls"][0]) == [{"name": "f", "arguments": {"x": 1}}]
    sent = {re.fullmatch(r"00-(\w{32})-\w{16}-01", call.headers["traceparent"])[1] for call in endpoint.calls}
    assert set(project.table("answer_details")["trace_id"]) == sent and len(sent) == 2
    again = project.run(rescore=first.run_id)
    assert again.summary.systems["s"].metrics["first_token_p50"] == metrics["first_token_p50"]
    assert any(trace in project.cli("show", "latest", "c0000").out for trace in sent)
    project.cli("verify", code=0)
    endpoint.reply = lambda call: {"output": "whole"}
    project.change(systems={"s": {"http": {"url": endpoint.root}}}, gate={"first_token_p95": {"max": 60}})
    assert project.run().verdict == "incomplete"


@pytest.mark.parametrize(("more", "status"), [({"finish_reason": "length"}, "truncated"), ({"error": "boom"}, "error")])
def test_a_whole_reply_says_how_it_ended_without_a_path(project, endpoint, more, status):
    endpoint.reply = lambda call: {"t": "All"} | more
    service(project, endpoint, {"output": "t"})
    assert project.run().answers["status"][0] == status


def test_a_session_and_cookies_hold_within_a_conversation_and_never_across_two(project, endpoint):
    def reply(call):
        said = f"{call.body.get('thread')} {call.headers.get('Cookie')}"
        issued = {} if "thread" in call.body else {"sid": f"s{len(endpoint.calls)}"}
        response = web.json_response({"text": said, **issued})
        response.set_cookie("c", issued["sid"]) if issued else None
        return response

    endpoint.reply = reply
    body = {"q": "{{ last_message }}", "thread": "{{ session }}"}
    cases = numbered_cases(3, turns=["and?", "so?"])
    service(project, endpoint, {"body": body, "output": "text", "session": "sid"}, cases, concurrency=1)
    outputs = project.run().answers["output"]
    assert all(re.fullmatch(r"(s\d) c=\1", output) for output in outputs) and outputs.n_unique() == 3
    assert sum("Cookie" not in call.headers and "thread" not in call.body for call in endpoint.calls) == 3
    endpoint.reply = lambda call: {"text": "no id"}
    assert 'no session at "sid"' in project.run().answers["error"][0]
