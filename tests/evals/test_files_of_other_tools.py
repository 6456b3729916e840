"""Cases, answers and templates as other tools write them."""

import shutil
from pathlib import Path

import pytest

from assay import InputError
from tests.support.project import numbered_cases
from tests.support.scoring import finding

FILES = Path(__file__).with_name("files")
SAME = {"same": {"type": "equals"}}


@pytest.mark.parametrize(
    ("folder", "result"),
    {
        "error-cell-false": ["pass"] * 3,
        "expected-is-an-index": ["pass", "pass", "pass", "fail"],
        "expected-is-an-object": "expected: COLUMN.value",
        "json-in-cells": "expected: COLUMN.answer",
        "nested-jsonl": ["pass"],
        "nested-parquet": ["pass"],
        "own-reference": "both the answer and what is expected",
        "pandas-context": ["pass"],
        "pandas-list": ["pass", "pass"],
        "pandas-list-negated": ["fail"],
        "recorded-status": ["missing", "missing", "fail", "fail"],
        "tool-use-blocks": ["fail"],
        "unknown-output-column": '"actual_output" may be one',
    }.items(),
)
def test_a_file_is_read_or_refused(project, folder, result):
    shutil.copytree(FILES / folder, project.folder, dirs_exist_ok=True)
    if isinstance(result, str):
        with pytest.raises(InputError, match=result):
            project.run()
    else:
        assert project.run().answers.sort("case_id")["outcome"].to_list() == result


def test_fields_and_where_pick_a_systems_answers_from_one_file(project):
    rows = [
        {
            "case": {"id": f"c000{n}"},
            "llm.model": model,
            "chat": [{"text": "q"}, {"text": f"text {n * right}"}],
            "cost": "n/a",
        }
        for n in (1, 2)
        for model, right in (("GPT-4", 1), ("other", 0))
    ]
    project.write("all.jsonl", rows)
    system = {"recorded": "all.jsonl", "fields": {"id": "case.id", "output": "chat.-1.text"}}
    systems = {name: system | {"where": {"llm.model": name}} for name in ("gpt-4", "other")}
    project.eval(numbered_cases(3)[1:], systems=systems, checks=SAME)
    answers = project.run().answers.sort("system")
    assert answers.select("passed", "cost").rows() == [(True, None)] * 2 + [(False, None)] * 2
    project.change(systems={"s": system | {"where": {"modle": "gpt-4"}}})
    with pytest.raises(InputError, match='no row has a value at "modle"'):
        project.run()


def test_the_system_never_gets_the_right_answer(project, endpoint):
    project.write("app.py", "def f(text, variables):\n    return repr(variables)\n")
    row = {"data": {"q": "Port?", "a": "Genoa", "topic": "sea"}, "gold": {"points": ["Genoa"], "alias": "Genova"}}
    project.eval([row], systems={"s": {"python": "app.py:f"}}, checks=SAME)
    project.change(fields={"input": "data.q", "expected": "data.a", "key_points": "gold.points"})
    assert project.run().answers["output"].item() == "{'data': {'q': 'Port?', 'topic': 'sea'}}"
    project.change(fields={"input": "data", "expected": "data.a"})
    with pytest.raises(InputError, match="the input holds what is expected"):
        project.run()

    messages = [{"role": "user", "content": "Genoa"}, {"role": "assistant", "content": "genoa"}]
    project.eval([{"messages": messages}], systems={"s": endpoint.model()}, checks=SAME)
    assert project.run().answers["passed"].item() and endpoint.calls[0].body["messages"] == messages[:1]


def test_cases_may_have_only_variables_and_templates_read_them_as_data(project, endpoint):
    project.write("cases.csv", 'order,sizes,expected\n"{""items"": [""å""]}","[""S"", ""M""]",x\n')
    prompt = "{{ order.items }} {{ order }} {% for size in sizes %}<{{ size }}>{% endfor %}"
    project.eval("cases.csv", systems={"s": endpoint.model(prompt=prompt)}, checks=SAME)
    assert project.run().answers["output"].item() == '["å"] {"items": ["å"]} <S><M>'
    for prompt, message in [("{{ input }}", "no column holds the input"), ("{{ order.keys }}", "prints a method")]:
        project.change(systems={"s": endpoint.model(prompt=prompt)})
        with pytest.raises(InputError, match=message):
            project.run()


def test_a_criterion_may_be_a_file_and_a_body_json_text(project, endpoint):
    project.write("polite.md", "Is it polite?")
    judge = endpoint.model("j", criteria={"polite": "polite.md"}, calibration={"required": False})
    service = {
        "http": {
            "url": endpoint.url,
            "body": '{"messages": [{"content": "{{ input }}"}]}',
            "output": "choices.0.message.content",
        }
    }
    cases = [{"input": 'a "b"', "expected": 'a "b"'}, {"input": "c", "expected": "d"}]
    project.eval(cases, systems={"s": service}, checks=SAME, judge=judge)
    result = project.run()
    assert "polite: Is it polite?" in endpoint.judge_calls[0].text and result.answers["passed"].sum() == 1
    assert "counted against polite: 1 answer" in finding(result, "not_judged").message
    assert "B: not judged after a failed check" in project.cli("compare", result.run_id, "latest").out


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"input": "a", "__expected": "icontains: b"}, "promptfoo assertions"),
        ({"input": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]}, "would not get"),
        ({"input": [{"role": "narrator", "content": "x"}]}, 'the role "narrator"'),
    ],
)
def test_what_would_be_passed_over_is_refused(project, endpoint, case, message):
    judge = endpoint.model("j", criteria={"fits": "Does it fit?"}, calibration={"required": False})
    project.eval([case], systems={"s": endpoint.model()}, judge=judge)
    with pytest.raises(InputError, match=message):
        project.run()
