"""The manual's examples."""

import re
import shlex
from pathlib import Path

import pytest

from assay.core.files.yaml_text import load_yaml
from assay.evals.loading import load_eval
from assay.store.sql import query
from assay.store.store import Store
from assay.store.tables import ALL_TABLES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
SMALLEST_EVAL = {"cases": "c.csv", "systems": {"s": {"python": "app.py:f"}}, "checks": {"c": {"type": "equals"}}}


def examples(language, *pages):
    blocks = (re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text()) for page in pages or PAGES)
    return [block for found in blocks for block in found]


@pytest.mark.parametrize("example", examples("yaml"), ids=lambda text: text.split(":")[0])
def test_each_yaml_example_is_a_valid_part_of_an_eval(example):
    part = load_yaml(example, "example").data
    assert load_eval(SMALLEST_EVAL | part).eval.scorers


def test_the_first_eval_and_the_queries_work_as_written(project, monkeypatch):
    commands = [line for block in examples("sh", ROOT / "docs/first-eval.md") for line in block.splitlines()]
    assert len(commands) > 5
    for command in commands:
        project.cli(*shlex.split(command)[1:], code=0)
    monkeypatch.chdir(project.folder)
    for example in examples("python"):
        exec(example, {})
    for example in examples("sql"):
        assert query(Store(project.store), example).height, example


def test_links_lead_somewhere_and_every_column_is_explained():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    sections = {text.split("`")[0]: text for text in (ROOT / "docs/tables.md").read_text().split("\n### `")[1:]}
    for name, table in ALL_TABLES.items():
        explained = sections[name.removeprefix("confirmation_")]
        assert name in explained and [c for c in table.columns if c != "eval" and f"`{c}`" not in explained] == [], name
