import json

import pytest
from aiohttp import web

import assay
from assay.core.errors import InputError
from tests.support.endpoint import completion, refusal
from tests.support.project import numbered_cases

EQUALS = {"same": {"type": "equals"}}
TRICKY = '{{ 7*7 }} {# ${HOME} "quoted" & ?x=1/../\næ'


def test_a_case_reaches_the_model_and_the_judge_unchanged(project, endpoint):
    project.write("rules/tone.md", "Be brief.")
    project.write("system.j2", "{% include 'rules/tone.md' %} Shop: {{ Shop }}{% if note %} {{ note }}{% endif %}")
    project.eval(
        [{"id": "a", "input": TRICKY, "expected": TRICKY, "shop": "{{ 1 }}"}],
        systems={"s": endpoint.model(prompt=[{"role": "system", "content": "system.j2"}])},
        checks=EQUALS,
        judge=endpoint.model(criteria={"q": "Does it name {{ shop }}?"}, calibration={"required": False}),
    )
    first = project.run()

    asked, judged = endpoint.calls
    # Nothing that the user did not set is sent: reasoning models refuse `temperature`.
    assert asked.body == {
        "model": "m",
        "messages": [{"role": "system", "content": "Be brief. Shop: {{ 1 }}"}, {"role": "user", "content": TRICKY}],
    }
    assert "Authorization" not in asked.headers
    assert judged.text.count(TRICKY) == 3 and "Does it name {{ 1 }}?" in judged.text

    project.write("rules/tone.md", "Be thorough.")
    assert project.run().answers["system_fingerprint"][0] != first.answers["system_fingerprint"][0]


def test_what_a_reply_says_of_itself_is_stored(project, endpoint):
    cached = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 900}}
    replies = {
        "thinks": completion("<think>Paris?</think>Lyon"),
        "cut": completion("", finish_reason="length"),
        "cached": completion("Paris", model="m-0613", usage=cached),
        "uncounted": completion("Paris") | {"usage": None},
    }
    endpoint.reply = lambda call: replies[call.text]
    price = {"input": 10, "cached_input": 1, "output": 100}
    cases = [{"id": name, "input": name, "expected": "Paris"} for name in replies]
    project.eval(cases, systems={"s": endpoint.model(price=price)}, checks={"has": {"type": "contains"}})

    rows = project.run().answers.rows_by_key("case_id", named=True, unique=True)

    assert (rows["thinks"]["output"], rows["thinks"]["thinking"], rows["thinks"]["passed"]) == ("Lyon", "Paris?", False)
    assert (rows["cut"]["status"], rows["cut"]["passed"]) == ("truncated", False)
    assert rows["cached"]["cost"] == pytest.approx((100 * 10 + 900 * 1 + 10 * 100) / 1e6)
    assert (rows["cached"]["served_model"], rows["cached"]["input_tokens"]) == ("m-0613", 1000)
    assert rows["uncounted"]["cost"] is None and rows["uncounted"]["latency"] > 0


def test_another_model_behind_the_same_name_is_asked_afresh_and_shown(project, endpoint):
    project.eval(numbered_cases(2), systems={"s": endpoint.model()}, checks=EQUALS)
    endpoint.served_model = "m-0314"
    project.run()
    endpoint.served_model = "m-0613"
    assert "served model changed: m-0314 → m-0613" in repr(project.run())
    assert len(endpoint.calls) == 4


def test_litellm_reaches_openai_and_anthropic_formats(project, endpoint):
    def reply(call):
        if call.path.endswith("/chat/completions"):
            return refusal(500) if len(endpoint.calls) <= 2 else completion("text 0", model="gpt-4o-mini-2024-07-18")
        content = [{"type": "thinking", "thinking": "hm", "signature": "s"}, {"type": "text", "text": "text 0"}]
        usage = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 10}
        ending = "max_tokens" if "text 1" in json.dumps(call.body) else "end_turn"
        about = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5-20250929"}
        return about | {"content": content, "stop_reason": ending, "usage": usage}

    endpoint.reply = reply
    systems = {
        "openai": {"model": "openai/gpt-4o-mini", "api_key": "k", "params": {"api_base": endpoint.url}},
        "anthropic": {"model": "anthropic/claude-sonnet-4-5", "api_key": "k", "params": {"api_base": endpoint.root}},
    }
    project.eval(numbered_cases(2), systems=systems, checks=EQUALS)

    rows = project.run().answers.rows_by_key(["system", "case_id"], named=True, unique=True)

    openai, anthropic = rows["openai", "c0000"], rows["anthropic", "c0000"]
    assert (openai["passed"], openai["served_model"]) == (True, "gpt-4o-mini-2024-07-18")
    assert openai["cost"] == pytest.approx((100 * 0.15 + 10 * 0.6) / 1e6)
    assert (anthropic["passed"], anthropic["thinking"], anthropic["cached_tokens"]) == (True, "hm", 900)
    assert anthropic["served_model"] == "claude-sonnet-4-5-20250929"
    assert anthropic["cost"] == pytest.approx((100 * 3 + 900 * 0.3 + 10 * 15) / 1e6)
    assert rows["anthropic", "c0001"]["status"] == "truncated"
    assert all("temperature" not in call.body for call in endpoint.calls)


@pytest.mark.parametrize(("status", "headers"), [(401, {}), (429, {"Retry_After": 86400})])
@pytest.mark.parametrize("route", ["endpoint", "litellm"])
def test_a_fault_that_will_last_stops_the_calls(project, endpoint, route, status, headers):
    endpoint.reply = lambda call: refusal(status, "come back tomorrow", **headers)
    through_litellm = {"model": "openai/m", "api_key": "k", "params": {"api_base": endpoint.url}}
    project.eval(
        numbered_cases(300), systems={"s": endpoint.model() if route == "endpoint" else through_litellm}, checks=EQUALS
    )

    result = project.run()

    assert result.verdict == "incomplete" and len(endpoint.calls) <= 32
    assert f"HTTP {status}" in repr(result) and "come back tomorrow" in repr(result)


def test_an_http_system_gets_text_as_text(project, endpoint):
    endpoint.reply = lambda call: {"answer": {"text": call.body["q"]}, "found": [{"id": 7, "text": "p"}]}
    http = {
        "url": endpoint.root + "/ask/{{ input }}?v=1",
        "headers": {"X-Shop": "{{ shop }}"},
        "body": {"q": "{{ input }}", "top": 3, "about": ["shop {{ shop }}"]},
        "output": "answer.text",
        "context": "found",
    }
    project.eval([{"input": TRICKY, "expected": TRICKY, "shop": "a"}], systems={"s": {"http": http}}, checks=EQUALS)

    answer = project.run().answers.row(0, named=True)

    assert answer["error"] is None
    call = endpoint.calls[0]
    assert call.body == {"q": TRICKY, "top": 3, "about": ["shop a"]}
    assert (call.request.path, dict(call.request.query), call.headers["X-Shop"]) == (f"/ask/{TRICKY}", {"v": "1"}, "a")
    assert (answer["passed"], json.loads(answer["context"])) == (True, [{"id": "7", "text": "p"}])


def test_a_reply_without_end_is_refused(project, endpoint):
    async def endless(call):
        response = web.StreamResponse()
        await response.prepare(call.request)
        for _ in range(1000):
            await response.write(b"x" * 2**20)
        return response

    endpoint.reply = endless
    project.eval(numbered_cases(1), systems={"s": endpoint.model()}, checks=EQUALS)
    assert "longer than the limit of 16 MB" in project.run().answers["error"][0]


def test_python_systems_never_see_the_expectations(project):
    seen = []

    async def remembering(text, variables):
        seen.append((text, dict(variables), variables["shop name"]))
        return {"output": text, "cost": 0.5}

    def streaming(text, variables):
        yield text

    cases = [{"input": "x", "expected": "x", "criteria": None, "Shop Name": "a"}]
    systems = {"async": {"python": remembering}, "sync": lambda text, variables: text, "stream": streaming}
    result = assay.run(assay.Eval(cases=cases, systems=systems, checks=EQUALS), store=project.store)

    assert seen == [("x", {"Shop Name": "a"}, "a")] * 3
    verdicts = {name: system.verdict for name, system in result.summary.systems.items()}
    assert verdicts == {"async": "ungated", "sync": "ungated", "stream": "incomplete"}
    assert not result and result.summary.spent == 1.5


def test_a_recorded_system_has_the_trials_that_it_recorded(project):
    rows = [("c0000", 1, "text 0"), ("c0000", 2, ""), ("c0001", 1, "text 1")]
    project.write(
        "answers.jsonl", [{"id": case_id, "trial": trial, "output": output} for case_id, trial, output in rows]
    )
    project.eval(numbered_cases(2), repeats=5, systems={"s": {"recorded": "answers.jsonl"}}, checks=EQUALS)

    result = project.run()

    assert result.answers.select("trial", "passed").rows() == [(0, True), (1, False), (0, True), (1, None)]
    assert result.verdict == "incomplete"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,output\nc0000,a\nc0000,b\n", 'answers.csv, row 3: case "c0000" already has an answer in row 2'),
        ("id,output\nc000,a\n", 'row 2: no case has the id "c000"'),
        ("id,text\nc0000,a\n", '"text" may be one. Name it "output"'),
        ("id,said\nc0000,a\n", 'Give it the columns "id" and "output"'),
        ("id,output,cost\nc0000,a,free\n", "row 2: cost"),
    ],
)
def test_a_bad_recorded_file_is_refused(project, content, message):
    project.write("answers.csv", content)
    project.eval(numbered_cases(1), systems={"s": {"recorded": "answers.csv"}}, checks=EQUALS)
    with pytest.raises(InputError) as refused:
        project.run()
    assert message in str(refused.value)
