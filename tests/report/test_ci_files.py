import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from assay.report import junit
from assay.report.headline import context, headline
from assay.report.markdown import markdown_summary, prose
from assay.results.record.summary import Finding
from tests.support.project import numbered_cases

MARKUP = "<img src=x> ![i](http://x.test) @team #12 ``|\x1b[31m\x00\uffff ]]>"
PIECES = [*"`|\\<>[]()!*_~#@&:$.- \n", "www.x.test", "http://x.test", "a@x.test", "GH-1", "word", "&lt;", "<b>"]
SAME = {"same": {"type": "equals"}}


def inline_tokens(markdown):
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    assert not [block for block in blocks if block.type in ("html_block", "fence", "code_block")]
    return [token for block in blocks for token in block.children or []]


def outside_code(tokens):
    return "".join(token.content for token in tokens if token.type == "text")


def recorded(project, changed, **config):
    cases = numbered_cases(10)
    answers = [{"id": case["id"], "output": case["expected"]} | changed.get(n, {}) for n, case in enumerate(cases)]
    project.write("answers.jsonl", answers)
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, checks=SAME, **config)


@pytest.mark.slow
def test_the_command_writes_both_files_and_an_answer_stays_text_in_them(project):
    recorded(project, {7: {"output": MARKUP}}, gate={"pass_rate": {"min": 1}})
    project.check_contract()

    project.cli("run", "eval.yaml", "--junit", "ci/junit.xml", "--markdown", "ci/comment.md", code=1)

    root = ElementTree.parse(project.folder / "ci/junit.xml").getroot()
    failures = {test.get("name"): test[0].get("message") for test in root.iterfind(".//testcase[failure]")}
    assert list(failures) == ["verdict", "app: pass_rate min", "c0007"]
    assert "<img src=x>" in failures["c0007"] and (root.get("tests"), root.get("failures")) == ("12", "3")
    tokens = inline_tokens((project.folder / "ci/comment.md").read_text())
    assert {token.type for token in tokens} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert any("@team" in token.content for token in tokens) and not set("@#<") & set(outside_code(tokens))


@pytest.mark.parametrize(
    ("least", "verdict", "red", "said"),
    [
        (0.8, "pass", [], "The system meets the requirements: 88.9% of the answers were acceptable."),
        (0.9, "incomplete", ["error"] * 3, "because 1 of 10 answers could not be obtained or scored."),
    ],
)
def test_junit_is_red_exactly_when_the_exit_code_is(project, monkeypatch, least, verdict, red, said):
    recorded(project, {8: {"error": "it timed out"}, 9: {"output": "wrong"}}, gate={"pass_rate": {"min": least}})
    result = project.run()
    monkeypatch.setattr(junit, "MOST_CASES", 3)

    root = ElementTree.fromstring(junit.junit_xml(result.stored))

    assert result.verdict == verdict and headline(result.summary).endswith(said)
    assert ("close call" in context(result.summary)) == (verdict == "pass")
    assert [element.tag for element in root.iter() if element.tag in ("failure", "error")] == red
    messages = {test.get("name"): "".join(test.itertext()) for test in root[1]}
    assert list(messages) == ["c0009", "c0008", "c0000", "(further cases)"]
    assert "got wrong" in messages["c0009"] and "it timed out" in messages["c0008"]
    assert "7 cases left out, 0 of them failing" in messages["(further cases)"]


@pytest.mark.slow
def test_a_comment_fits_however_much_there_is_to_say(project):
    recorded(project, {})
    summary = project.run().summary
    summary.findings = [Finding(kind="k", level="insight", message="語 " * 999, table=[["語" * 999] * 50] * 99)] * 99

    comment = markdown_summary(summary)

    assert len(comment.encode()) < 45_000 and "did not fit" in comment and "assay report" in comment


@given(st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8")).map("".join))
def test_any_text_stays_text_in_a_table_cell_and_in_xml(text):
    head, *cell, end = inline_tokens(f"| a |\n| --- |\n| {prose(text)} |\n| end |")

    assert (head.content, end.content) == ("a", "end") and {token.type for token in cell} <= {"text", "code_inline"}
    assert not any(sign in outside_code(cell) for sign in ("@", "#", "://", "www.x", "GH-1"))
    ElementTree.fromstring(ElementTree.tostring(ElementTree.Element("a", b=junit._text(text)), "utf-8"))


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_the_workflow_passes_actionlint():
    subprocess.run(["actionlint", Path(__file__).parents[2] / "deployments/github-actions.yml"], check=True)
