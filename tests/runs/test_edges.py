"""Combinations and slips that could end in a wrong pass, a misreading or an internal fault."""

from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import orjson
import pytest

from assay import InputError
from assay.cli import main
from assay.core import masking
from assay.evals.cases.sets import read_set
from assay.evals.loading import load_eval
from assay.results.compare.pinning import pin_baseline
from assay.runs.preparation import prepare
from assay.runs.request import checked_request
from assay.store.journal import encode_entry
from assay.store.sql import query
from assay.store.store import Store
from tests.support.project import Project, numbered_cases

APP = """
import os

def answer(input, variables):
    mode = os.environ.get("ON_HOLDOUT") if input.startswith("held") else None
    if mode == "raise":
        raise ValueError("out of order")
    return mode or input
"""
HELD = [
    {"id": f"h{n}", "input": f"held {n}", "expected": f"held {n}", "split": "holdout", "tags": "h"} for n in range(8)
]


def set_up(project, role="hard", **config):
    project.write("app.py", APP)
    systems, checks = {"app": {"python": "app.py:answer"}}, {"same": {"type": "equals", "role": role}}
    project.eval(numbered_cases(4) + HELD, systems=systems, checks=checks, **config)


def pin(project, **options):
    pin_baseline(project.run(no_baseline=True, **options).stored, project.folder / "eval.baseline.json")


def on_holdout(result):
    return {r.rule: r.verdict for r in result.summary.systems["app"].rulings if r.slice == "split:holdout"}


@pytest.mark.slow
def test_the_holdout_is_held_to_a_baseline_that_ran_it(project, monkeypatch):
    set_up(project, gate={"pass_rate": {"max_drop": 0.05}})
    pin(project, holdout=True)
    assert on_holdout(project.run(holdout=True, tags="h")) == {"max_drop": "pass", "regression": "pass"}
    monkeypatch.setenv("ON_HOLDOUT", "wrong")
    result = project.run(holdout=True)
    assert (result.verdict, on_holdout(result)) == ("fail", {"max_drop": "fail", "regression": "fail"})
    assert "every case passes" not in repr(result)


def test_a_holdout_without_answers_is_no_pass_and_a_rescore_keeps_the_cause(project, monkeypatch):
    set_up(project, gate={"pass_rate": {"max_drop": 0.05}})
    pin(project)
    monkeypatch.setenv("ON_HOLDOUT", "raise")
    result = project.run(holdout=True)
    assert (result.verdict, on_holdout(result)) == ("incomplete", {"max_drop": "untested"})
    errors = project.run(rescore=result.run_id).answers["error"].drop_nulls()
    assert [error.partition(" (")[0] for error in errors] == [
        f"in run {result.run_id}: ValueError: out of order"
    ] * len(HELD)


def test_an_eval_that_only_measures_stays_ungated_once_pinned(project):
    set_up(project, role="measure")
    pin(project)
    assert project.run().verdict == "ungated"


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"gate": {"unstable": {"max": 0}}}, "needs more repeats"),
        ({"gate": {"pass_rate": {"tags": {"h": {"min": 1}}}}}, "only holdout cases are tagged"),
        ({"gate": {"violations": {"max": 0}}}, "no check or criterion is a boundary"),
        ({"gate": {"pass_rate": {"max_ratio": 0.9}}}, "Use max_drop"),
        ({"systems": {"m": {"model": "m", "endpoint": "http://127.0.0.1:9", "prompt": "{{ expected }}"}}}, "never"),
        ({"gate": {"pass_rate": 0.9}}, "as in {min: 0.9}"),
        ({"gate": {"pass_rate": {"min": None, "max_drop": 0.1}}}, "min: it is empty"),
        ({"checks": {"leak": {"type": "contains", "negate": True, "value": None}}}, "value: it is empty"),
        ({"checks": {"leak": {"type": "contains", "negate": True, "value": "${WORD:-x}"}}}, "takes no default"),
        ({"name": "${NOT_SET_ANYWHERE}"}, "NOT_SET_ANYWHERE is not set"),
        ({"cases": ["a question"]}, "a list of mappings"),
    ],
)
def test_slips_in_the_eval_file_are_refused(tmp_path, config, message):
    set_up(project := Project(tmp_path))
    project.change(**config)
    with pytest.raises(InputError) as refusal:
        prepare(checked_request(eval=str(project.path), store=project.store), dry=True)
    assert message in str(refusal.value)


@pytest.mark.parametrize("option", ["baseline", "rescore", "resume"])
def test_a_run_named_by_an_empty_shell_variable_is_refused(option):
    with pytest.raises(InputError, match=f"--{option} is empty"):
        checked_request(eval="eval.yaml", **{option: ""})


def test_a_store_that_is_no_folder_is_refused(tmp_path):
    for uri in (__file__, f"{tmp_path}/a::b"):
        with pytest.raises(InputError, match="Give --store"):
            Store(uri)


def test_cases_made_in_python_may_hold_its_usual_types():
    cells = {"input": "when?", "expected": date(2026, 1, 2), "sum": Decimal("1.5"), "ids": np.arange(2), "no": np.nan}
    (case,) = read_set([cells], {}).cases
    assert (case.expected, case.variables) == ("2026-01-02", {"sum": 1.5, "ids": [0, 1]})
    config = {"cases": Path("a.csv"), "systems": {"a": {"recorded": "b.csv"}}, "checks": {"c": {"type": "equals"}}}
    assert load_eval(config).eval.cases == "a.csv"


def test_sql_gives_intervals_and_repeated_names(tmp_path):
    store = Store(tmp_path)
    rows = query(store, 'select interval 90 second as "it\'s took", 1 as a, 2 as a').to_dicts()
    assert rows == [{"it's took": "00:01:30", "a": 1, "a_1": 2}]
    assert "run_id_1" in query(store, "select * from runs join metrics on true").columns


def test_sql_gives_a_sum_as_a_number(tmp_path):
    assert Project(tmp_path).cli("sql", "select sum(2) as n", "--json", code=0).json["rows"] == [{"n": 2}]


def test_a_panic_is_not_read_as_a_failed_gate(monkeypatch):
    def panic(*_):
        raise BaseException("panicked")

    monkeypatch.setattr(main.assay, "make_context", panic)
    monkeypatch.setattr(main, "_complain", lambda message, error, code: code)
    assert main._exit_code() == 3


def test_a_report_never_overwrites_the_eval(tmp_path):
    set_up(project := Project(tmp_path))
    project.cli("run", "eval.yaml", "--junit", "eval.yaml", code=2)
    assert "systems" in project.path.read_text()


def test_a_secret_with_a_quote_is_masked_in_json_too(monkeypatch):
    monkeypatch.setattr(masking, "_marks", {})
    masking.register("DB_PASSWORD", secret := 'open"sesame\\now')
    line = encode_entry({"output": secret}).decode()
    assert "sesame" not in line
    assert orjson.loads(masking.unmask(line)) == {"output": secret}


def test_json_goes_to_a_file_while_stderr_is_a_pipe(project):
    with (project.folder / "out.json").open("w") as file:
        process = project.start("runs", "--json", stdout=file)
        _, err = process.communicate()
    assert process.returncode == 0, err
    assert orjson.loads((project.folder / "out.json").read_text())["runs"] == []
