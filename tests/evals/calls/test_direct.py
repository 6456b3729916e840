"""A hosted model's calls go out without LiteLLM only where nobody could tell."""

import pytest

from assay.evals.calls import litellm_route, model
from tests.support.endpoint import completion, echo
from tests.support.judging import QUESTION

# The SDK's headers about itself and about one connection.
INCIDENTAL = ("x-stainless", "accept-encoding", "connection", "content-length")


@pytest.mark.parametrize(("name", "params"), [("gpt-4o-mini", {"temperature": 0}), ("gpt-5-mini", {"max_tokens": 50})])
def test_both_routes_send_the_same_requests_and_count_the_same_cost(project, endpoint, monkeypatch, name, params):
    def reply(call):
        number = len(call.text) % 3
        usage = {"prompt_tokens": [2000, 300_000, 500][number], "completion_tokens": 30, "total_tokens": 0}
        usage["prompt_tokens_details"] = {"cached_tokens": 40 * number}
        return completion(echo(call), name, usage=usage)

    def sent():
        endpoint.calls.clear()
        answers = project.run().answers.sort("case_id")
        headers = lambda call: {  # noqa: E731
            key.lower(): value for key, value in call.headers.items() if not key.lower().startswith(INCIDENTAL)
        }
        calls = sorted(endpoint.calls, key=lambda call: call.text)
        return [(call.path, headers(call), call.body) for call in calls], [*answers["cost"], *answers["judge_cost"]]

    async def counted(*arguments):
        through_litellm.append(1)
        return await complete(*arguments)

    hosted = {"model": f"openai/{name}", "api_key": "a-key-for-tests", "params": params | {"api_base": endpoint.url}}
    hosted |= {"concurrency": 1}
    cases = [{"id": f"c{n}", "input": "é" * n} for n in range(1, 10)]
    judge = hosted | {"criteria": {"polite": QUESTION}, "calibration": {"required": False}}
    project.eval(cases, systems={"app": hosted}, judge=judge)
    endpoint.reply, through_litellm, complete = reply, [], litellm_route.complete
    monkeypatch.setattr(litellm_route, "complete", counted)

    requests, costs = sent()
    assert len(through_litellm) == 2
    monkeypatch.setattr(model, "shape_of", lambda request: None)
    assert sent() == (requests, pytest.approx(costs))
    assert len(through_litellm) == 20
    assert all(costs)
