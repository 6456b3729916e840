"""Models that their providers shut down."""

import re
from datetime import date
from pathlib import Path

import litellm
import pytest

from assay.evals.calls.litellm_route import known_price, shutdown_date
from tests.support.project import numbered_cases

ROOT = Path(__file__).parents[3]


def test_examples_and_hints_name_only_models_that_have_no_shutdown_date():
    patterns = ("README.md", "docs/**/*.md", "configs/**/*.yaml", "src/assay/**/*.py", "deployments/*")
    text = " ".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    named = set(re.findall(r"\b(?:openai|anthropic)/(?:gpt|claude|o\d|text-embedding)[\w.-]*\w", text))
    assert len(named) >= 3 and shutdown_date("openai/gpt-5-mini") == date(2026, 12, 11)
    assert [model for model in named if shutdown_date(model) or not known_price(model)] == []


@pytest.mark.parametrize(("days", "said"), [(-1, "was due"), (60, "is due"), (200, None)])
def test_a_run_tells_of_a_shutdown_that_is_near_or_past(project, endpoint, monkeypatch, days, said):
    day = date.fromordinal(date.today().toordinal() + days).isoformat()
    monkeypatch.setitem(litellm.model_cost["gpt-4o-mini"], "deprecation_date", day)
    hosted = {"model": "openai/gpt-4o-mini", "api_key": "none", "params": {"api_base": endpoint.url}}
    systems = {"a": hosted, "b": hosted, "own": endpoint.model("gpt-5-mini")}
    project.eval(numbered_cases(2), systems=systems, checks={"same": {"type": "equals"}})
    told = [finding.message for finding in project.run().summary.findings if finding.kind == "shutdown"]
    assert told == [f"openai/gpt-4o-mini {said} to be shut down on {day}. Move to another model."] * bool(said)
