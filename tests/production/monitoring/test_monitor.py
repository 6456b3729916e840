import json
from datetime import UTC, datetime, timedelta

import httpx
import polars as pl
import pytest
from prefect import flow, get_client
from prefect.flow_engine import run_flow_async
from prefect.states import Pending

from assay.api import execute
from assay.evals.config import MonitorConfig
from assay.flows.monitor import monitor
from assay.production.monitoring import alerting as notices
from assay.production.monitoring import observation, watch
from assay.production.monitoring import watch as watchdog
from assay.production.monitoring.alerting import Alerts, pass_turn
from assay.runs.request import RunRequest
from assay.runs.run import LiveRun
from assay.server.connection import connect
from assay.server.deployments import Scheduled
from assay.store.store import Store
from tests.support.endpoint import completion, refusal, verdicts
from tests.support.project import Project, numbered_cases


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(notices, "PAUSES_BETWEEN_TRIES", (0,))


def moved_clock(monkeypatch, module, **by):
    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + timedelta(**by)

    monkeypatch.setattr(module, "datetime", Later)


@pytest.mark.slow
def test_an_incident_from_the_first_notice_to_recovery(watched, webhook, prefect_server):
    project = watched.project
    watched.configure(max_latency_ratio=1000)
    assert watched.one_pass() == {}
    watched.worsen()
    watched.cases += numbered_cases(140)[40:]
    project.write("cases.jsonl", watched.cases)
    project.change(systems={"bot": watched.endpoint.model(params={"temperature": 1})})
    webhook.is_down = True

    message = watched.one_pass()["quality"]

    assert "fell from 100% to 60% on 40 cases" in message and "refunds 100% → 20%" in message
    assert "c0000" in message and "params.temperature changed" in message
    webhook.is_down = False
    again = project.cli("monitor", "eval.yaml", "--json", code=1)
    [alert] = again.json["alerts"]
    assert (alert["kind"], alert["unsent"], webhook.titles) == ("quality", 0, ["quality alert (bot)"])
    project.cli("alerts", "--ack", alert["incident"][:6], "--note", "asked the provider", code=0)
    assert list(watched.one_pass()) == ["quality"]
    watched.wrong = set()
    assert watched.one_pass() == {}
    assert webhook.titles == ["quality alert (bot)", "quality recovered (bot)"]
    events = project.table("alerts").sort("at")["event"].to_list()
    assert events == ["opened", "send_failed", "sent", "acknowledged", "recovered", "sent"]
    assert "acknowledged by tester: asked the provider" in project.cli("alerts", "eval.yaml", code=0).out
    stored = [pl.read_parquet(path).write_json() for path in project.folder.glob(".assay/**/*.parquet")]
    logs = httpx.post(f"{prefect_server.url}/logs/filter", auth=tuple(prefect_server.password.split(":"))).text
    assert "s3cr3t" not in "".join([*stored, logs, again.out, again.err])


@pytest.mark.slow
def test_each_cause_has_its_own_kind(watched, webhook):
    endpoint, project = watched.endpoint, watched.project
    checks = project.config["checks"] | {"safe": {"type": "contains", "value": "wrong", "negate": True}}
    checks["safe"]["role"] = "boundary"
    system = endpoint.model(price={"input": 1, "output": 1}, concurrency=64)
    project.change(repeats=1, checks=checks, gate={"pass_rate": {"min": 0.99}}, systems={"bot": system})
    watched.configure(max_latency_ratio=1000)
    assert watched.one_pass() == {}

    endpoint.served_model = "m-2"
    assert watched.one_pass() == {"model_changed": "The served model changed: m → m-2."}
    watched.worsen(slice(1))
    assert set(watched.one_pass()) == {"gate", "boundary"}

    # Nothing recovers on results that are missing.
    endpoint.reply = lambda call: refusal(400, "gone")
    assert set(watched.one_pass()) == {"gate", "boundary", "errors"}

    usage = {"prompt_tokens": 100, "completion_tokens": 200, "total_tokens": 300}
    endpoint.reply = lambda call: completion(call.text, "m-2", usage=usage)
    assert list(watched.one_pass()) == ["cost"]

    endpoint.reply, watched.wrong, watched.delay = watched.answer, set(), 1.5
    watched.configure(max_latency_ratio=2)
    assert list(watched.one_pass()) == ["latency"]
    told = sorted(title.removesuffix(" (bot)") for title in webhook.titles)
    recovered = [f"{kind} {what}" for kind in ("boundary", "cost", "errors", "gate") for what in ("alert", "recovered")]
    assert told == [*recovered, "latency alert", "model_changed alert"]


@pytest.mark.slow
def test_a_drifting_judge_is_not_blamed_on_the_system(watched, webhook, monkeypatch):
    endpoint, project, harsh = watched.endpoint, watched.project, False
    labels = [{"input": f"q {n}", "output": f"{'BAD' if n % 2 else 'good'} {n}", "fine": not n % 2} for n in range(40)]
    project.write("labels.jsonl", labels)
    judge = endpoint.model("judge", criteria={"fine": "Is it on topic?"}, labels="labels.jsonl")
    project.change(repeats=1, judge=judge, gate={"pass_rate": {"min": 0.9}})
    watched.configure(max_latency_ratio=1000)

    def reply(call):
        return verdicts(call.schema, not harsh and "BAD" not in call.text) if call.schema else watched.answer(call)

    endpoint.reply = reply
    assert watched.one_pass() == {}
    harsh = True
    assert list(watched.one_pass()) == ["judge"]
    assert watched.last.summary.systems["bot"].metrics["pass_rate"].value == 0

    watched.worsen()
    alerts = watched.one_pass()
    assert set(alerts) == {"judge", "quality", "gate"}
    assert "passes the checks fell from 100% to 60%" in alerts["quality"]

    harsh, watched.wrong = False, set()
    moved_clock(monkeypatch, observation, days=91)
    assert list(watched.one_pass()) == ["labels_stale"]
    assert project.table("drift_history").filter(measure="pass_rate")["run_id"].n_unique() == 2


@pytest.mark.slow
def test_another_judge_model_without_labels_is_news_and_no_drop(watched):
    endpoint, served = watched.endpoint, "j-1"
    judge = endpoint.model("judge", criteria={"fine": "Is it on topic?"}, calibration={"required": False})
    watched.project.change(repeats=1, judge=judge)
    watched.configure(max_latency_ratio=1000)
    endpoint.reply = lambda call: (
        completion(verdicts(call.schema, served == "j-1"), served) if call.schema else call.text
    )
    watched.one_pass()
    served = "j-2"
    assert [list(watched.one_pass()) for _ in range(2)] == [["judge"], []]


@pytest.mark.slow
def test_a_few_missing_results_are_incomplete_and_then_an_alert(watched):
    watched.endpoint.reply = lambda call: refusal(400) if call.text == "text 3" else call.text
    watched.project.check_contract()
    assert watched.project.cli("monitor", "eval.yaml", "--json", code=3).json["alerts"] == []
    assert "3 of 120 answers have no result, again" in watched.one_pass()["errors"]


@pytest.mark.slow
def test_a_pass_that_cannot_start_alerts_once_and_passes_never_overlap(watched, webhook):
    project = watched.project
    project.check_contract()
    with pass_turn(Store(project.store), "eval"):
        assert "in the hands of" in project.cli("monitor", "eval.yaml", code=2).err
    project.change(repeats="many")
    project.cli("monitor", "eval.yaml", code=2)
    watchdog.report_failure(str(project.path), project.store, OSError("again"))
    assert "repeats" in watched.lasting()["errors"] and not watched.endpoint.calls
    project.change(repeats=1)
    assert watched.one_pass() == {}
    assert webhook.titles == ["errors alert", "errors recovered"]


@pytest.mark.slow
def test_a_run_that_never_comes_is_missed(watched, webhook, monkeypatch):
    watched.configure(cron="0 6 * * *", max_latency_ratio=1000)
    alerts = Alerts(Store(watched.project.store), "eval", MonitorConfig(cron="0 6 * * *", notify=webhook.address))
    moved_clock(monkeypatch, observation, days=-3)
    watched.one_pass()
    assert "None came until this one" in watched.one_pass()["missed_run"]
    monkeypatch.setattr(observation, "datetime", datetime)
    watched.one_pass()
    assert watched.one_pass() == {} and not watchdog.look_for_missed_run(alerts, datetime.now(UTC))

    moved_clock(monkeypatch, watchdog, days=2)
    with monkeypatch.context() as patient, pass_turn(alerts.store, "eval"):
        patient.setattr(watchdog, "LONGEST_PASS", timedelta(days=3))
        assert not watchdog.look_for_missed_run(alerts)
    assert [len(watchdog.look_for_missed_run(alerts)) for _ in range(2)] == [1, 0]
    assert watched.one_pass() == {}
    assert webhook.titles == ["missed_run alert", "missed_run recovered"] * 2


@pytest.mark.slow
def test_march_then_june_under_one_name(watched, reference_data):
    rows = pl.read_csv(reference_data / "llmdrift-prime/prime.csv", infer_schema=False)
    march, june = (rows.filter(model=model) for model in ("gpt-4-0314", "gpt-4-0613"))
    cases = march.select(input="query", expected="ref_answer", tags="dataset").to_dicts()
    checks = {"right": {"type": "equals", "extract": r"(?i)\b(yes|no)\b"}}
    section = {"notify": "${ALERT_URL}", "max_latency_ratio": 1000}
    watched.project.eval(cases, systems={"bot": watched.endpoint.model("gpt-4")}, checks=checks, monitor=section)

    def one_pass(month):
        answers = dict(month.select("query", "answer").iter_rows())
        watched.endpoint.reply = lambda call: answers[call.text]
        return watched.one_pass()

    assert one_pass(march) == one_pass(march) == {}
    alerts = one_pass(june)
    print(json.dumps(alerts, ensure_ascii=False))
    assert list(alerts) == ["quality"] and watched.webhook.titles == ["quality alert (bot)"]
    assert "from 84% to 51.1%" in alerts["quality"] and "Fell most: prime 97.6% → 2.4%." in alerts["quality"]


def test_the_watch_tells_once_of_a_store_that_is_gone(tmp_path, webhook, monkeypatch):
    store = Store(tmp_path / "store")
    standing = watch.Watch(store, "eval", MonitorConfig(notify=webhook.address), print)
    with monkeypatch.context() as outage:
        outage.setattr(store.objects.fs, "find", lambda *_, **__: 1 / 0)
        standing.look()
        assert not webhook.titles
        moved_clock(outage, watch, minutes=6)
        standing.look()
        standing.look()
    standing.look()
    standing.look()
    assert webhook.titles == ["errors alert", "errors recovered"]


@pytest.mark.slow
def test_late_scheduled_runs_share_one_pass_and_it_leaves_an_artifact(watched):
    prepared = LiveRun.prepared_from(RunRequest(eval=str(watched.project.path), store=watched.project.store))

    @flow
    async def late_runs():
        deployment = await Scheduled(prepared.spec.file, prepared.request).deployments()[0].aapply()
        async with get_client() as client:
            late = [await client.create_flow_run_from_deployment(deployment, state=Pending()) for _ in range(2)]
            ids = [await run_flow_async(monitor, each, {"request": prepared.request.model_dump()}) for each in late]
            return ids, await client.read_artifacts()

    with connect() as connection:
        execute(connection, prepared)
        ids, artifacts = connection.run(late_runs)
    assert ids[0] and ids[1] is None
    assert any(prepared.spec.plan.run_id in str(each.description) and "pass_rate" in each.data for each in artifacts)


@pytest.mark.slow
def test_quality_is_watched_while_a_case_keeps_failing_to_answer(watched):
    watched.endpoint.reply = lambda call: refusal(400) if call.text == "text 39" else watched.answer(call)
    assert [set(watched.one_pass()) for _ in range(2)] == [set(), {"errors"}]
    watched.worsen(slice(39))
    alerts = watched.project.cli("monitor", "eval.yaml", "--json", code=1).json["alerts"]
    assert "fell from 100% to 0% on 39 cases" in {alert["kind"]: alert["message"] for alert in alerts}["quality"]
    watched.wrong = set()
    assert set(watched.one_pass()) == {"errors"}


@pytest.mark.slow
def test_a_lasting_rise_becomes_the_level(watched):
    watched.project.write("cases.jsonl", watched.cases[:20])
    watched.project.change(repeats=1)
    for wrong in [8] * 3 + [0] * 5:
        watched.worsen(slice(wrong))
        assert "quality" not in watched.one_pass()
    watched.worsen(slice(7))
    assert "fell from 100% to 65%" in watched.project.cli("monitor", "eval.yaml", code=1).out


@pytest.mark.slow
def test_two_evals_with_the_default_name_never_share_a_store(watched, tmp_path_factory):
    first, second = watched.project, Project(tmp_path_factory.mktemp("second"))
    watched.one_pass()
    second.store = first.store
    second.eval(watched.cases, **{key: value for key, value in first.config.items() if key != "cases"})
    for command in ("monitor", "run"):
        assert "Give this one its own name" in second.cli(command, "eval.yaml", code=2).err
    assert watched.lasting() == {} and not watched.webhook.notices
    # A folder that has moved is the same eval.
    first.path.unlink()
    assert second.run().verdict == "ungated"


@pytest.mark.slow
def test_a_shutdown_is_told_once_for_each_model(watched):
    for model, told in [("gpt-5-mini", 1), ("gpt-5-mini", 1), ("gpt-5-mini", 1), ("gpt-4", 2)]:
        hosted = {"model": f"openai/{model}", "api_key": "none", "params": {"api_base": watched.endpoint.url}}
        watched.project.change(systems={"bot": hosted}, repeats=1)
        watched.one_pass()
        messages = [notice["message"] for notice in watched.webhook.notices if "shut down" in notice["message"]]
        assert len(messages) == told and f"openai/{model} was due" in messages[-1]
