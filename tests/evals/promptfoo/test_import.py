"""Each assertion is imported, and gets the verdict that promptfoo 0.126 documents for it."""

import json
import shutil

import pytest
import yaml

# An assertion, an answer that passes it, and one that fails.
ASSERTIONS = [
    ({"type": "equals", "value": "Paris"}, "Paris", "**paris**."),
    ({"type": "equals", "value": {"a": 1}}, '{"a": 1}', '```json\n{"a": 1}\n```'),
    ({"type": "contains", "value": "no"}, "I know", "No"),
    ({"type": "contains", "value": "{{ word }}"}, "a tree", "a bush"),
    ({"type": "not-icontains", "value": "AI"}, "Fine", "I said"),
    ({"type": "contains-all", "value": ["a", 12]}, "a 12", "a 1"),
    ({"type": "not-contains-all", "value": "x, y"}, "x", "y x"),
    ({"type": "icontains-any", "value": ["X", "Y"]}, "y", "z"),
    ({"type": "starts-with", "value": "1."}, "1. One", "12 Twelve 1."),
    ({"type": "regex", "value": r"^\d+$"}, "12", "١٢"),
    ({"type": "is-json", "value": {"required": ["a"], "minProperties": 1}}, '{"a": 1}', "{}"),
    ({"type": "contains-json"}, 'See {x} {"a": {"b": 1}}.', "See {a"),
    ({"type": "levenshtein", "value": "kitten", "threshold": 1}, "mitten", "sitting"),
    ({"type": "word-count", "value": {"max": 2}}, "a b", "a b c"),
    ({"type": "python", "value": "len(output) / 10", "threshold": 0.3}, "abc", "ab"),
    ({"type": "not-python", "value": "int(output) > 5"}, "3", "it throws"),
    ({"type": "python", "value": "file://own.py"}, "tree", "bush"),
    (
        {"type": "assert-set", "assert": [{"type": "contains", "value": "a"}, {"$ref": "#/assertionTemplates/b"}]},
        "ab",
        "a",
    ),
    ({"type": "llm-rubric", "value": "It is good"}, "Fine", "BAD"),
]
JAVASCRIPT = [
    ({"type": "javascript", "value": "output.length < 3"}, "ab", "abc"),
    ({"type": "javascript", "value": "console.log(1);\nreturn {pass: output === context.vars.word}"}, "tree", "x"),
    ({"type": "not-javascript", "value": "JSON.parse(output).a"}, '{"a": false}', "it throws"),
]


def imported(project, endpoint, **config):
    provider = {"id": "openai:chat:m", "config": {"apiBaseUrl": endpoint.url, "temperature": 0}}
    default = {"vars": {"word": "tree"}, "options": {"provider": provider}}
    config = {"prompts": ["{{text}}"], "providers": [provider], "defaultTest": default} | config
    project.write("promptfooconfig.yaml", yaml.safe_dump(config))
    return project.cli("import", "promptfoo", "promptfooconfig.yaml", "--json", code=0).json


def outcomes(project):
    return project.run().answers.sort("system", "case_id")["outcome"].to_list()


@pytest.mark.parametrize("assertions", [ASSERTIONS, JAVASCRIPT], ids=["built in", "javascript"])
@pytest.mark.slow
def test_each_assertion_passes_and_fails_as_it_did(project, endpoint, assertions):
    if assertions is JAVASCRIPT and not shutil.which("node"):
        pytest.skip("node is not on the PATH")
    project.write("own.py", "def get_assert(output, context): return output == context['vars']['word']")
    tests = [{"vars": {"text": list(answers)}, "assert": [assertion]} for assertion, *answers in assertions]
    found = imported(project, endpoint, tests=tests, assertionTemplates={"b": {"type": "contains", "value": "b"}})
    assert (found["carried"], found["not_carried"]) == (found["assertions"], {})
    assert outcomes(project) == ["pass", "fail"] * len(assertions)


@pytest.mark.slow
def test_a_sheet_and_variables_that_share_a_name_with_our_columns(project, endpoint):
    project.write("prompts.txt", "{{question}} {{answer}} {{ id }}{{ lacking }}\n---\n{{question}}!")
    rows = [
        "question,answer,id,__expected1,__expected2,__metadata:topic",
        'a,1.50,x,"contains-all: a, 1.50",,math',
        "b,,y,b  y,not-contains: !,",
    ]
    project.write("tests.csv", "\n".join(rows))
    imported(project, endpoint, prompts=["file://prompts.txt"], tests="file://tests.csv")
    assert outcomes(project) == ["pass", "pass", "fail", "fail"]
    assert {call.text for call in endpoint.calls} == {"a 1.50 x", "b  y", "a!", "b!"}
    assert "assay import promptfoo" in project.cli("cases", "check", "tests.csv", code=2).err


@pytest.mark.slow
def test_what_is_not_carried_over_is_named_and_cannot_pass(project, endpoint):
    always = {"type": "contains", "value": "a"}
    tests = [
        {"assert": [always, {"type": "moderation"}]},
        {"assert": [always | {"transform": "output.slice(1)"}]},
        {"assert": [always], "options": {"transform": "''"}},
        {"assert": [always], "threshold": 2},
        {"assert": [always]},
        {},
    ]
    key = "sk-" + "a1B2" * 10
    providers = [{"id": "openai:m", "config": {"apiBaseUrl": endpoint.url, "apiKey": key, "odd": 1}}, "exec:run.sh"]
    chat = json.dumps([{"role": "system", "content": "Be brief"}, {"role": "user", "content": "{{text}}"}])
    found = imported(
        project,
        endpoint,
        tests=[test | {"vars": {"text": "a"}} for test in tests],
        providers=providers,
        prompts=[chat],
        extensions=["x"],
    )
    named = " ".join(found["not_carried"])
    assert all(what in named for what in ("moderation", "transform", "threshold", "exec:run.sh", "odd", "extensions"))
    assert key not in (project.folder / "eval.yaml").read_text()
    project.gate(code=3, env={"OPENAI_API_KEY": "none"})
    assert project.table("answers").sort("case_id")["outcome"].to_list() == ["missing"] * 4 + ["pass"] * 2
    assert "already has" in project.cli("import", "promptfoo", "promptfooconfig.yaml", code=2).err


def test_no_secret_of_a_service_is_copied(project, endpoint):
    config = {
        "url": f"{endpoint.url}?code=S3CRET-code&key=S3CRET-key&lang=en",
        "headers": {"Authorization": "Bearer S3CRET"},
        "body": {"q": "{{prompt}}", "login": {"password": "S3CRET!"}},
        "transformResponse": "json.text",
    }
    result = imported(project, endpoint, providers=[{"id": "http", "config": config}], tests=[{"vars": {"text": "a"}}])
    written = (project.folder / "eval.yaml").read_text()
    assert "S3CRET" not in written and "lang=en" in written
    assert "AUTHORIZATION, CODE_SECRET, KEY_SECRET, PASSWORD" in str(result["notes"])


def test_no_key_among_a_test_s_variables_is_copied(project, endpoint):
    tests = [{"vars": {"text": "a", "api_key": "S3CRET-0123456789", "password": "swordfish"}}]
    result = imported(project, endpoint, tests=tests)
    written = "".join(path.read_text() for name in ("cases.*", "assertions.*") for path in project.folder.glob(name))
    assert "S3CRET" not in written and "swordfish" in written
    assert result["blocked"] == ["t001"] and "api_key" in str(result["not_carried"])
