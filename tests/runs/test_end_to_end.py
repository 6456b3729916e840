import duckdb
import polars as pl
import pytest

from tests.support.project import numbered_cases


@pytest.mark.parametrize("place", ["folder", "s3"])
def test_a_run_goes_from_cases_to_tables(project, endpoint, place, request):
    if place == "s3":
        project.store = request.getfixturevalue("bucket") + "/results"
    cases = numbered_cases(60, tags="plain")
    cases[0] |= {"expected": "other", "tags": "odd"}
    cases[1] |= {"input": "BAD", "expected": "BAD", "tags": "odd"}
    price = {"input": 1, "output": 10}
    project.eval(
        cases,
        repeats=3,
        systems={"a": endpoint.model(price=price), "b": endpoint.model("other", price=price)},
        checks={"same": {"type": "equals"}},
        judge=endpoint.model("judge", criteria={"fine": "Is it on topic?"}, calibration={"required": False}),
        gate={"pass_rate": {"min": 0.9, "tags": {"odd": {"min": 0.5}}}},
    )
    project.check_contract()

    run = project.cli("run", "eval.yaml", "--json", code=1)

    summary = run.json
    assert (summary["verdict"], summary["set"]["cases"], summary["uncalibrated"]) == ("fail", 60, True)
    metrics = summary["systems"]["a"]["metrics"]
    assert (metrics["pass_rate"]["value"], metrics["pass_rate"]["n"]) == (pytest.approx(58 / 60), 60)
    assert metrics["pass_rate"]["low"] < 58 / 60 < metrics["pass_rate"]["high"]
    assert metrics["cost_per_case"]["value"] == pytest.approx(0.0002)
    assert "pass_rate for odd is 0%" in run.err and "uncalibrated" in run.err
    # Each trial is a call of its own, and the answers that failed the check never reached the judge.
    assert (len(endpoint.calls), len(endpoint.judge_calls)) == (360 + 354, 354)
    assert endpoint.most_in_flight <= 16
    counted = project.cli(
        "sql", "select system, count(*) n, sum(passed::int) ok from answers group by 1 order by 1", "--json"
    )
    assert [(row["system"], row["n"], int(row["ok"])) for row in counted.json["rows"]] == [
        ("a", 180, 174),
        ("b", 180, 174),
    ]
    assert "expected other, got text 0" in project.cli("show", summary["run_id"][:6], "c0000", code=0).out
    assert [row["run_id"] for row in project.cli("runs", "--json").json["runs"]] == [summary["run_id"]]
    if place == "folder":
        assert duckdb.sql(f"select count(*) from '{project.store}/scores/**/*.parquet'").fetchall() == [(720,)]
        assert pl.read_parquet(f"{project.store}/answers").select("system", "case_id", "trial").n_unique() == 360
        assert (project.folder / ".assay/.gitignore").read_text() == "*\n"


@pytest.mark.slow
def test_advice_is_given_once_for_each_version_of_the_set(project, endpoint):
    def advice(count):
        cases = [{"question": f"text {n}", "expected": f"text {n}"} for n in range(count)]
        project.eval(cases, systems={"s": endpoint.model()}, checks={"same": {"type": "equals"}})
        project.check_contract()
        finished = project.cli("run", "eval.yaml", code=0)
        return [text in finished.out + finished.err for text in ("under 10 cases", "read as input", "harder cases")]

    assert [advice(3), advice(3), advice(4)] == [[True] * 3, [False] * 3, [True] * 3]
    assert "harder cases" in project.cli("show", "previous").out
