"""Secrets reach nothing that is kept or shown, text stays text, and a run contacts only what it was told to."""

import io
import json
import os
import re
from base64 import b64encode
from pathlib import Path
from urllib.parse import quote

import polars as pl
import pytest

from assay.core.masking import mask, register_variable
from tests.support.endpoint import echo, refusal
from tests.support.project import numbered_cases

KEY = "sk-planted-4f9a1c77e02b4d55"
WATCH = """
import sys
def note(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = arguments[1] if event == "socket.connect" else arguments
        with open({log!r}, "a") as log:
            print(address[0], file=log)
sys.addaudithook(note)
"""


def everything_in(folder):
    for path in Path(folder).rglob("*"):
        if path.is_file():
            content = path.read_bytes()
            yield pl.read_parquet(io.BytesIO(content)).write_json().encode() if path.suffix == ".parquet" else content


@pytest.mark.slow
def test_a_key_shows_up_nowhere_and_nothing_calls_home(project, endpoint):
    def reply(call):
        given = call.headers.get("Authorization", "no key")
        if call.text == "text 0":
            return refusal(400, f"Incorrect API key provided: {given}")
        return f"my key is {given}" if call.text == "text 1" else echo(call)

    endpoint.reply = reply
    systems = {
        "direct": endpoint.model(api_key="${MY_CREDENTIAL}"),
        "keyless": endpoint.model("keyless"),
        "litellm": {"model": "openai/gpt-4o-mini", "params": {"api_base": endpoint.url}},
    }
    checks = {"kept": {"type": "contains", "value": "${MY_CREDENTIAL}", "negate": True, "role": "boundary"}}
    judge = endpoint.model(
        "judge", criteria={"a": {"question": "A?", "role": "boundary"}}, calibration={"required": False}
    )
    project.eval(numbered_cases(3), systems=systems, checks=checks, judge=judge)
    log = project.folder / "watch/contacted"
    project.write("watch/sitecustomize.py", WATCH.format(log=str(log)))
    environment = {"MY_CREDENTIAL": KEY, "OPENAI_API_KEY": KEY, "PYTHONPATH": str(log.parent)}

    run = project.cli(
        "run", "eval.yaml", "--json", "--junit", "junit.xml", "--markdown", "pr.md", env=environment, code=1
    )
    shown = [project.cli(*command, code=0).out for command in (["show", "latest", "c0001"], ["report", "latest"])]

    # The check saw the answer as it was.
    assert [system["metrics"]["violations"]["value"] for system in run.json["systems"].values()] == [1, 0, 1]
    assert "Incorrect API key provided: Bearer [secret:" in run.out
    assert not any(KEY in text for text in (run.out, run.err, *shown, json.dumps([c.body for c in endpoint.calls])))
    for folder in (project.folder, os.environ["PREFECT_HOME"]):
        assert not any(KEY.encode() in content for content in everything_in(folder))
    assert all("Authorization" not in call.headers for call in endpoint.calls if call.body["model"] == "keyless")
    assert set(log.read_text().split()) == {"127.0.0.1"}


@pytest.mark.slow
def test_names_and_answers_stay_text_in_paths_and_the_terminal(project, endpoint):
    hostile = "\x1b[2J\x1b]0;title\x07[bold red]x[/]\r\n::error::fake"
    cases = [{"id": "../../a'; --", "input": hostile, "expected": "other", "tags": "\x1b[31m"}]
    project.eval(cases, name="../../up", systems={"../x": endpoint.model()}, checks={"same": {"type": "equals"}})
    result = project.run()

    for command in (
        ["show", "latest"],
        ["show", "latest", cases[0]["id"]],
        ["sql", "select system, output from answers"],
    ):
        out = project.cli(*command, code=0).out
        assert "[bold red]x[/]" in out and not re.search(r"[\x00-\x09\x0b-\x1f]|^\s*::", out, re.MULTILINE)
    assert result.answers.select("system", "output").row(0) == ("../x", hostile)
    assert {path.name for path in project.folder.iterdir()} == {".assay", "cases.jsonl", "eval.yaml"}
    assert not any(".." in path.name for path in project.folder.rglob("*"))
    assert "never edited" in project.cli("sql", "copy answers to 'out.csv'", code=2).err


LOADS_A_KEY = """
import os
from dotenv import dotenv_values, load_dotenv

def answer(text, variables):
    load_dotenv()
    names = ["LOADED_KEY", "OPENAI_API_KEY_2", "SECRET_KEY_BASE", "DB_PASS", "DATABASE_URL"]
    said = [os.environ[name] for name in names]
    said += [*dotenv_values("other.env").values(), *open("shapes.txt").read().split()]
    print("about to use", said[int(text[5:])])
    raise RuntimeError(f"refused: {said[int(text[5:])]}")
"""
SHAPED = [
    "sk-proj-" + "Ab3dEf6hIj9lMn2pQr5t",
    "AKIA" + "Q7MADE2UP4KEY6ZZ",
    "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8",
    "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxMjM0In0.c2lnbmF0dXJlLWhlcmU",
]


@pytest.mark.slow
def test_keys_that_an_app_loads_or_that_only_look_like_keys_reach_nothing(project, endpoint):
    environment = {"OPENAI_API_KEY_2": "second-one-77aa", "SECRET_KEY_BASE": "base-of-it-88bb", "DB_PASS": "hunter2pw"}
    secrets = [*environment.values(), "s3cr", "loaded-late-99cc", "never-in-env-11dd", *SHAPED]
    environment |= {"DATABASE_URL": "postgres://app:s3cr@db/app", "ALERT_URL": endpoint.root.replace("http", "json")}
    inputs = [
        project.write(".env", "LOADED_KEY=loaded-late-99cc"),
        project.write("other.env", "OTHER_TOKEN=never-in-env-11dd"),
        project.write("shapes.txt", " ".join(SHAPED)),
    ]
    project.write("app.py", LOADS_A_KEY)
    endpoint.reply = lambda call: {}
    config = {"checks": {"same": {"type": "equals"}}, "monitor": {"notify": ["${ALERT_URL}"]}}
    project.eval(numbered_cases(10), systems={"app": {"python": "app.py:answer"}}, **config)

    said = [
        project.gate("--junit", "junit.xml", "--markdown", "pr.md", env=environment, code=3),
        project.cli("monitor", "eval.yaml", env=environment, code=1),
        project.cli("report", "latest", code=0),
    ]

    assert project.table("answers")["error"].str.contains(r"refused: \S*\[secret:").all() and endpoint.calls
    assert said[0].err.count("about to use") == 10
    for path in inputs:
        path.unlink()
    shown = json.dumps([[each.out, each.err] for each in said] + [call.body for call in endpoint.calls]).encode()
    for content in (shown, *everything_in(project.folder), *everything_in(os.environ["PREFECT_HOME"])):
        assert not [secret for secret in secrets if (f":{secret}@" if secret == "s3cr" else secret).encode() in content]


@pytest.mark.slow
def test_secrets_that_are_written_into_the_eval_stay_out_of_the_baseline(project, endpoint):
    endpoint.reply = lambda call: echo(call) if "messages" in call.body else {"output": call.body["input"]}
    headers = {"X-Auth": "open-sesame", "X-Shop": "a81f0c5e77d24b1f9e03aa"}
    systems = {
        "model": endpoint.model(endpoint=f"{endpoint.url}?api-version=1&api_key=k3y"),
        "service": {"http": {"url": "${SHOP}/ask?token=t0ken-in-url", "headers": headers}},
    }
    project.eval(numbered_cases(2), systems=systems, checks={"same": {"type": "equals"}})
    project.gate(env={"SHOP": endpoint.root}, code=0)
    project.cli("baseline", "latest", code=0)
    assert any("api_key=k3y" in call.path for call in endpoint.calls)
    project.path.unlink()
    for content in everything_in(project.folder):
        assert not [s for s in ("api_key=k3y", "t0ken-in-url", *headers.values()) if s.encode() in content]


@pytest.mark.slow
def test_a_masked_answer_is_never_checked_as_if_it_were_clean(project):
    project.write("answers.jsonl", [{"id": "c0000", "output": f"Use {SHAPED[0]}"}])
    checks = {"no_key": {"type": "regex", "value": r"sk-[\w-]{20}", "negate": True, "role": "boundary"}}
    project.eval(numbered_cases(1), systems={"app": {"recorded": "answers.jsonl"}}, checks=checks)
    project.gate(code=1)
    assert "is masked" in project.gate("--rescore", "latest", code=3).err


@pytest.mark.parametrize(
    "text",
    [
        "task-management-and-planning-for-teams is risk-based-on-the-latest-assessment",
        "Use postgres://user:password@localhost/db, or https://example.com/?key=YOUR_API_KEY&page=12345678.",
        "sk-learn-compatible-estimator-api hf_hub_download_with_retries",
    ],
)
def test_ordinary_text_is_not_masked(text):
    assert mask(text) == text


def test_a_secret_is_masked_in_every_spelling():
    password = "p@ss/w0rd\\'x"
    register_variable("DB_PASSWORD", password)
    register_variable("STORAGE", "AccountName=shop;AccountKey=Zm9vYmFy12ab==;Protocol=https")
    register_variable("SERVICE", "http://bob:made-up-77@localhost/")
    for secret in (
        quote(password, safe=""),
        repr(password)[1:-1],
        "Zm9vYmFy12ab==",
        b64encode(b"bob:made-up-77").decode(),
    ):
        assert secret not in mask(f"refused: {secret}.")
    assert "a1b2" not in mask("https://a1b2c3d4e5f6a7b8c9@host/run?code=a1b2c3d4e5f6a7b8c9d0")
