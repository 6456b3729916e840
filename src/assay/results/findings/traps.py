"""Warnings for the known ways in which an eval misleads. Each appears only when it applies."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl

from assay.core.errors import listed
from assay.core.formatting import counted, percent, seconds
from assay.core.metrics import HOLDOUT, MEAN
from assay.evals.checking import SPARED
from assay.evals.fingerprints import scorer_part, system_part
from assay.evals.judge.criterion import YesNo
from assay.evals.usercode.project_files import changed_files
from assay.results.record.stored import RunRecord, StoredRun, list_runs, read_runs
from assay.results.record.summary import HOLDOUT_FAILED, Finding, Summary
from assay.results.run_spec import RunSpec
from assay.store.tables import SCORES

MOST_GATED_METRICS = 5
HOLDOUT_GAP = 0.1
# How far back the previous run of a system is looked for.
RECENT_RUNS = 5
SHUTDOWN_NOTICE_DAYS = 90
RUNS_SEARCHED_FOR_HOLDOUT = 100

_VAGUE = re.compile(
    r"(?i)\b(overall|in general|generally|impression|(high|good)[- ]quality|well[- ]written|tone|tonality"
    r"|(is|are)\b[\w ]{0,20}\b(good|helpful|useful|great|friendly|polite|professional|appropriate|engaging)"
    r"\b(?= ?(\?|and|or|,|$))"
    r"|insgesamt|gesamteindruck|ton|tonfall|hilfreich|freundlich|höflich"
    r"|samlet set|helhedsindtryk|tonen|venligt?|høfligt?)\b"
)


def served_model_changed(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    """Against the baseline, or else the last run that asked the same system."""
    now = {name: system.served_models for name, system in summary.systems.items() if system.served_models}
    sides = run.baseline.sides if run.baseline else {}
    before = {name: side.profile.served_models for name, side in sides.items()}
    for entry in reversed(list_runs(run.store, run.plan.eval)[-RECENT_RUNS:]) if now.keys() - before.keys() else ():
        for name, system in StoredRun(run.store, entry).summary.systems.items():
            if system.served_models:
                before.setdefault(name, system.served_models)
        if now.keys() <= before.keys():
            break
    for name, served in now.items():
        if before.get(name) and before[name] != served:
            message = f"served model changed: {', '.join(before[name])} → {', '.join(served)}"
            yield Finding(
                kind="model_changed", system=name, message=message, data={"before": before[name], "now": served}
            )
        elif len(served) > 1:
            yield Finding(kind="mixed_models", system=name, message=f"several models answered: {listed(served)}")


def shutdowns(run: RunSpec, *_: object) -> Iterator[Finding]:
    today = run.plan.started_at.date()
    for model, day in {config.model: config.shutdown_date() for config in run.models}.items():
        if day and (day - today).days <= SHUTDOWN_NOTICE_DAYS:
            message = f"{model} {'is' if day > today else 'was'} due to be shut down on {day}. Move to another model."
            yield Finding(kind="shutdown", message=message, data={"model": model, "date": day.isoformat()})


def share_is_gated(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    """A threshold on a check that gives numbers is easily taken for one on their mean."""
    for name, system in summary.systems.items():
        for metric in run.eval.gate:
            if (mean := f"{metric}.{MEAN}") in system.metrics and mean not in run.eval.gate:
                value = system.declared[mean].format(system.metrics[mean].value)
                message = (
                    f"the threshold on {metric} is on the share that pass. To hold its mean ({value}), gate {mean}."
                )
                yield Finding(kind="share_is_gated", system=name, message=message)


def not_judged(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    """A criterion's rate falls with the checks, since an answer that failed one is not worth a call."""
    is_spared = pl.col("judged") & (pl.col("status") == "skipped") & (pl.col("role") != "boundary")
    for name in summary.systems if run.criteria else ():
        if (rows := record.read(SCORES, ["case_id", "trial", "scorer"], name, is_spared)).height:
            count, criteria = rows.n_unique(["case_id", "trial"]), listed(sorted(rows["scorer"].unique()))
            message = f"not judged after a failed check, and so counted against {criteria}: {counted(count, 'answer')}."
            yield Finding(kind="not_judged", system=name, message=message, data={"answers": count})


def passed_by_a_check(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    for name, criterion in run.criteria.items():
        is_spared = (pl.col("scorer") == name) & pl.col("reason").str.ends_with(SPARED)
        if criterion.unless and (count := record.read(SCORES, ["trial"], None, is_spared).height):
            message = (
                f"{criterion.unless} passed {counted(count, 'answer')} for {name}, so the judge did not read them."
            )
            yield Finding(kind="spared", level="insight", message=message, data={"answers": count})


def everything_passes(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    rates = [system.metrics["pass_rate"] for system in summary.systems.values()]
    rates += [system.slices[HOLDOUT]["pass_rate"] for system in summary.systems.values() if HOLDOUT in system.slices]
    if not (summary.partial or summary.stopped_early) and all(rate.value == 1 and not rate.missing for rate in rates):
        message = "every case passes (100%), so this set can't show an improvement. Add harder cases."
        yield Finding(kind="saturated", message=message)


def holdout_gap(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    with_holdout = {name: system for name, system in summary.systems.items() if HOLDOUT in system.slices}
    if not with_holdout:
        return
    for name, system in with_holdout.items():
        dev, holdout = system.metrics["pass_rate"].value, system.slices[HOLDOUT]["pass_rate"]
        if (
            dev is not None
            and holdout.value is not None
            and dev - holdout.value >= HOLDOUT_GAP
            and dev > (holdout.high or 1)
        ):
            message = (
                f"dev passes {percent(dev)} but the holdout {percent(holdout.value)}: it may be tuned to the dev cases."
            )
            yield Finding(kind="holdout_gap", system=name, message=message)
    entries = list_runs(run.store, run.plan.eval)
    asked = read_runs(run.store, entries, ["run_id"], pl.col("holdout") & pl.col("reused_from").is_null())
    if (count := asked.height + (not run.plan.reused_from)) > 1:
        message = f"the holdout has now been run {count} times. Each look makes it more like a dev set."
        yield Finding(kind="holdout_runs", message=message, data={"runs": count})


def holdout_failed(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    """A pass without the holdout, after a fail with it, is easily taken for a fix."""
    if run.plan.holdout or all(case.split == "dev" for case in run.case_set.cases):
        return
    entries = list_runs(run.store, run.plan.eval)[-RUNS_SEARCHED_FOR_HOLDOUT:]
    last = read_runs(run.store, entries, ["run_id", "verdict", "started_at"], pl.col("holdout")).tail(1)
    for run_id, _, at in last.filter(verdict="fail").rows():
        message = f"this run left out the holdout, and the last run with it failed ({run_id[:8]}, on {at:%Y-%m-%d})."
        yield Finding(kind=HOLDOUT_FAILED, message=message, data={"run_id": run_id})


def unstable_cases(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    for name, system in summary.systems.items():
        if system.metrics["unstable"].value:
            passes = record.tallies(name).of("pass_rate")
            cases = passes.filter((pl.col("total") > 0) & (pl.col("total") < pl.col("scored")))["case_id"].to_list()
            message = (
                f"{len(cases):,} unstable case{'s' * (len(cases) > 1)}, passing only some trials: {listed(cases, 3)}"
            )
            yield Finding(kind="unstable", system=name, message=message, data={"cases": cases[:100]})


def too_many_gated_metrics(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    if (count := len(run.eval.gate)) > MOST_GATED_METRICS:
        message = f"{count} metrics are gated, and each can fail by chance. Keep the three to five that matter most."
        yield Finding(kind="many_gates", message=message)


def vague_criteria(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    vague = [name for name, c in run.criteria.items() if isinstance(c, YesNo) and _VAGUE.search(c.question)]
    if vague:
        message = (
            f"{listed(vague)} asks for a general impression or for tone, on which judges and people seldom agree. "
            "Ask about something that can be pointed to."
        )
        yield Finding(kind="vague_criteria", message=message, data={"criteria": vague})


def not_in_baseline(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    for name in summary.systems if run.baseline else ():
        if not summary.systems[name].comparison:
            yield Finding(
                kind="not_in_baseline", system=name, message="it is not in the baseline, so it was not compared."
            )


def rescored(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    if run.plan.is_rescore:
        yield Finding(kind="rescored", message="these are earlier answers. A change to a system since is not tested.")


def kept_answers(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    """A resumed run mixes answers from two times, and nothing shows whether a service changed between them."""
    for name in run.live_systems if run.plan.is_resumed else ():
        system = run.plan.systems[name]
        if system.is_opaque and "version" not in system.config:
            age = (datetime.now(UTC) - (run.plan.first_started_at or run.plan.started_at)).total_seconds()
            message = (
                f"the answers that were kept are up to {seconds(age)} old, and assay can't see whether the system "
                "has changed since. Give it a `version`."
            )
            yield Finding(kind="kept_answers", system=name, message=message, data={"seconds": age})


def edited_during_run(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    for name in run.live_systems:
        if files := changed_files(run.plan.used(system_part(name)), {}, run.file.sources.folder):
            message = f"{listed(files)} changed during the run, so its answers may come from two versions."
            yield Finding(kind="edited_during_run", system=name, message=message, data={"files": files})


def scorer_reads_more(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    """The baseline's answers never led a check to these files, so there is nothing to compare them with."""
    pinned = next(iter(run.baseline.sides.values())).scorer_files if run.baseline else None
    for name in run.plan.scorers if pinned is not None else ():
        if files := sorted(run.plan.used(scorer_part(name)).keys() - (pinned or {}).get(name, {})):
            message = f"{name} read {listed(files)}, which it didn't for the baseline, so an edit there can't be seen."
            yield Finding(kind="scorer_reads_more", message=message, data={"files": files})
