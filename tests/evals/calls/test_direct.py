"""A hosted model's calls go out without LiteLLM only where nobody could tell."""

import pytest

from assay.evals.calls import litellm_route, model
from tests.support.endpoint import completion, echo, verdicts
from tests.support.judging import QUESTION

# The SDK's headers about itself and about one connection.
INCIDENTAL = ("x-stainless", "accept-encoding", "connection", "content-length")


def as_openai(call):
    number = len(call.text) % 3
    usage = {"prompt_tokens": [2000, 300_000, 500][number], "completion_tokens": 30, "total_tokens": 0}
    usage["prompt_tokens_details"] = {"cached_tokens": 40 * number}
    return completion(echo(call), call.body["model"], usage=usage)


def as_claude(call):
    """Plain text at first. Then long, cached, thinking and cut-off replies, which only LiteLLM can read and price."""
    number, form = (
        str(call.body["messages"]).count("é"),
        call.body.get("output_format") or call.body.get("output_config", {}).get("format"),
    )
    text = verdicts(form["schema"], True) if form else "é" * number
    usage = {"input_tokens": 300_000 if number == 5 else 100 * number, "output_tokens": 30}
    usage["cache_read_input_tokens"] = 40 * (number == 6)
    thinking = [{"type": "thinking", "thinking": "hm", "signature": "s"}] * (number == 7)
    reply = {"type": "message", "id": "m", "role": "assistant", "model": call.body["model"], "usage": usage}
    ending = "max_tokens" if number == 9 else "end_turn"
    return reply | {"content": [*thinking, {"type": "text", "text": text}], "stop_reason": ending}


@pytest.mark.parametrize(
    ("name", "params", "reply", "litellm_calls"),
    [
        ("openai/gpt-4o-mini", {"temperature": 0}, as_openai, 2),
        ("openai/gpt-5-mini", {"max_tokens": 50}, as_openai, 2),
        ("anthropic/claude-sonnet-5-5", {"max_tokens": 50}, as_claude, 7),
    ],
)
def test_both_routes_send_the_same_requests_and_count_the_same_cost(
    project, endpoint, monkeypatch, name, params, reply, litellm_calls
):
    def sent():
        endpoint.calls.clear()
        answers = project.run().answers.sort("case_id")
        headers = lambda call: {  # noqa: E731
            key.lower(): value for key, value in call.headers.items() if not key.lower().startswith(INCIDENTAL)
        }
        calls = sorted(endpoint.calls, key=lambda call: str(call.body["messages"]))
        read = answers.select("status", "output", "thinking", "outcome", "input_tokens", "cached_tokens").rows()
        costs = [*answers["cost"], *answers["judge_cost"].drop_nulls()]
        return [(call.path, headers(call), call.body) for call in calls], read, costs

    async def counted(*arguments):
        through_litellm.append(1)
        return await complete(*arguments)

    url = endpoint.root if reply is as_claude else endpoint.url
    hosted = {"model": name, "api_key": "a-key-for-tests", "params": params | {"api_base": url}}
    hosted |= {"concurrency": 1}
    cases = [{"id": f"c{n}", "input": "é" * n} for n in range(1, 10)]
    judge = hosted | {"criteria": {"polite": QUESTION}, "calibration": {"required": False}}
    project.eval(cases, systems={"app": hosted}, judge=judge)
    endpoint.reply, through_litellm, complete = reply, [], litellm_route.complete
    monkeypatch.setattr(litellm_route, "complete", counted)

    requests, read, costs = sent()
    assert len(through_litellm) == litellm_calls
    through_litellm.clear()
    monkeypatch.setattr(model, "shape_of", lambda request: None)
    assert sent() == (requests, read, pytest.approx(costs))
    assert len(through_litellm) == len(requests)
    assert all(costs)
