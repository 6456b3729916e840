"""An eval's runs over time: each figure with its limit and baseline, and what changed from run to run."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from assay.core.formatting import counted
from assay.core.hashing import digest
from assay.core.metrics import ALL, OVER_REPEATS, Figure, Metrics
from assay.evals.fingerprints import system_part
from assay.report.readable import View
from assay.results.record.plan import Plan
from assay.results.record.stored import Entry, read_runs
from assay.results.record.summary import Ruling, Summary, SystemSummary
from assay.results.workflow import read_workflow, workflow_warning
from assay.store.store import Store

MOST_FIGURES, MOST_PERIODS = 8, 400
_RUNS_AT_ONCE = 200
# Figures before and after one of these can't be compared.
_BREAKS = {"set", "judge", "checks"}
_GRAVEST_FIRST = ("fail", "incomplete", "pass")


def series_name(metric: str, slice_name: str) -> str:
    return metric if slice_name == ALL else f"{metric} {slice_name}"


@dataclass(frozen=True, slots=True)
class Reading:
    figure: Figure
    limit: float | None
    baseline: float | None
    verdict: str | None


@dataclass(frozen=True)
class RunPoint:
    """As much of a run as a list or a chart needs."""

    run_id: str
    eval: str
    path: str | None
    at: datetime
    trigger: str
    verdict: str
    reason: str
    proviso: str
    whole_systems: frozenset[str]
    # Of all its cases, whether or not results are missing.
    is_full: bool
    answers: int
    judge: str
    metrics: Metrics
    # By system and series.
    readings: dict[str, dict[str, Reading]]
    # Hashes, by what they are of. Those of a system are named with it.
    setup: dict[tuple[str, str], str]


def read_points(store: Store, entries: Sequence[Entry]) -> Iterator[RunPoint]:
    for start in range(0, len(entries), _RUNS_AT_ONCE):
        for plan, summary in read_runs(store, entries[start : start + _RUNS_AT_ONCE], ["plan", "summary"]).rows():
            yield _point(Plan.model_validate_json(plan), Summary.model_validate_json(summary))


def _point(plan: Plan, summary: Summary) -> RunPoint:
    checks = plan.config.get("checks", {})
    setup = {
        ("set", ""): plan.set.version,
        ("checks", ""): digest({name: plan.scorer_fingerprint(name) for name in plan.scorers if name in checks}),
        ("judge", ""): digest({name: plan.scorers[name] for name in plan.scorers if name not in checks}),
    }
    for name, system in plan.systems.items():
        has_prompt = "model" in system.config
        setup["model", name] = digest(system.config.get("model"), summary.systems[name].served_models)
        rest = {key: value for key, value in system.config.items() if key not in ("model", "prompt")}
        files = system.files | plan.used(system_part(name))
        setup["prompt", name] = digest(system.config.get("prompt"), files if has_prompt else None)
        setup["system", name] = digest(rest, None if has_prompt else files)
    return RunPoint(
        run_id=plan.run_id,
        eval=plan.eval,
        path=plan.path,
        at=plan.started_at,
        trigger=plan.trigger,
        verdict=summary.verdict,
        reason=summary.reason,
        proviso=summary.proviso,
        whole_systems=summary.whole_systems,
        is_full=not summary.partial and plan.systems.keys() >= plan.config.get("systems", {}).keys(),
        answers=sum(system.answers for system in summary.systems.values()),
        judge=summary.judge.state,
        metrics=plan.metrics,
        readings={name: _readings(system) for name, system in summary.systems.items()},
        setup=setup,
    )


def _readings(system: SystemSummary) -> dict[str, Reading]:
    ruled: dict[tuple[str, str], list[Ruling]] = {(name, ALL): [] for name in system.metrics}
    for ruling in system.rulings:
        ruled.setdefault((ruling.metric, ruling.slice), []).append(ruling)
    readings = {}
    for (metric, where), rulings in ruled.items():
        figure = (system.metrics if where == ALL else system.slices.get(where, {})).get(metric)
        if figure and figure.value is not None and (rulings or not OVER_REPEATS.fullmatch(metric)):
            limit = next((ruling.limit for ruling in rulings if ruling.limit is not None), None)
            verdict = next((each for each in _GRAVEST_FIRST if any(r.verdict == each for r in rulings)), None)
            before = system.baseline.get(metric) if where == ALL else None
            readings[series_name(metric, where)] = Reading(figure, limit, before, verdict)
    return readings


def series_of(points: Iterable[RunPoint]) -> list[str]:
    every = (name for point in points for readings in point.readings.values() for name in readings)
    return list(dict.fromkeys(["pass_rate", *every]))


def trend_view(points: Sequence[RunPoint], series: str, systems: Sequence[str]) -> View:
    """Runs of part of the set, or with results missing, are only counted: their figures are of other cases."""
    metric = points[-1].metrics[series.partition(" ")[0]]
    shown: list[View] = []
    last: dict[tuple[str, str], str] = {}
    for point in (point for point in points if point.whole_systems):
        changed = [key for key, now in point.setup.items() if last.get(key, now) != now and key[1] in ("", *systems)]
        last |= point.setup
        values = [point.readings[name].get(series) if name in point.whole_systems else None for name in systems]
        shown.append(
            {
                "run": point.run_id,
                "at": point.at,
                "changed": list(dict.fromkeys(what for what, _ in changed)),
                "is_break": any(what in _BREAKS for what, _ in changed),
                "values": [value and _value_view(value, value.figure.format(metric)) for value in values],
            }
        )
    return {
        "series": series,
        "unit": metric.unit,
        "systems": systems,
        "points": shown,
        "not_whole": len(points) - len(shown),
    }


def _value_view(reading: Reading, text: str) -> View:
    figure = reading.figure
    view: dict[str, Any] = {"value": figure.value, "low": figure.low, "high": figure.high, "text": text}
    view |= {"limit": reading.limit, "baseline": reading.baseline, "verdict": reading.verdict}
    return {name: value for name, value in view.items() if value is not None}


def failing_since(points: Sequence[RunPoint], series: str, system: str) -> View:
    """The last point has failed on this series. Gives where that streak of whole runs began, and the run before it."""
    known = [(point, reading) for point in points if (reading := point.readings.get(system, {}).get(series))]
    known = [(point, reading) for point, reading in known if system in point.whole_systems or point is points[-1]]
    start = len(known)
    while start and known[start - 1][1].verdict == "fail":
        start -= 1
    if start == len(known):
        return {}
    first, before = known[start][0], known[start - 1][0] if start else None
    changed = [
        key[0]
        for key, now in first.setup.items()
        if before and before.setup.get(key, now) != now and key[1] in ("", system)
    ]
    return {
        "runs": counted(len(known) - start, "run"),
        "is_first": first is points[-1],
        "first": {"run": first.run_id, "at": first.at},
        "before": before and {"run": before.run_id, "at": before.at},
        "changed": changed,
    }


def workflow_view(store: Store, eval_name: str) -> View:
    rows = read_workflow(store, eval_name).rename({"period": "at"})
    figures = [
        {"name": name, "points": periods.tail(MOST_PERIODS).select("at", "value").to_dicts()}
        for (name,), periods in rows.group_by("figure", maintain_order=True)
    ]
    return {
        "figures": figures[:MOST_FIGURES],
        "left_out": len(figures[MOST_FIGURES:]),
        "warning": workflow_warning(store, eval_name) if figures else None,
    }
