"""The evidence that monitoring kept its schedule: each run that was due and not made."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from assay.config.eval import Eval
from assay.errors import InputError
from assay.evidence.section import Section, written
from assay.monitoring.schedule import schedule_gaps
from assay.runs.catalog import StoredRun
from assay.store.monitor_tables import MONITOR_PASSES
from assay.store.production_tables import PURGES
from assay.store.store import Store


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
