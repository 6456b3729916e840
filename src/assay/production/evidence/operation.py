"""The evidence from after go-live: alerts, the schedule, production traffic and feedback, and what was deleted."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

import polars as pl

from assay.core.errors import InputError
from assay.evals.config import Eval
from assay.production.evidence.section import Section, written
from assay.production.feedback.candidates import feedback_rates, read_feedback
from assay.production.logs.summary import summarise_batches
from assay.production.logs.traffic import Traffic
from assay.production.monitoring.incidents import Event, read_incidents
from assay.production.monitoring.schedule import schedule_gaps
from assay.results.record.stored import StoredRun, unfinished
from assay.results.workflow import read_workflow, workflow_warning
from assay.store.store import Store
from assay.store.tables import MONITOR_PASSES, PURGES


def _step(event: Event) -> str:
    # Why a notice could not be sent may name its address, which is often a secret.
    if event.event in ("sent", "send_failed"):
        result = "sent" if event.event == "sent" else "not delivered"
        return f"{written(event.at)} notice {result} to recipient {event.recipient}"
    who = f" by {event.by}" if event.event == "acknowledged" else ""
    return f"{written(event.at)} {event.event}{who}{f': {event.message}' if event.message else ''}"


def _without_quotes(opening: Event) -> str:
    # The further lines are the systems' own errors, which may repeat a case.
    return opening.message.partition("\n")[0] if opening.kind == "errors" else opening.message


def _alert_rows(store: Store, eval_name: str, since: datetime) -> list[dict[str, Any]]:
    return [
        incident.document()
        | {
            "message": _without_quotes(incident.opening),
            "steps": list(map(_step, incident.later)) or ["nothing is recorded"],
        }
        for incident in read_incidents(store, eval_name)
        if not incident.ending or incident.ending.at >= since
    ]


def _traffic_rows(store: Store, eval_name: str, since: datetime) -> Iterator[dict[str, Any]]:
    traffic = Traffic(store, eval_name)
    batches = traffic.batches.filter(pl.col("at") >= since, pl.col("traffic_rows") > 0).sort("at")
    for (day,), own in batches.group_by(pl.col("at").dt.date(), maintain_order=True):
        summary = summarise_batches(traffic, own["batch_id"].to_list())
        scores = [
            f"{name}: {f.format(decimals=0)} of {f.n:,}" + f", {f.missing:,} missing" * bool(f.missing)
            for name, f in summary.metrics.items()
        ]
        scores += ["the judge was uncalibrated"] * ("uncalibrated" in own["judge"])
        counts = {"batches", "ingested", "errors", "set_aside", "sampled", "violations", "metrics"}
        yield summary.model_dump(include=counts) | {"day": day, "scores": scores}


def _feedback_rows(store: Store, eval_name: str, since: datetime) -> Iterator[dict[str, Any]]:
    for each in feedback_rates(store, eval_name, read_feedback(store, eval_name), "month"):
        if (each.period.year, each.period.month) >= (since.year, since.month):
            rates = {kind: f"{each.counts[kind]:,} = {f.format()}" for kind, f in each.rates.items() if f.n}
            yield vars(each) | rates | {"month": f"{each.period:%Y-%m}"}


def operation_sections(
    store: Store, config: Eval, runs: Sequence[StoredRun], since: datetime, now: datetime
) -> list[Section]:
    name = config.name
    purges = store.read(PURGES, name).filter(pl.col("at") >= since).sort("at")
    figures = read_workflow(store, name).filter(pl.col("period") >= since).with_columns(pl.col("period").dt.date())
    return [
        Section(
            "alerts",
            "Alerts, and what was done",
            "Each incident that was open at some time in the period.",
            {
                "opened_at": "Opened",
                "kind": "Kind",
                "message": "What happened",
                "state": "State",
                "steps": "What followed",
            },
            _alert_rows(store, name, since),
            "None is recorded for this period.",
        ),
        gaps_section(store, config, runs, since, now),
        Section(
            "unfinished_runs",
            "Unfinished runs",
            "Runs that were started and have no verdict: they were interrupted, or are under way.",
            {"started_at": "Started", "run_id": "Run", "trigger": "By"},
            [
                plan.model_dump(include={"started_at", "run_id", "trigger"})
                for plan in unfinished(store)
                if plan.eval == name and plan.started_at >= since
            ],
            "None.",
        ),
        Section(
            "traffic",
            "Production traffic",
            "Logged answers, by the day on which they were read in. Checks saw all of them, and any judge the sample.",
            {"day": "Day", "ingested": "Answers", "errors": "Errors", "set_aside": "Set aside", "sampled": "Sampled"}
            | {"violations": "Crossed a boundary", "scores": "Passed"},
            list(_traffic_rows(store, name, since)),
            "No log was read in this period.",
        ),
        Section(
            "feedback",
            "Feedback",
            "As a share of the logged requests of each whole month, with its 95% interval.",
            {"month": "Month", "requests": "Requests", "escalation": "Escalations", "override": "Overrides"}
            | {"correction": "Corrections", "unmatched": "On requests in no log"},
            list(_feedback_rows(store, name, since)),
            "None is recorded for this period.",
        ),
        Section(
            "workflow",
            "Workflow figures",
            workflow_warning(store, name) or "As they were imported.",
            {"period": "Period from", "figure": "Figure", "value": "Value"},
            figures.to_dicts(),
            "None was imported for this period.",
        ),
        Section(
            "purges",
            "Deletions",
            "Runs and batches of logged answers that were purged. They count nowhere else in this archive.",
            {"at": "When", "by": "By", "kind": "What", "subject": "Id", "made_at": "Made", "verdict": "Its verdict"}
            | {"reason": "Reason"},
            purges.to_dicts(),
            "None in this period.",
        ),
    ]


def monitored_runs(store: Store, eval_name: str, runs: Sequence[StoredRun]) -> list[StoredRun]:
    passes = set(store.read(MONITOR_PASSES, eval_name, ["run_id"])["run_id"])
    return [run for run in runs if run.plan.run_id in passes]


def schedule_of(run: StoredRun) -> tuple[str, str]:
    """Its cron, which is empty without a schedule, and its time zone. A stored config has `${VAR}` unexpanded."""
    monitor = run.plan.config.get("monitor", {})
    cron, timezone = os.path.expandvars(monitor.get("cron") or ""), os.path.expandvars(monitor.get("timezone", "UTC"))
    if "$" in cron + timezone:
        raise InputError(f"Run {run.plan.run_id} had the schedule {cron} ({timezone}). Set that variable as it was.")
    return cron, timezone


def _gap_rows(
    monitored: Sequence[StoredRun], purged: list[datetime], since: datetime, now: datetime
) -> Iterator[dict[str, Any]]:
    """Each stretch is held to the schedule that its runs had. A run that was purged later leaves no gap."""
    stretches = [(key, [run.plan.started_at for run in runs]) for key, runs in groupby(monitored, schedule_of)]
    ends = [*(times[0] for _, times in stretches[1:]), now]
    for ((cron, timezone), times), until in zip(stretches, ends, strict=False):
        made = times + [time for time in purged if time > times[0]]
        for start, end in schedule_gaps(cron, timezone, made, until) if cron else ():
            if end >= since:
                yield {"due": start, "next_run": None if end == now else end, "schedule": f"{cron} ({timezone})"}


def gaps_section(store: Store, config: Eval, runs: Sequence[StoredRun], since: datetime, now: datetime) -> Section:
    monitored = monitored_runs(store, config.name, runs)
    scheduled = [run for run in monitored if schedule_of(run)[0]]
    passes = store.read(MONITOR_PASSES, config.name, ["run_id"]).rename({"run_id": "subject"})
    purged = store.read(PURGES, config.name).join(passes, on="subject", how="semi")["made_at"].to_list()
    cron = config.monitor.cron
    note = f"The schedule is now {cron} ({config.monitor.timezone})." if cron else "The eval now has no schedule."
    if scheduled:
        note += f" Runs were due from the first that had one, on {written(scheduled[0].plan.started_at)}."
    return Section(
        "gaps",
        "Gaps in the schedule",
        note,
        {"due": "A run was due", "next_run": "The next came", "schedule": "Schedule"},
        list(_gap_rows(monitored, purged, since, now)),
        "Every run that was due was made." if scheduled else "No monitoring run has been made on a schedule.",
    )
