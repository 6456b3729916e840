"""Alerts from logs, through whole monitor passes."""

import json
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from tests.support.endpoint import echo
from tests.support.judging import QUESTION

CHECKS = {
    "same": {"type": "equals"},
    "plain": {"type": "contains", "value": "wrong", "negate": True},
    "leak": {"type": "contains", "value": "INTERNAL", "negate": True, "role": "boundary"},
}


@pytest.fixture
def log(watched):
    """Adds 100 requests, of which the first `bad` have these values."""
    watched.project.change(checks=CHECKS, repeats=1)
    watched.configure(logs=["logs"], max_latency_ratio=1000)
    numbers, path = count(), watched.project.write("logs/app.jsonl", "")

    def add(bad=0, days_ago=0, **values):
        at = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat()
        rows = [{"id": f"r{next(numbers)}", "at": at, "input": "Hello?", "output": "fine"} for _ in range(100)]
        with open(path, "a") as file:
            file.writelines(json.dumps(row | (values if n < bad else {})) + "\n" for n, row in enumerate(rows))

    return add


@pytest.mark.slow
def test_each_kind_alerts_once_and_recovers_once(watched, log):
    log(5, output="wrong")
    assert watched.one_pass() == {}
    log(60, output="wrong")
    log(60, error="timeout")
    log(60, escalated=True)
    log(3, output="INTERNAL")
    # Whoever reads the rows, the monitor counts them.
    watched.project.cli("ingest", "eval.yaml", code=1)
    log(100, output="wrong")
    log(100, error="timeout", escalated=True)
    alerts = watched.one_pass()
    assert sorted(alerts) == ["feedback", "traffic_boundary", "traffic_errors", "traffic_quality"]
    assert "plain fell from 95% to 63.6% in 440 requests" in alerts["traffic_quality"]
    assert alerts["traffic_boundary"] == "3 of 440 logged answers crossed the boundary leak, as in r400, r401, r402."
    assert alerts["feedback"].startswith("escalations rose from 0% to 26.7%")
    assert watched.one_pass() == alerts, "no new rows are no recovery"
    for _ in range(3):
        log(5, output="wrong")
    assert watched.one_pass() == {}
    assert sorted(watched.webhook.titles) == [
        f"{kind} {what}" for kind in sorted(alerts) for what in ("alert", "recovered")
    ]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ({"output": "wrong"}, "traffic_quality"),
        ({"output": ""}, "traffic_quality"),
        ({"error": "timeout"}, "traffic_errors"),
        ({"output": None}, "traffic_errors"),
    ],
)
@pytest.mark.slow
def test_a_first_day_that_is_all_bad_needs_no_history(watched, log, values, kind):
    log(100, **values)
    assert list(watched.one_pass()) == [kind]


@pytest.mark.slow
def test_logs_that_stop_or_vanish_are_reported(watched, log):
    log(days_ago=3)
    assert watched.one_pass() == {}
    assert "no request for 3 days" in watched.one_pass()["traffic_errors"]
    log()
    watched.configure(logs=["logs", "gone"])
    assert "traffic_errors" in watched.one_pass() and watched.project.table("traffic").height == 200
    watched.configure(logs=["logs"])
    assert watched.one_pass() == {}


@pytest.mark.slow
def test_the_judge_gets_only_so_many_and_a_drop_that_is_over_is_told(watched, log):
    judge = watched.endpoint.model("j", criteria={"polite": QUESTION}, calibration={"required": False})
    watched.project.change(judge=judge)
    watched.configure(max_judged=240)
    watched.endpoint.reply = echo
    for days_ago, bad in ((2, 0), (1, 90), (0, 0)):
        log(bad, days_ago, output="BAD")
    assert "polite fell from 100%" in watched.one_pass()["traffic_quality"]
    assert sum("Hello?" in call.text for call in watched.endpoint.judge_calls) == 240
    assert watched.one_pass() == {} and watched.webhook.titles == ["traffic_quality alert"]
    assert sum("Hello?" in call.text for call in watched.endpoint.judge_calls) == 240


@pytest.mark.slow
def test_an_old_log_is_no_recovery_and_slow_answers_alert(watched, log):
    watched.project.change(gate={"latency_p95": {"max": 20}})
    log(50, output="INTERNAL", latency=60)
    alerts = watched.one_pass()
    assert "within 20 s (latency_p95) is 0%, needs 95%" in alerts["traffic_quality"] and "traffic_boundary" in alerts
    log(100, days_ago=20, latency=1)
    assert watched.one_pass() == alerts
