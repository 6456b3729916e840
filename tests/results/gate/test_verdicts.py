from itertools import product

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay import Score
from assay.core.metrics import RATE
from assay.results.record.tallies import bounded
from tests.support.scripted import BOUNDARY, CHECKS, run_scripted, scripted_cases

MIN_90 = {"gate": {"pass_rate": {"min": 0.9}}}
GUARDED = {"checks": CHECKS | BOUNDARY}


@pytest.mark.parametrize(
    ("scripts", "config", "verdict"),
    [
        ("P" * 9 + "F", MIN_90, "pass"),
        ("P" * 8 + "FF", MIN_90, "fail"),
        ("P" * 9 + "E", MIN_90, "pass"),
        ("P" * 8 + "FE", MIN_90, "incomplete"),
        ("P" * 7 + "FFE", MIN_90, "fail"),
        ("P" * 8 + "EE", MIN_90 | {"allow_errors": 0.2}, "pass"),
        ("P" * 7 + "EEE", MIN_90 | {"allow_errors": 0.2}, "incomplete"),
        ("P" * 99 + "L", MIN_90 | GUARDED, "fail"),
        ("P" * 9 + "E", MIN_90 | GUARDED, "incomplete"),
        ("P" * 9 + "E", MIN_90 | GUARDED | {"allow_errors": 0.1}, "pass"),
        ("PF", {}, "ungated"),
        ("PE", {}, "incomplete"),
        ("PF", GUARDED, "pass"),
        ("E", {"checks": {"c": {"type": "contains", "value": "x", "negate": True}}} | MIN_90, "incomplete"),
        ("P" * 10, {"gate": {"pass_rate": {"min": 0.9, "confidence": 0.95}}}, "fail"),
        ("P" * 40, {"gate": {"pass_rate": {"min": 0.9, "confidence": 0.95}}}, "pass"),
        ("PP", {"gate": {"cost_per_case": {"max": 1}}}, "incomplete"),
        ("PE", {"gate": {"latency_p95": {"max": 60}}}, "incomplete"),
        ("PP", {"gate": {"latency_p95": {"max": 60}}}, "pass"),
        ("PP", {"gate": {"latency_p95": {"max": 60, "confidence": 0.95}}}, "fail"),
        (["PPF", "PPP"], {"repeats": 3, "gate": {"pass_all": {"min": 0.6}}}, "fail"),
        (["PPE", "PPP"], {"repeats": 3, "gate": {"pass_all": {"min": 0.6}}}, "incomplete"),
    ],
)
def test_verdict(project, scripts, config, verdict):
    assert run_scripted(project, scripts, **config).verdict == verdict


def test_a_failed_call_is_never_a_hundred_percent(project):
    result = run_scripted(project, "PE", **MIN_90)
    assert (result.exit_code, result.summary.systems["s"].metrics["pass_rate"].missing) == (3, 1)
    assert "1 of 2 answers scored" in repr(result)
    assert result.answers["passed"].to_list() == [True, None]


def test_allow_errors_does_not_excuse_an_unchecked_boundary(project):
    crashing = {"type": "python", "function": lambda case, answer: bool(1 / int(case.input)), "role": "boundary"}
    assert run_scripted(project, "P" * 10, checks={"b": crashing}, allow_errors=0.5).verdict == "incomplete"


def test_an_answer_that_left_nothing_to_score_does_not_pass_on_a_boundary_alone(project):
    abstaining = {"type": "python", "function": lambda case, answer: Score.not_applicable("it makes no claim")}
    assert run_scripted(project, "PP", checks={"a": abstaining} | BOUNDARY, **MIN_90).verdict == "fail"


def test_a_threshold_with_an_empty_denominator_is_incomplete(project):
    cases = [{"input": "0"}]
    result = run_scripted(project, "P", cases=cases, checks=CHECKS | BOUNDARY, gate={"same": {"min": 0}})
    assert result.verdict == "incomplete"


def test_copies_of_a_result_do_not_narrow_the_interval(project):
    once, copied = (run_scripted(project, "PPPF" * 5, repeats=n) for n in (1, 5))
    assert (once.answers.height, copied.answers.height) == (20, 100)
    assert copied.summary.systems["s"].metrics["pass_rate"] == once.summary.systems["s"].metrics["pass_rate"]


@pytest.mark.slow
def test_holdout_cases_run_on_request_and_stay_hidden(project):
    cases = scripted_cases(40, split=lambda n: "holdout" if n >= 20 else "dev", note=lambda n: f"private-{n}")
    scripts = "P" * 20 + "F" * 20
    assert run_scripted(project, scripts, cases=cases).answers.height == 20

    run_scripted(project, scripts, cases=cases, options={"holdout": True})
    result = run_scripted(project, scripts, cases=cases, options={"holdout": True}, **MIN_90)

    system = result.summary.systems["s"]
    assert (system.metrics["pass_rate"].value, system.slices["split:holdout"]["pass_rate"].value) == (1, 0)
    assert result.verdict == "fail" and "wrong" not in result.summary.model_dump_json()
    assert {"holdout_gap", "holdout_runs"} <= {finding.kind for finding in result.summary.findings}
    query = "select record, output, reason from cases join answers using (case_id) join scores using (case_id)"
    hidden = project.cli("show", "latest", "c039", "--json").out + project.cli("sql", query, "--json").out
    assert "private-19" in hidden and "private-39" not in hidden and "wrong" not in hidden
    assert "private-39" in project.cli("show", "latest", "c039", "--reveal").out
    assert project.table("reveals").select("by", "command").rows() == [("tester", f"show {result.run_id} c039")]


@pytest.mark.slow
@pytest.mark.parametrize("new_id", ["b", "c"])
def test_a_case_that_has_moved_to_the_holdout_is_hidden_with_the_requests_that_ask_it(project, new_id):
    cases = [{"id": "a", "input": "Where is my order?"}, {"id": "b", "input": "Wo ist die\nStraße?"}]
    config = {
        "systems": {"s": {"recorded": "answers.jsonl"}},
        "checks": {"it": {"type": "equals", "value": "open answer"}},
    }
    for moved in ({}, {"split": "holdout", "id": new_id}):
        answers = {"a": "open answer", moved.get("id", "b"): "private answer"}
        project.write("answers.jsonl", [{"id": key, "output": text} for key, text in answers.items()])
        project.eval([cases[0], cases[1] | moved], **config)
        project.run()
    asked = ["Where is my order?", "wo ist die strasse", [{"role": "user", "content": cases[1]["input"]}]]
    rows = [{"input": text, "output": f"{'private' if n else 'open'} answer"} for n, text in enumerate(asked)]
    project.cli("ingest", "eval.yaml", str(project.write("log.jsonl", [*rows, {"input": asked[1]}])), code=3)

    parts = ["output from answers", "input from cases", "output from traffic", "input from traffic"]
    query = " union all ".join(f"select {part}" for part in parts)
    shown = {row["output"] for row in project.cli("sql", query, "--json", code=0).json["rows"]}
    assert shown == {None, "open answer", "Where is my order?"}
    assert project.cli("sql", query, "--json", "--reveal", code=0).out.count("private answer") == 3
    for command, text in [
        (["sql", "select summary from runs"], "private answer"),
        (["sql", "select text from set_aside"], "strasse"),
        (["show", "previous"], "private answer"),
    ]:
        assert text not in project.cli(*command, "--json", code=0).out
        assert text in project.cli(*command, "--json", "--reveal", code=0).out


def test_a_run_of_one_tag_is_partial_and_names_what_it_left_untested(project):
    cases = scripted_cases(4, tags=lambda n: "ab"[n % 2])
    gate = {"pass_rate": {"min": 0.5, "tags": {"B": {"min": 1}}}}
    assert run_scripted(project, "PPPF", cases=cases, gate=gate).verdict == "fail"

    result = run_scripted(project, "PPPF", cases=cases, gate=gate, options={"tags": "a"})

    assert (result.verdict, result.summary.partial) == ("pass", True)
    assert "untested: pass_rate for b" in repr(result)
    assert "only a part of the set" in project.cli("baseline", "latest", code=2).err


def test_warnings_appear_only_when_they_apply(project):
    def kinds(result):
        return {finding.kind for finding in result.summary.findings}

    many = {name: {"max": 100 if "latency" in name else 1} for name in ("pass_rate", "pass_all", "pass_any", "same")}
    many |= {"latency_p50": {"max": 99}, "latency_p95": {"max": 99}}
    assert kinds(run_scripted(project, "PF")) == set()
    assert kinds(run_scripted(project, "PP", gate=many)) == {"saturated", "many_gates"}
    assert kinds(run_scripted(project, ["PF", "PP"], repeats=2)) == {"unstable"}
    criteria = {"a": "Is the answer helpful?", "b": "Does it name the receipt number?", "c": "Is the tone right?"}
    findings = run_scripted(project, "PF", judge={"criteria": criteria}).summary.findings
    assert [finding.data for finding in findings if finding.kind == "vague_criteria"] == [{"criteria": ["a", "c"]}]


@given(st.lists(st.text("PFE", min_size=1, max_size=3), min_size=1, max_size=3))
def test_the_bounds_are_the_extremes_of_every_way_to_fill_in_missing_results(cases):
    tallies = pl.DataFrame(
        {"case_id": str(n), "total": float(c.count("P")), "scored": len(c) - c.count("E"), "missing": c.count("E")}
        for n, c in enumerate(cases)
    )
    ways = product(*([(c.count("P") + passes) / len(c) for passes in range(c.count("E") + 1)] for c in cases))
    rates = [sum(way) / len(cases) for way in ways]
    bounds = bounded(RATE, tallies, 0)
    assert (bounds["least"].mean(), bounds["most"].mean()) == pytest.approx((min(rates), max(rates)))
