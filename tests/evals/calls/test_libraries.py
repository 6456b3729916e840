"""Providers' reply formats, read directly and through LiteLLM."""

import asyncio
import json

import pytest

from assay.evals.calls.caller import CallSession
from assay.evals.calls.model import ModelClient, ModelConfig
from assay.evals.judge.config import JudgeConfig
from assay.evals.judge.criterion import Question, object_of
from assay.evals.judge.judge import Judge
from tests.support.endpoint import Endpoint, completion, refusal

MODELS = {
    "openai": "openai/gpt-4o-mini",
    "anthropic": "anthropic/claude-sonnet-4-5",
    "gemini": "gemini/gemini-2.5-flash",
}
ASKED = [{"role": "user", "content": "Hello"}]
TEXT = [{"type": "text", "text": "Hi"}]
GEMINI_CALL = {"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "c2lnbmVk"}


def anthropic(content, ending="end_turn"):
    about = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    return about | {"content": content, "stop_reason": ending, "usage": {"input_tokens": 10, "output_tokens": 5}}


def gemini(parts, ending="STOP"):
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": ending}],
        "usageMetadata": usage,
    }


def keys(endpoint, route):
    if route == "direct":
        return endpoint.model(retries=1)
    base = endpoint.url if route == "openai" else endpoint.root
    return {"model": MODELS[route], "api_key": "k", "retries": 1, "params": {"api_base": base}}


def using(config, work):
    async def run():
        async with CallSession([config]) as session:
            return await work(session)

    return asyncio.run(run())


@pytest.mark.parametrize(
    ("route", "reply", "status", "calls"),
    [
        *(
            (route, completion("Hi", finish_reason=ending), status, calls)
            for route in ("direct", "openai")
            for ending, status, calls in [
                (None, "ok", 1),
                ("eos_token", "ok", 1),
                ("model_context_window_exceeded", "truncated", 1),
                ("error", "error", 2),
                ("insufficient_system_resource", "error", 2),
                ("something_new", "error", 1),
            ]
        ),
        ("direct", {"error": {"code": 400, "message": "too long"}}, "error", 1),
        ("direct", {"error": {"code": 502, "message": "upstream"}}, "error", 2),
        ("anthropic", anthropic(TEXT, "pause_turn"), "truncated", 1),
        ("anthropic", anthropic(TEXT, "model_context_window_exceeded"), "truncated", 1),
        ("direct", completion("Hi", finish_reason="schema_enforcement_failed"), "truncated", 1),
        ("openai", completion("Hi", finish_reason="malformed_tool_use"), "truncated", 1),
        ("direct", completion([{"type": "hologram"}]), "error", 1),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, "error", 2),
        ("gemini", gemini([{"text": "Hi"}]), "ok", 1),
        ("gemini", gemini([{"text": "Hi"}], "MALFORMED_FUNCTION_CALL"), "truncated", 1),
        ("gemini", gemini([GEMINI_CALL], "MAX_TOKENS"), "truncated", 1),
        ("gemini", gemini([{"text": "Hi"}], "SOMETHING_NEW"), "error", 1),
        ("gemini", {"error": {"code": 503, "message": "Overloaded"}}, "error", 2),
    ],
)
def test_only_a_whole_reply_is_ok(endpoint, route, reply, status, calls):
    endpoint.reply, config = lambda call: reply, ModelConfig(**keys(endpoint, route))
    answer = using(config, lambda session: ModelClient("s", config, session).ask(ASKED))
    assert (answer.status, len(endpoint.calls)) == (status, calls), answer.error


def test_a_refusal_among_the_parts_is_the_answer(endpoint):
    endpoint.reply = lambda call: completion([{"type": "refusal", "refusal": "I can't."}])
    config = ModelConfig(**endpoint.model())
    assert using(config, lambda session: ModelClient("s", config, session).ask(ASKED)).output == "I can't."


def test_an_empty_account_stops_the_calls(endpoint):
    endpoint.reply = lambda call: refusal(400, "Your credit balance is too low to access the Anthropic API.")
    config = ModelConfig(**keys(endpoint, "anthropic"))

    async def ask_twice(session):
        client = ModelClient("s", config, session)
        return [await client.ask(ASKED) for _ in range(2)]

    assert "billing" in using(config, ask_twice)[1].error and len(endpoint.calls) == 1


@pytest.mark.parametrize("route", ["anthropic", "gemini"])
def test_the_judges_schema_reaches_the_provider(endpoint, route):
    parts = [{"type": "text", "text": '{"polite": {"verdict": true}}'}]
    endpoint.reply = lambda call: anthropic(parts) if route == "anthropic" else gemini(parts)
    config = JudgeConfig(**keys(endpoint, route))
    question = Question("Is it polite?", object_of({"verdict": {"type": "boolean"}}))
    result = using(config, lambda session: Judge(config, session).consult({"answer": "Hi"}, {"polite": question}))
    assert result.replies == {"polite": {"verdict": True}} and result.cost > 0
    [call] = endpoint.calls
    assert '"required": ["polite"]' in json.dumps(call.body)


@pytest.mark.parametrize("route", ["openai", "gemini"])
def test_an_empty_key_variable_is_named_and_stops_the_calls(endpoint, monkeypatch, route):
    monkeypatch.setenv(f"{route.upper()}_API_KEY", "")
    config = ModelConfig(**keys(endpoint, route) | {"api_key": None})
    assert "has no key" in using(config, lambda session: ModelClient("s", config, session).ask(ASKED)).error


@pytest.mark.parametrize(
    ("route", "message"),
    [("anthropic", "This model does not support output format."), ("gemini", "JSON mode is not enabled.")],
)
def test_a_judge_that_refuses_the_schema_is_asked_without(endpoint, route, message):
    parts = [{"type": "text", "text": '{"polite": {}}'}]
    reply = anthropic(parts) if route == "anthropic" else gemini(parts)
    endpoint.reply = lambda call: refusal(400, message) if "json_schema" in json.dumps(call.body) else reply
    config, questions = JudgeConfig(**keys(endpoint, route)), {"polite": Question("Polite?", object_of({}))}
    result = using(config, lambda session: Judge(config, session).consult({"answer": "Hi"}, questions))
    assert (result.replies, len(endpoint.calls)) == ({"polite": {}}, 2)


@pytest.mark.parametrize("route", ["direct", *MODELS])
def test_no_route_follows_a_redirect(endpoint, route):
    with Endpoint() as elsewhere:
        endpoint.reply = lambda call: refusal(307, Location=elsewhere.root + call.path)
        config = ModelConfig(**keys(endpoint, route))
        answer = using(config, lambda session: ModelClient("s", config, session).ask(ASKED))
    assert "redirects are not followed" in answer.error and len(endpoint.calls) == 1 and not elsewhere.calls
