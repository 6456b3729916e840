"""Secrets reach nothing that is kept or shown, text stays text, and a run contacts only what it was told to."""

import io
import json
import os
import re
from pathlib import Path

import polars as pl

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
