import json

import pytest

import assay
from tests.support.batch_provider import BatchProvider
from tests.support.judging import judged_eval
from tests.support.project import numbered_cases, wait_for
from tests.support.scripted import CHECKS

ASKED = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hello"}]}


@pytest.fixture
def provider(endpoint):
    endpoint.reply = BatchProvider()
    return endpoint.reply


@pytest.fixture(params=["openai", "anthropic", "endpoint"])
def batched(request, project, endpoint, provider):
    system = {
        "openai": {"model": "openai/gpt-4o-mini", "params": {"api_base": endpoint.url}},
        "anthropic": {"model": "anthropic/claude-haiku-4-5", "params": {"api_base": endpoint.root}},
        "endpoint": endpoint.model(),
    }[request.param] | {"batch": True, "api_key": "a-key-for-tests", "price": {"input": 1000, "output": 0}}
    project.eval(numbered_cases(20), systems={"app": system}, checks=CHECKS, repeats=2, gate={"pass_rate": {"min": 1}})
    project.check_contract()
    return project


def test_openai_s_sdk_accepts_the_stand_in(endpoint, provider):
    import openai

    client = openai.OpenAI(base_url=endpoint.url, api_key="k", _strict_response_validation=True)
    line = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": ASKED}
    file = client.files.create(file=("f.jsonl", json.dumps(line).encode()), purpose="batch")
    job = client.batches.create(input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h")
    assert [each.id for each in client.batches.list()] == [job.id]
    result = client.files.content(client.batches.retrieve(job.id).output_file_id).json()
    reply = openai.types.chat.ChatCompletion.model_validate(result["response"]["body"])
    assert reply.choices[0].message.content == "hello"


def test_anthropic_s_sdk_accepts_the_stand_in(endpoint, provider):
    import anthropic

    batches = anthropic.Anthropic(
        base_url=endpoint.root, api_key="k", _strict_response_validation=True
    ).messages.batches
    job = batches.create(requests=[{"custom_id": "a", "params": ASKED}])
    assert [each.id for each in batches.list()] == [job.id]
    assert [each.result.message.content[0].text for each in batches.results(job.id)] == ["hello"]


@pytest.mark.slow
def test_a_killed_run_picks_up_its_job_and_resumes_only_what_failed(batched, provider):
    provider.is_held, provider.spoiled = True, {"text 3": "errored", "text 4": "expired"}
    process = batched.start("run", "eval.yaml")
    wait_for(lambda: provider.polls)
    process.kill()
    process.communicate()
    provider.is_held, provider.spoiled = False, {}

    assert "Finish it with --resume" in batched.gate("--reuse", code=2).err
    batched.gate("--resume", code=3)
    assert (len(provider.jobs), len(provider.asked)) == (1, 40)
    assert batched.table("runs")["spent"].item() == pytest.approx(36 * 0.05)

    batched.gate("--resume", code=0)
    assert sorted(provider.asked[40:]) == ["text 3", "text 3", "text 4", "text 4"]


@pytest.mark.slow
def test_a_job_whose_creation_was_not_answered_is_found_and_not_made_again(batched, endpoint, provider):
    async def lose_the_reply(call):
        reply = await provider(call)
        if call.request.method == "POST" and call.path.endswith("/batches"):
            call.request.transport.abort()
        return reply

    endpoint.reply = lose_the_reply
    assert (batched.run().verdict, len(provider.jobs)) == ("pass", 1)


@pytest.mark.slow
def test_the_judge_s_calls_are_batched_too(project, endpoint, provider):
    judged_eval(project, endpoint, 6, batch=True, calibration={"required": False})
    project.change(systems={"app": endpoint.model(batch=True)})
    assert project.run().answers.sort("case_id")["passed"].to_list() == [False, True, True] * 2
    assert [len(job["requests"]) for job in provider.jobs.values()] == [6, 6]
    with pytest.raises(assay.InputError, match="Remove `batch`"):
        project.run(stop_early=True)
