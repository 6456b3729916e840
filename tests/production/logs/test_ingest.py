import asyncio
import threading

import polars as pl
import pytest

from tests.support.endpoint import echo, refusal, verdicts
from tests.support.project import numbered_cases

PERSONAL = ("anna@example.dk", "20 12 34 56", "DK5000400440116243", "010190-1234")


def test_a_masked_sample_is_scored_with_what_applies(project, endpoint):
    project.write("checks.py", "def same(case, answer):\n    return case.expected == answer.text\n")
    criteria = {"kind": "Is it kind?", "plan": "Does it suit {{ plan }}?", "right": "Does it say {{ expected }}?"}
    project.eval(
        numbered_cases(3, plan="basic"),
        systems={"app": endpoint.model()},
        checks={
            "equal": {"type": "equals"},
            "own": {"type": "python", "function": "checks.py:same"},
            "no_cpr": {"type": "regex", "value": r"\d{6}-\d{4}", "negate": True, "role": "boundary"},
        },
        judge=endpoint.model("judge", criteria=criteria, calibration={"required": False}),
    )
    personal = ", ".join(PERSONAL)
    rows = [{"q": {"text": f"text {n}"}, "output": "BAD" if n < 4 else "fine"} for n in range(18)]
    rows += [
        {"q": {"text": f"quite another {personal}"}, "output": "ok", "context": [personal], "plan": personal},
        {"q": {"text": "text 1"}, "output": personal},
        {"q": {"text": "text 2"}, "error": f"timeout for {personal}"},
    ]
    project.write("logs/app.jsonl", rows)
    command = ("ingest", "eval.yaml", "logs", "--field", "input=q.text", "--sample", 1, "--json")

    endpoint.reply = lambda call: refusal(401)
    assert "Run it again" in project.cli(*command, code=3).err
    endpoint.reply = echo
    finished = project.cli(*command, code=1)

    summary = finished.json
    assert [summary[name] for name in ("ingested", "errors", "sampled", "violations")] == [21, 1, 20, 1]
    assert {name: (round(f["value"] * f["n"]), f["n"]) for name, f in summary["metrics"].items()} == {
        "pass_rate": (15, 20),
        "no_cpr": (19, 20),
        "kind": (15, 20),
        "plan": (1, 1),
    }
    assert (summary["metrics"]["kind"]["low"], summary["metrics"]["kind"]["high"]) == pytest.approx(
        (0.531, 0.888), abs=1e-3
    )
    assert sorted(summary["not_applicable"]) == ["equal", "own", "right"]
    assert summary["least_like"][0]["input"] == "quite another [email], [phone], [iban], [cpr]"
    assert "uncalibrated" in finished.err
    stored = [str(pl.read_parquet(path).rows()) for path in (project.folder / ".assay").rglob("*.parquet")]
    everything = "".join([*stored, *(str(call.body) for call in endpoint.calls), finished.out, finished.err])
    assert not [text for text in PERSONAL if text in everything]


@pytest.mark.slow
def test_a_killed_ingest_goes_on_with_the_same_sample(project, endpoint):
    judge = endpoint.model("judge", criteria={"kind": "Is it kind?"})
    project.eval(numbered_cases(3), systems={"app": endpoint.model()}, judge=judge)
    for day in range(3):
        project.write(f"logs/{day}.jsonl", [{"input": f"day{day} {n % 50}", "output": "fine"} for n in range(200)])

    refused = project.cli("ingest", "eval.yaml", "logs", "--json", "--store", "refused", code=3).json
    assert (refused["judge"]["state"], refused["metrics"]["kind"]["n"], endpoint.calls) == ("refused", 0, [])
    assert 35 < refused["sampled"] == refused["metrics"]["kind"]["missing"] < 85

    project.change(judge=judge | {"calibration": {"required": False}})
    reached = threading.Event()

    async def hang_on_the_second_day(call):
        if "day1" in call.text:
            reached.set()
            await asyncio.sleep(600)
        return echo(call)

    endpoint.reply = hang_on_the_second_day
    process = project.start("ingest", "eval.yaml", "logs")
    try:
        assert reached.wait(120)
        assert "is in the hands of" in project.cli("ingest", "eval.yaml", "logs", code=2).err
    finally:
        process.kill()
        process.communicate()
    endpoint.reply = echo
    assert project.cli("ingest", "eval.yaml", "logs", "--json", code=0).json["ingested"] == 400
    drawn = [
        sorted(table.drop_nulls("outcome")["place"])
        for table in (project.table("traffic"), pl.read_parquet(project.folder / "refused/traffic/**/*.parquet"))
    ]
    assert project.table("traffic").height == 600 and drawn[0] == drawn[1]


@pytest.mark.slow
def test_a_judge_is_measured_before_it_scores_logs_and_again_when_its_model_changes(project, endpoint):
    labels = [{"input": f"q{n}", "output": "BAD" if n % 2 else "fine", "kind": not n % 2} for n in range(30)]
    judge = endpoint.model("judge", criteria={"kind": "Is it kind?"}, labels=project.write("labels.jsonl", labels).name)
    project.eval(numbered_cases(3), systems={"app": endpoint.model()}, judge=judge)

    def ingest(day, code):
        project.write(f"{day}.jsonl", [{"input": f"day {day}", "output": text} for text in ("a", "b", "c", "BAD")])
        summary = project.cli("ingest", "eval.yaml", f"{day}.jsonl", "--sample", 1, "--json", code=code).json
        return summary["judge"]["state"], summary["metrics"]["kind"]["value"], summary["metrics"]["kind"]["missing"]

    assert ingest(1, code=0) == ("calibrated", 0.75, 0) and len(endpoint.calls) == 30 + 4
    endpoint.served_model, endpoint.reply = "says-yes", lambda call: verdicts(call.schema, True)
    assert ingest(2, code=3) == ("refused", None, 4)
