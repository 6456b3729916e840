"""From logs alone to a gated eval, as docs/guides/start-from-logs.md walks it."""

import csv
import json
import random
import re
import shlex
from pathlib import Path

import pytest

from tests.support.project import Project

PAGE = Path(__file__).parents[3] / "docs/guides/start-from-logs.md"


def requests(count):
    chance = random.Random(0)
    words = ["".join(chance.choices("aeiouklmnprst", k=6)) for _ in range(400)]
    for n in range(count):
        asked = f"Where is order {n}?" if n % 2 else " ".join(chance.sample(words, 5))
        row = {"id": f"r{n}", "input": asked, "output": f"{'BAD' if n % 7 < 2 else 'fine'} {n}", "tags": "a,b"}
        yield row | ({"error": "timeout"} if n % 50 == 2 else {"feedback": "override"} if n % 14 == 0 else {})


def fill(path):
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    with open(path, "w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(row | {"good (yes/no)": "no" if "BAD" in row["answer"] else "yes"} for row in rows)
    return rows


@pytest.mark.slow
def test_each_command_names_the_next(project, endpoint):
    project.write("logs.jsonl", list(requests(200)))
    first, *walk = re.findall(r"(?m)^\$ (assay .*)", PAGE.read_text())
    finished = project.cli(*shlex.split(first)[1:], "--judge", "j", "--endpoint", endpoint.url, code=0)
    for command in walk:
        assert finished.out.splitlines()[-1] == f"next: {command}"
        if "review" in command:
            project.cli(*shlex.split(command)[1:], "--sheet", "sheet.csv", code=0)
            labelled, command = fill(project.folder / "sheet.csv"), f"{command} --import sheet.csv"
        finished = project.cli(*shlex.split(command)[1:])
    summary = project.cli("show", "--json").json
    assert len(walk) < 6 and (summary["judge"]["state"], summary["verdict"]) == ("calibrated", "fail")

    cases = list(map(json.loads, (project.folder / "cases.jsonl").read_text().splitlines()))
    logged = {row["input"]: row for row in requests(200)}
    assert len(cases) == 30 and sum("order" in case["input"] for case in cases) == 1
    for case in cases:
        assert "expected" not in case and case["logged_tags"] == "a,b"
        assert (case["kind"] == "hard") == bool(logged[case["input"]].keys() & {"error", "feedback"})
    holdout = {case["input"] for case in cases if case["split"] == "holdout"}
    assert len(holdout) == 6 and holdout.isdisjoint(row["input"] for row in labelled)

    unused = next(row for text, row in logged.items() if "fine" in row["output"] and text not in str(cases))
    promoted = project.cli("feedback", "promote", "eval.yaml", unused["id"], "--json", code=0).json["case"]
    assert (promoted["input"], promoted.get("kind", "typical")) == (unused["input"], "typical")
    assert unused["output"] in project.cli("show", "eval.yaml", unused["id"], code=0).out


@pytest.mark.slow
def test_a_log_of_one_request_gives_one_case_and_nothing_is_overwritten(tmp_path):
    project = Project(tmp_path)
    project.write("log.csv", "Question;Answer\nHow do I pay?;By card\nhow do i pay;So\nHow do I pya?;So\n")
    made = project.cli("init", "new", "--from", "log.csv", "--json", code=0).json
    assert made["cases"] == 1 and "near-duplicates" in str(made["notes"]) and "OPENAI_API_KEY" in str(made["notes"])
    assert "already has" in project.cli("init", "new", "--from", "log.csv", code=2).err
