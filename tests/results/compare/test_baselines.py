import json
import shutil

import pytest

from assay.core.errors import InputError
from assay.results.compare.pinning import pin_baseline
from tests.support.project import numbered_cases
from tests.support.scripted import CHECKS, run_scripted, scripted_cases, scripted_system


@pytest.fixture
def pin(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return lambda result: pin_baseline(result.stored, project.folder / "eval.baseline.json")


@pytest.mark.slow
def test_the_daily_loop(project, endpoint):
    cases = numbered_cases(30, tags="other")
    for case in cases[:8]:
        case["tags"] = "refunds"
    project.write("ask.j2", "{{ input }}")
    system = endpoint.model(prompt="ask.j2", price={"input": 1, "output": 1})
    project.eval(cases, systems={"s": system}, checks=CHECKS)
    first = project.run()
    project.cli("baseline", first.run_id[:6], code=0)
    assert "text 1" not in (project.folder / "eval.baseline.json").read_text()

    project.write("ask.j2", "{{ input }}{% if input[5:] | int < 8 %}!{% endif %}")
    project.change(systems={"s": system | {"price": {"input": 3, "output": 3}, "params": {"temperature": 0.5}}})
    run = project.cli("run", "eval.yaml", code=1)
    assert "pass_rate fell from 100% to 73.3% against the baseline (p = 0.0078)" in run.out
    assert "8 broke, 0 fixed (p = 0.0078); 8 of the 8 are tagged refunds" in run.out

    compared = project.cli("compare", first.run_id, "latest", "--json", code=1)
    assert (compared.json["verdict"], compared.json["slices"]["refunds"]["delta"]) == ("worse", -1)
    assert compared.json["low"] < compared.json["delta"] == pytest.approx(-8 / 30)
    assert all(text in compared.err for text in ("at 3× the cost", "params.temperature changed", "-{{ input }}"))

    # The pin is all that a CI without a lasting store has.
    shutil.rmtree(project.store)
    assert project.run().verdict == "fail"


@pytest.mark.slow
def test_a_baseline_freezes_its_cases_but_lets_the_set_grow(project, pin):
    pin(run_scripted(project, "P" * 10))
    grown = run_scripted(project, "P" * 10 + "F" * 10)
    comparison = grown.summary.systems["s"].comparison
    assert (grown.verdict, comparison.n, comparison.left_out) == ("pass", 10, 10)

    for edit in ({"expected": "wrong"}, {"split": "holdout"}, {"id": "renamed"}):
        cases = scripted_cases(10)
        cases[3] |= edit
        with pytest.raises(InputError, match=r"c003 .*--amend"):
            run_scripted(project, "P" * 10, cases=cases)

    assert run_scripted(project, "P" * 10, cases=cases, options={"amend": "clearer name"}).verdict == "pass"
    last = run_scripted(project, "P" * 10, cases=cases)
    assert json.loads((project.folder / "eval.baseline.json").read_text())["amendments"][0]["reason"] == "clearer name"
    assert project.table("amendments").select("reason", "case_ids").rows() == [("clearer name", ["c003"])]
    assert "--shared" in project.cli("compare", grown.run_id, last.run_id, code=2).err
    assert "9 unchanged cases" in project.cli("compare", grown.run_id, last.run_id, "--shared", code=0).out


def test_a_pin_that_no_longer_fits_is_refused_and_rescoring_mends_it(project, pin):
    first = run_scripted(project, "PPF")
    pin(first)
    with pytest.raises(InputError, match="has the system s"):
        run_scripted(project, "PPF", systems={"renamed": scripted_system("PPF")})
    looser = {"same": {"type": "regex", "value": "r"}}
    with pytest.raises(InputError, match=f"--rescore {first.run_id}"):
        run_scripted(project, "PPF", checks=looser)

    rescored = run_scripted(project, "EEE", checks=looser, options={"rescore": first.run_id})

    assert rescored.answers.select("passed", "reused_from").unique().rows() == [(True, first.run_id)]
    assert "scored differently" in project.cli("compare", first.run_id, rescored.run_id, code=2).err
    cases = scripted_cases(3)
    cases[1]["input"] = "2"
    with pytest.raises(InputError, match="present input of c001"):
        run_scripted(project, "PPF", cases=cases, options={"rescore": first.run_id, "amend": "x"})


@pytest.mark.parametrize(
    ("now", "config", "verdict"),
    [
        ("P" * 19 + "F", {}, "pass"),
        ("P" * 18 + "FF", {}, "incomplete"),
        ("P" * 17 + "FFF", {}, "fail"),
        (["FP"] * 3 + ["P"] * 17, {}, "pass"),
        (["FE"] * 3 + ["P"] * 17, {}, "incomplete"),
        ("P" * 14 + "F" * 6, {}, "fail"),
        ("P" * 14 + "FEEEEE", {}, "incomplete"),
        ("P" * 18 + "FF", {"gate": {"pass_rate": {"max_drop": 0.1}}}, "pass"),
        ("P" * 17 + "FFF", {"gate": {"pass_rate": {"max_drop": 0.1}}}, "fail"),
        ("P" * 18 + "FE", {"gate": {"pass_rate": {"max_drop": 0.05}}}, "incomplete"),
        ("P" * 20, {"cost": 0.015, "gate": {"cost_per_case": {"max_ratio": 1.5}}}, "pass"),
        ("P" * 20, {"cost": 0.016, "gate": {"cost_per_case": {"max_ratio": 1.5}}}, "fail"),
    ],
)
@pytest.mark.slow
def test_regression_rules(project, pin, now, config, verdict):
    pin(run_scripted(project, "P" * 20, cost=0.01))
    assert run_scripted(project, now, **config).verdict == verdict


@pytest.mark.parametrize(
    ("script", "verdict"), [("PFFF", "fail"), ("FFFFFFFP", "fail"), ("FFFFFFP", "pass"), ("FFFFFFE", "incomplete")]
)
def test_an_old_fault_must_fail_five_more_trials(project, pin, script, verdict):
    cases = scripted_cases(10, kind=lambda n: "regression" if n < 2 else "typical")
    pin(run_scripted(project, "P" * 10, cases=cases, repeats=3))

    result = run_scripted(project, [script, *"P" * 9], cases=cases, repeats=3)

    assert (result.verdict, result.answers.height) == (verdict, 30)
    assert project.table("confirmation_answers").select("case_id", "trial").rows() == [("c000", n) for n in range(3, 8)]


@pytest.mark.slow
def test_a_fan_out_is_ranked_with_ties_and_a_frontier(project):
    passes = {"best": (38, 0.05), "close": (37, 0.01), "dear": (20, 0.04), "cheap": (19, 0.001)}
    systems = {name: scripted_system("P" * good + "F" * (40 - good), cost) for name, (good, cost) in passes.items()}

    result = run_scripted(project, "P" * 40, systems=systems)

    ranking = next(finding.data for finding in result.summary.findings if finding.kind == "ranking")
    assert ranking == {"places": {"best": 1, "close": 1, "dear": 3, "cheap": 3}, "frontier": ["cheap", "close", "best"]}
    compared = project.cli("compare", "latest:dear", "latest:close", "--json", code=0).json
    assert (compared["verdict"], len(compared["fixed"])) == ("better", 17)
