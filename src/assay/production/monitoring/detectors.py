"""The kinds of alert. A new kind is one function, and one line in a table at the end."""

from collections.abc import Callable
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from assay.calibration.labels import last_spot_check
from assay.calibration.stability import Recheck
from assay.core.errors import listed
from assay.core.metrics import ALL, BUILT_IN, is_built_in
from assay.evals.config import MonitorConfig
from assay.production.monitoring.history import pass_starts, save_passes
from assay.production.monitoring.incidents import Reading, Subject
from assay.production.monitoring.observation import Observation, SystemObservation, is_new
from assay.production.monitoring.quality import quality
from assay.production.monitoring.schedule import skipped_between
from assay.results.record.summary import Ruling
from assay.results.run_spec import RunSpec

# A fast system's latency doubles at any hiccup of the machine.
SMALLEST_DELAY_SECONDS = 0.25
MOST_REASONS = 5
# The subject of a pass that gave no run at all.
FAILED_PASS: Subject = ("errors", None)


def gate(seen: SystemObservation) -> Reading | None:
    rulings = [ruling for ruling in seen.summary.rulings if ruling.rule not in ("boundary", "judge", "complete")]
    sound = [ruling for ruling in rulings if not (seen.whole.doubts_judge and _rests_on_judge(seen, ruling))]
    if failed := [ruling.reason for ruling in sound if ruling.verdict == "fail"]:
        return Reading("alert", listed(failed, MOST_REASONS) + ".")
    is_proven = all(ruling.verdict == "pass" for ruling in rulings) and len(sound) == len(rulings)
    return Reading("clear", "Every threshold holds again.") if is_proven else None


def _rests_on_judge(seen: SystemObservation, ruling: Ruling) -> bool:
    run, metric = seen.whole.run, ruling.metric
    if (metric, ruling.rule, ruling.slice) == ("pass_rate", "min", ALL):
        # No judge can lift the rate above the share that didn't fail a check.
        rates = seen.checked.group_by("case_id").agg(rate=(pl.col("outcome") != "fail").mean())
        return bool(round(rates.select(pl.col("rate").mean()).item(), 10) >= (run.eval.gate[metric].min or 0))
    return metric.partition(".")[0] in run.criteria or (is_built_in(metric) and run.plan.metrics[metric].is_rate)


def boundary(seen: SystemObservation) -> Reading | None:
    ruling = next((ruling for ruling in seen.summary.rulings if ruling.rule == "boundary"), None)
    if ruling is None:
        return Reading("void", "The eval has no boundary any more.")
    if ruling.verdict != "fail":
        return Reading("clear", "No boundary was crossed.") if ruling.verdict == "pass" else None
    crossed = [case for case in seen.summary.worst if case.boundary]
    is_doubted = seen.whole.doubts_judge and any(case.scorer in seen.whole.run.criteria for case in crossed)
    caution = " The judge is in doubt, so read the answers." if is_doubted else ""
    return Reading("alert", f"{ruling.reason}, as in {listed(case.case_id for case in crossed[:5])}.{caution}")


def model_changed(seen: SystemObservation) -> Reading | None:
    now, before = seen.summary.served_models, seen.previous.served_models if seen.previous else []
    if is_new(now, before):
        return Reading("news", f"The served model changed: {listed(before)} → {listed(now)}.")
    return None


def cost(seen: SystemObservation) -> Reading | None:
    return _rise(seen, "cost", "cost_per_case", seen.whole.config.max_cost_ratio, 0)


def latency(seen: SystemObservation) -> Reading | None:
    return _rise(seen, "latency", "latency_p50", seen.whole.config.max_latency_ratio, SMALLEST_DELAY_SECONDS)


def _rise(seen: SystemObservation, kind: str, metric: str, ratio: float, smallest: float) -> Reading | None:
    value, usual = seen.summary.metrics[metric].value, seen.usual(kind, metric)
    if usual is None:
        return Reading("void", "A new baseline was pinned.")
    if value is None:
        return None
    if seen.has_incident(kind):
        # Halfway back, so that a figure near the limit doesn't alert every other day.
        ratio, smallest = (1 + ratio) / 2, smallest / 2
    message = f"{metric} is {BUILT_IN[metric].format(value)}; {BUILT_IN[metric].format(usual)} is usual."
    return Reading("alert" if value > max(usual * ratio, usual + smallest) else "clear", message)


def errors(seen: SystemObservation) -> Reading | None:
    """A few missing results alert only in the second pass running, since such passes tell the monitor nothing."""
    summary = seen.summary
    if summary.complete:
        return Reading("clear", f"{summary.scored:,} of {summary.answers:,} answers were scored.")
    is_unjudged = seen.whole.summary.judge.state == "refused"
    missing = int((seen.checked["outcome"] == "missing").sum()) if is_unjudged else summary.answers - summary.scored
    is_repeated = seen.previous is not None and not seen.previous.complete and (missing or not is_unjudged)
    if missing <= seen.whole.config.max_errors * summary.answers and not is_repeated:
        return None
    count = f"{missing:,} of {summary.answers:,} answers have no result" if missing else "Results are missing"
    causes = [f"{cause.count:,} × {cause.message}" for cause in summary.causes[:2]]
    return Reading("alert", "\n".join([f"{count}{', again' if is_repeated else ''}.", *causes]))


def judge(seen: Observation) -> Reading | None:
    recheck, before = seen.recheck, seen.previous.judge_models if seen.previous else []
    change = f"The judge's served model changed: {listed(before)} → {listed(seen.judge_models)}. " * seen.has_new_judge
    if recheck and recheck.drifted:
        return Reading("alert", change + recheck.message)
    if seen.summary.judge.state == "refused":
        return Reading("alert", change + seen.summary.judge.reason)
    if seen.has_new_judge and not seen.judge_had_failed:
        return Reading("news", change + "Its scores are compared only with its own.")
    if recheck and not recheck.complete:
        return None
    return Reading("clear", recheck.message if recheck else "The judge is trusted again.")


def missed_run(seen: Observation) -> Reading:
    config, previous, incident = seen.config, seen.previous, seen.lasting.get(("missed_run", None))
    if not config.cron:
        return Reading("void", "The eval has no schedule any more.")
    # Either kind of incident has told of this gap while it lasted.
    is_told = (incident and not incident.opening.run_id) or FAILED_PASS in seen.lasting
    if previous and previous.schedule == config.schedule and not is_told:
        due = skipped_between(config.cron, config.timezone, previous.finished_at, seen.run.plan.started_at)
        if due:
            return Reading("alert", missed(config, due) + " None came until this one.")
    return Reading("clear", "Runs are coming again.")


def missed(config: MonitorConfig, due: datetime) -> str:
    return f"A run was due at {due.astimezone(ZoneInfo(config.timezone)):%Y-%m-%d %H:%M %Z} ({config.cron})."


def labels_stale(seen: Observation) -> Reading:
    run, days = seen.run, seen.config.spot_check_days
    if not (run.criteria and run.eval.judge and run.eval.judge.model):
        return Reading("void", "The eval has no judge any more.")
    checked = last_spot_check(run.store, run.plan.eval)
    since = checked or min(pass_starts(run.store, run.plan.eval), default=seen.now)
    if seen.now - since <= timedelta(days=days):
        return Reading("clear", f"People checked the judge on {since:%Y-%m-%d}.")
    return Reading(
        "alert",
        f"Nobody has checked the judge's verdicts for {(seen.now - since).days} days. "
        f"Label a sample with: assay review {run.plan.run_id}",
    )


def shutdown(seen: Observation) -> Reading | None:
    """Once for each model and date."""
    told = [
        line for each in seen.incidents if each.opening.kind == "shutdown" for line in each.opening.message.split("\n")
    ]
    new = [
        finding.message
        for finding in seen.summary.findings
        if finding.kind == "shutdown"
        and not any(line.startswith(f"{finding.data['model']} ") and finding.data["date"] in line for line in told)
    ]
    return Reading("news", "\n".join(new)) if new else None


OF_EACH_SYSTEM: list[Callable[[SystemObservation], Reading | None]] = [
    boundary,
    quality,
    gate,
    errors,
    model_changed,
    cost,
    latency,
]
OF_THE_EVAL: list[Callable[[Observation], Reading | None]] = [judge, missed_run, labels_stale, shutdown]


def take_readings(run: RunSpec, recheck: Recheck | None) -> tuple[dict[Subject, Reading], Callable[[], None]]:
    """The readings, and the step that remembers this pass once they are recorded."""
    whole = Observation(run, recheck)
    systems = [SystemObservation(whole, name) for name in run.plan.systems]
    gone = [subject for subject in whole.lasting if subject[1] not in (None, *run.eval.systems)]
    readings: dict[Subject, Reading | None] = {
        **dict.fromkeys(gone, Reading("void", "The eval no longer has this system.")),
        **{(kind.__name__, seen.name): kind(seen) for seen in systems for kind in OF_EACH_SYSTEM},
        **{(kind.__name__, None): kind(whole) for kind in OF_THE_EVAL},
        FAILED_PASS: Reading("clear", "The monitor runs again."),
    }
    passes = [seen.as_pass() for seen in systems]
    return {subject: one for subject, one in readings.items() if one}, lambda: save_passes(run.store, run.plan, passes)
