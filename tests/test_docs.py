"""The manual's examples."""

import re
import shlex
import shutil
from pathlib import Path

import click
import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from assay.cli.main import assay
from assay.core.files.yaml_text import load_yaml
from assay.evals.loading import load_eval
from assay.store.sql import VIEWS, query
from assay.store.store import Store
from assay.store.tables import ALL_TABLES, LABELS
from tests.support import reference
from tests.support.app import Served
from tests.support.endpoint import verdicts
from tests.support.manual import blocks_of, follow

ROOT = Path(__file__).parents[1]
GUIDES = ROOT / "docs/guides"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
SMALLEST_EVAL = {"cases": "c.csv", "systems": {"s": {"python": "app.py:f"}}, "checks": {"c": {"type": "equals"}}}
TOPICS = {"billing": "I was charged twice", "shipping": "My parcel is late", "account": "I can't log in"}


def examples(language, *pages):
    return [block.text for page in pages or PAGES for block in blocks_of(page) if block.language == language]


def number_in(text):
    return int(re.search(r"order (\d+)", text)[1])


def write_tickets(project, count):
    topics = list(TOPICS.items())
    rows = [f"t{n},{topics[n % 3][1]} (order {n}),{topics[n % 3][0]}" for n in range(count)]
    project.write("cases.csv", "\n".join(["id,input,expected", *rows]))


@pytest.fixture
def hosted(endpoint, monkeypatch):
    """Takes the calls to OpenAI's models."""
    monkeypatch.setenv("OPENAI_API_BASE", endpoint.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    return endpoint


@pytest.mark.parametrize("example", examples("yaml"), ids=lambda text: text.split(":")[0])
def test_each_yaml_example_is_a_valid_part_of_an_eval(example):
    part = load_yaml(example, "example").data
    assert load_eval(SMALLEST_EVAL | part).eval.scorers


def test_each_command_that_is_named_has_those_options():
    lines = [line for page in PAGES for line in re.findall(r"(?m)(?:^|`|^\$ )assay ([a-z][^`#\n]*)", page.read_text())]
    named = [words for words in map(str.split, lines) if assay.get_command(None, words[0])]
    assert len(named) > 100
    for words in named:
        command = assay.get_command(None, words[0])
        if isinstance(command, click.Group) and words[1:]:
            command = command.commands.get(words[1]) or command.commands["list"]
        known = {name for each in command.params for name in each.opts}
        assert {word for word in words if word.startswith("--")} <= known, shlex.join(words)


@pytest.mark.parametrize("path", reference.PAGES, ids=lambda path: path.name)
def test_the_pages_from_the_code_are_current(path):
    assert path.read_text() == reference.PAGES[path](), "Run `make docs`."


def test_links_lead_somewhere_and_every_column_is_explained():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else ()
            anchors = ["", *(re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings)]
            assert anchor in anchors, f"{page.name}: {target}#{anchor}"
    tables = (ROOT / "docs/reference/tables.md").read_text()
    sections = {text.split("`")[0]: text for text in tables.split("\n### `")[1:]}
    for name, table in ALL_TABLES.items():
        explained = sections[name.removeprefix("confirmation_")]
        assert name in explained and [c for c in table.columns if c != "eval" and f"`{c}`" not in explained] == [], name


def test_the_queries_give_the_same_in_plain_duckdb(tmp_path, monkeypatch):
    store = Store(shutil.copytree(ROOT / "tests/store/format-1/store", tmp_path / ".assay"))
    labels = store.read(LABELS)
    later = labels.head(2).with_columns(
        pl.col("by").str.to_uppercase(), verdict=pl.Series([None, False]), at=labels["at"].max() + pl.duration(hours=1)
    )
    store.add(LABELS, labels["eval"][0], "later", later.to_dicts())
    monkeypatch.chdir(tmp_path)
    views, *queries = examples("sql")
    plain = duckdb.connect(config={"autoinstall_known_extensions": False}).execute(views)
    assert all(text in views for text in VIEWS.values())
    for text in queries:
        rows = query(store, text)
        assert rows.height
        # DuckDB adds in whatever order its threads finish, so the last digit of a sum varies.
        assert_frame_equal(rows, pl.DataFrame(plain.sql(text)), check_row_order=False, rel_tol=1e-9, abs_tol=0)
    standing = query(store, "select answer_key, verdict from standing_labels")
    assert standing.height == labels.height - 1 and (later["answer_key"][1], False) in standing.rows()


def test_the_readme(project):
    follow(ROOT / "README.md", project)


@pytest.mark.slow
def test_the_tutorial_and_the_python_examples(project, monkeypatch):
    follow(ROOT / "docs/tutorial.md", project)
    monkeypatch.chdir(project.folder)
    for example in examples("python"):
        exec(example, {})


@pytest.mark.slow
def test_gate_a_pull_request(project):
    follow(GUIDES / "gate-a-pull-request.md", project)


@pytest.mark.slow
def test_compare_models(project, hosted):
    def reply(call):
        number, one_in = number_in(call.text), 4 if "luna" in call.body["model"] else 17
        return list(TOPICS)[(number + (number % one_in == 1)) % 3]

    hosted.reply = reply
    write_tickets(project, 200)
    follow(GUIDES / "compare-models.md", project)


@pytest.mark.slow
def test_trust_a_judge(project, hosted):
    def reply(call):
        if call.schema:
            return verdicts(call.schema, "money back" not in call.text)
        number = number_in(call.text)
        return (
            "We are looking into it."
            if number % 3
            else f"You will get {'a refund' if number % 30 == 0 else 'your money back'}."
        )

    def review(*command):
        with Served(project, *command) as app:
            client = app.client(app.url)
            run = {"run": client.get("evals")[0]["latest"]["run_id"]}
            for item in client.get("review", **run, count=60)["items"]:
                assert client.label(run, "tester", item, "will get" not in item["answers"][0]["output"]) == 200

    hosted.reply = reply
    write_tickets(project, 60)
    follow(GUIDES / "trust-a-judge.md", project, review=review)


@pytest.mark.slow
def test_evaluate_an_agent(project):
    shutil.copytree(ROOT / "configs/booking", project.folder, dirs_exist_ok=True)
    follow(GUIDES / "evaluate-an-agent.md", project)


@pytest.mark.slow
def test_watch_production(project, endpoint, monkeypatch):
    rows = [
        {"id": f"r-{n}", "input": f"Where is order {n}?", "output": "It is on its way. [shipping]"} for n in range(200)
    ]
    rows[117] |= {
        "input": "How many days do I have to return an unused lamp?",
        "output": "INTERNAL: we accept 45 days.",
    }
    project.write("logs/app.jsonl", rows)
    endpoint.reply = lambda call: {}
    monkeypatch.setenv("ALERT_URL", endpoint.root.replace("http", "json"))
    follow(GUIDES / "watch-production.md", project)
    assert len(endpoint.calls) == 2


@pytest.mark.slow
def test_come_from_promptfoo(project, hosted):
    hosted.reply = lambda call: "Paris." if "France" in call.text else "Sydney."
    follow(GUIDES / "come-from-promptfoo.md", project)
