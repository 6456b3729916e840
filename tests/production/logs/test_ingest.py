import asyncio
import re
import threading

import polars as pl
import pytest

from assay.production.evidence.verification import verify_store
from assay.store.store import Store
from tests.support.endpoint import echo, refusal, verdicts
from tests.support.judging import change_judge, judged_eval
from tests.support.project import numbered_cases

PERSONAL = ("anna@example.dk", "20 12 34 56", "DK5000400440116243", "010190-1234")


@pytest.mark.slow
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
    first = project.cli(*command, code=1)
    assert [first.json[name] for name in ("ingested", "errors", "checked", "violations")] == [21, 1, 20, 1]
    assert "Run it again" in first.err and "NOT masked" in first.err
    assert first.json["least_like"][0]["input"] == "quite another [email], [phone], [iban], [cpr]"
    endpoint.reply = echo
    finished = project.cli(*command, code=1)

    summary = finished.json
    assert [summary[name] for name in ("ingested", "judged_later", "sampled")] == [0, 19, 20]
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
    assert "uncalibrated" in finished.err
    stored = [str(pl.read_parquet(path).rows()) for path in (project.folder / ".assay").rglob("*.parquet")]
    everything = "".join([*stored, *(str(call.body) for call in endpoint.calls), first.out, first.err])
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


LEAK = {"type": "contains", "value": "INTERNAL", "negate": True, "role": "boundary"}


@pytest.mark.slow
def test_checks_see_every_row_and_stored_rows_are_judged_later(project, endpoint):
    judged_eval(project, endpoint)
    project.change(checks={"leak": LEAK})
    said = ["INTERNAL" if n % 70 == 5 else "BAD" if n % 5 == 1 else "fine" for n in range(200)]
    # A session's id, which many requests share.
    project.write("log.jsonl", [{"id": n // 4, "input": f"q{n}", "output": text} for n, text in enumerate(said)])
    ingest = ("ingest", "eval.yaml", "log.jsonl", "--json")
    first = project.cli(*ingest, code=1).json
    assert (first["violations"], first["metrics"]["leak"]["n"], endpoint.calls) == (3, 200, [])
    waiting = first["metrics"]["polite"]["missing"]

    change_judge(project, calibration={"required": False})
    assert project.cli(*ingest, code=1).json["judged_later"] == waiting == len(endpoint.calls) > 5
    whole = project.cli(*ingest, "--sample", 1, code=1).json
    assert (whole["metrics"]["pass_rate"]["value"], whole["sampled"], len(endpoint.calls)) == (157 / 200, 200, 197)
    assert project.cli(*ingest, "--sample", 1, code=0).json["judged_later"] == 0
    assert not verify_store(Store(project.store)).problems
    project.cli("purge", first["batches"][0], "--yes", code=0)
    assert not list((project.folder / ".assay").glob("traffic*/*/*.parquet"))


@pytest.mark.slow
def test_logs_are_held_to_the_thresholds_that_apply(project, endpoint):
    checks = {"signed": {"type": "contains", "value": "Regards"}, "same": {"type": "equals"}}
    gate = {"pass_rate": {"min": 0.9}, "same": {"min": 1}, "latency_p95": {"max": 2}}
    project.eval(numbered_cases(3), systems={"app": endpoint.model()}, checks=checks, gate=gate)

    def verdicts_on(day, code, **row):
        project.write(f"{day}.jsonl", [{"input": f"{day} {n}", "latency": 1} | row for n in range(20)])
        rulings = project.cli("ingest", "eval.yaml", f"{day}.jsonl", "--json", code=code).json["rulings"]
        return [ruling["verdict"] for ruling in rulings]

    assert verdicts_on(1, 0, output="Regards") == ["untested", "untested", "pass"]
    assert verdicts_on(2, 1, output="Bye", latency=3) == ["fail", "untested", "fail"]
    assert verdicts_on(3, 3, error="timeout") == []


def test_a_user_s_own_step_masks_every_text_or_nothing_is_stored(shop):
    shop.write(
        "names.py", "def mask(text):\n    assert 'Ola' not in text, text\n    return text.replace('Anna', '[name]')"
    )
    shop.change(mask="names.py:mask")
    chat = [{"role": "user", "content": "I am Anna"}, {"role": "assistant", "content": "Hi Anna"}]
    rows = [
        {"messages": chat, "who": {"name": "Anna"}, "correction": "Dear Anna", "context": ["Anna"]},
        {"input": "Anna"},
    ]
    shop.write("logs/a.jsonl", rows)
    shop.write("logs/b.jsonl", [{"input": "I am Ola", "output": "Hi"}])
    summary = shop.read("logs")
    assert (summary.ingested, summary.set_aside, summary.exit_code) == (1, 1, 3)
    assert "raised AssertionError at names.py" in summary.unread[0]
    stored = str([pl.read_parquet(path).rows() for path in (shop.folder / ".assay").rglob("*.parquet")])
    assert "Hi [name]" in stored and not re.search("Anna|Ola", stored + summary.unread[0])


@pytest.mark.slow
def test_logs_are_read_as_apps_write_them(project, endpoint):
    project.eval(numbered_cases(3), systems={"app": endpoint.model()}, checks={"leak": LEAK})
    chat = [
        {"role": role, "content": text}
        for role, text in zip(["user", "assistant"] * 2, ["a", "INTERNAL", "b", "ok"], strict=True)
    ]
    cut = {"choices": [{"message": {"role": "assistant", "content": "It is"}, "finish_reason": "length"}]}
    rows = [
        {"id": "x", "input": "c", "output": "ok", "latency": "120ms", "time": "05/Jan/2026:10:00:00 +0100"},
        {"id": "x", "messages": chat},
        {"messages": chat[:1], "response": cut},
        {"input": "d", "response": {"error": {"message": "rate limit"}}},
    ]
    project.write("log.jsonl", rows)
    summary = project.cli("ingest", "eval.yaml", "log.jsonl", "--json", code=1).json
    assert (summary["violations"], {row["input"] for row in summary["least_like"]}) == (1, set("abcd"))
    assert project.table("traffic").select("status", "output", "latency").rows() == [
        ("ok", "ok", 0.12),
        ("ok", "ok", None),
        ("truncated", "It is", None),
        ("error", None, None),
    ]
    assert project.cli("show", "eval.yaml", "x", "--json", code=0).json["outcome"] == "fail"
