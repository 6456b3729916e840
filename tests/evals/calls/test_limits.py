import asyncio
import random

import pytest

from assay.evals.calls.caller import Part, rate_limits
from assay.evals.calls.limits import CallLimits, Limiter, RateLimits
from tests.support.endpoint import echo, refusal
from tests.support.project import numbered_cases

CHECKS = {"same": {"type": "equals"}}


@pytest.mark.slow
def test_passing_faults_are_retried(project, endpoint):
    chance = random.Random(1)
    endpoint.reply = lambda call: refusal(500) if chance.random() < 0.3 else echo(call)
    project.eval(numbered_cases(200), systems={"s": endpoint.model()}, checks=CHECKS)
    assert project.run().answers["passed"].to_list() == [True] * 200
    assert len(endpoint.calls) > 250


def test_concurrency_adapts_to_an_endpoint_that_allows_less(project, endpoint):
    served = []

    async def eight_at_once(call):
        if endpoint.in_flight > 8:
            return refusal(429, Retry_After=0.2)
        served.append(call)
        await asyncio.sleep(0.02)
        return echo(call)

    endpoint.reply = eight_at_once
    project.eval(numbered_cases(400), systems={"s": endpoint.model(concurrency=64)}, checks=CHECKS)
    assert project.run().answers["passed"].to_list() == [True] * 400
    assert len(endpoint.calls) - len(served) < 100


def test_a_hung_model_does_not_hold_up_another_on_its_endpoint(project, endpoint):
    released = asyncio.Event()

    async def reply(call):
        if call.body["model"] == "slow":
            await released.wait()
        elif sum(made.body["model"] == "quick" for made in endpoint.calls) == 150:
            released.set()
        return echo(call)

    endpoint.reply = reply
    systems = {name: endpoint.model(name, timeout=30, retries=0) for name in ("slow", "quick")}
    project.eval(numbered_cases(150), systems=systems, checks=CHECKS)
    assert project.run().answers["passed"].to_list() == [True] * 300
    assert endpoint.most_in_flight <= 16


@pytest.mark.slow
def test_a_dead_endpoint_is_given_up_on_and_others_finish(project, endpoint):
    dead = {"model": "m", "endpoint": "http://127.0.0.1:9/v1", "retries": 1}
    hung = endpoint.model("hung", timeout=0.01, retries=1)
    endpoint.reply = lambda call: asyncio.sleep(60)
    project.write("app.py", "def answer(text, variables):\n    print('noise')\n    return text")
    project.eval(
        numbered_cases(500), systems={"dead": dead, "hung": hung, "app": {"python": "app.py:answer"}}, checks=CHECKS
    )
    project.check_contract()

    run = project.cli("run", "eval.yaml", "--json", code=3)

    assert [system["scored"] for system in run.json["systems"].values()] == [0, 0, 500]
    assert "127.0.0.1:9 can't be reached" in run.err and f"--resume {run.json['run_id']}" in run.err
    assert "no reply within 0.01 s" in run.json["systems"]["hung"]["causes"][0]["message"] and len(endpoint.calls) < 200


def test_calls_are_spaced_by_requests_and_tokens_per_minute():
    by_requests, by_tokens = Limiter(RateLimits(8, rpm=6)), Limiter(RateLimits(8, tpm=600))
    assert [round(by_requests.book(0)) for _ in range(3)] == [0, 10, 20]
    assert [round(by_tokens.book(100)) for _ in range(2)] == [0, 10]
    by_tokens.rebook(300)
    assert round(by_tokens.book(100)) == 50


def test_the_strictest_limits_are_divided_among_workers():
    class Shared(CallLimits):
        def destination(self):
            return "one"

    called = [Shared(concurrency=64, rpm=600), Shared(concurrency=7), Shared()]
    parts = [rate_limits(called, Part(index, 3))["one"] for index in range(3)]
    assert [(part.concurrency, part.rpm) for part in parts] == [(3, 200), (2, 200), (2, 200)]
