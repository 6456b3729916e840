"""A run's summary as a page shows it. Figures are written here, so that they read as they do in a terminal."""

from collections.abc import Sequence
from typing import Any

from assay.core.metrics import BUILT_IN, HOLDOUT, OVER_REPEATS, RATE, Figure, Metric
from assay.report.board import finding_groups
from assay.report.headline import context, headline
from assay.report.history import RunPoint, failing_since, series_name, series_of, trend_view
from assay.report.summary import metric_row
from assay.report.wording import (
    UNCALIBRATED,
    cautions,
    facts,
    finding_text,
    mean_change,
    movement,
    points,
    sensitivity,
    telling_metrics,
)
from assay.results.record.plan import Plan
from assay.results.record.stored import StoredRun
from assay.results.record.summary import Comparison, Summary, SystemSummary

MOST_SLICES = 40
_MEANINGS = {
    "pass_rate": "Answers that passed every check",
    "pass_all": "Cases that passed in every trial",
    "pass_any": "Cases that passed at least once",
    "unstable": "Cases that passed only some trials",
    "violations": "Answers that crossed a boundary",
    "cost_per_case": "Mean cost of an answer",
    "latency_p50": "Typical time to answer",
    "first_token_p50": "Typical time to the first text",
    "first_token_p95": "Time within which 95% had begun",
    "latency_p95": "Time within which 95% were answered",
}


def run_view(run: StoredRun, summary: Summary, history: Sequence[RunPoint]) -> dict[str, Any]:
    """`summary` has the corrected rates. `history` has the eval's runs up to this one."""
    plan = run.plan
    failed = [(name, r) for name, system in summary.systems.items() for r in system.rulings if r.verdict == "fail"]
    known = series_of(history[-1:])
    focus = next(((name, key) for name, r in failed if (key := series_name(r.metric, r.slice)) in known), None)
    return {
        **summary.model_dump(include={"run_id", "eval", "verdict", "started_at"}),
        "headline": headline(summary),
        "context": context(summary),
        "facts": facts(summary),
        "cautions": cautions(summary),
        "findings": [
            finding.model_dump(include={"level", "table", "system"})
            | {"message": finding_text(finding, summary), "sets": list(finding_groups(finding))}
            for finding in summary.findings
        ],
        "frontier": next((f.data.get("frontier", []) for f in summary.findings if f.kind == "ranking"), []),
        "systems": [_system_view(name, system, plan) for name, system in summary.systems.items()],
        "series": known,
        "trend": trend_view(history, focus[1] if focus else "pass_rate", list(plan.systems)),
        "since": focus and failing_since(history, focus[1], focus[0]) | {"system": focus[0]},
        "has_criteria": bool(summary.judged_metrics),
        "about": [
            ["Run", plan.run_id],
            ["Started by", plan.trigger],
            ["Set", f"v{plan.set.number} ({plan.set.version})"],
            ["Commit", plan.git_commit],
            ["Baseline", summary.baseline],
            ["Answers reused from", summary.reused_from],
            ["Judge", None if summary.judge.state == "no_judge" else summary.judge.state],
        ],
    }


def _system_view(name: str, system: SystemSummary, plan: Plan) -> dict[str, Any]:
    shown = telling_metrics(system)
    return {
        "name": name,
        **system.model_dump(include={"verdict", "rulings", "causes", "served_models", "answers", "scored", "trials"}),
        "rate": _metric("pass_rate", system, plan),
        "cost": _figure(BUILT_IN["cost_per_case"], system.metrics["cost_per_case"]),
        "latency": _figure(BUILT_IN["latency_p50"], system.metrics["latency_p50"]),
        "metrics": [_metric(metric, system, plan) for metric in dict.fromkeys([*shown, *system.corrected])],
        "further": [
            _metric(metric, system, plan)
            for metric, figure in system.metrics.items()
            if metric not in shown and figure.value is not None and not OVER_REPEATS.fullmatch(metric)
        ],
        "repeats": [
            {"k": k, "every": _figure(RATE, figure), "some": _figure(RATE, system.metrics[f"pass@{k}"])}
            for metric, figure in system.metrics.items()
            if metric.startswith("pass^") and (k := metric.removeprefix("pass^"))
        ],
        **_slices(system),
        "comparison": system.comparison and comparison_view(system.comparison),
    }


def _figure(metric: Metric, figure: Figure) -> dict[str, Any]:
    return vars(figure) | {"text": figure.format(metric), "short": metric.format(figure.value)}


def _metric(name: str, system: SystemSummary, plan: Plan) -> dict[str, Any]:
    row = metric_row(system, name)
    gate = (plan.config.get("gate") or {}).get(name) or {}
    return _figure(row.metric, row.figure) | {
        "name": name,
        "meaning": _MEANINGS.get(name) or _question(name, plan),
        "is_rate": row.metric.is_rate,
        "before": row.before,
        "before_text": "" if row.before is None else row.metric.format(row.before),
        "corrected": row.corrected and _figure(row.metric, row.corrected),
        "limit": next((gate[rule] for rule in ("min", "max") if isinstance(gate.get(rule), int | float)), None),
        "rulings": [ruling.model_dump() for ruling in row.rulings],
    }


def _question(metric: str, plan: Plan) -> str:
    criterion = ((plan.config.get("judge") or {}).get("criteria") or {}).get(metric) or ""
    return str(criterion.get("question", "") if isinstance(criterion, dict) else criterion)


def _slices(system: SystemSummary) -> dict[str, Any]:
    """The holdout, then the weakest. A slice that holds every case says nothing new."""
    whole, moved = system.metrics["pass_rate"], system.comparison.slices if system.comparison else {}
    rates = {
        name: rate
        for name, figures in system.slices.items()
        if (rate := figures.get("pass_rate")) and (name == HOLDOUT or rate.n < whole.n)
    }
    order = sorted(rates, key=lambda name: (name != HOLDOUT, rates[name].value or 0))
    befores = {name: difference.before for name, difference in moved.items()}
    slices = [
        _figure(RATE, rates[name]) | {"slice": name, "before": befores.get(label)}
        for name in order[:MOST_SLICES]
        if (label := name.removeprefix("tag:").removeprefix("split:"))
    ]
    return {"slices": slices, "slices_left_out": len(order) - len(slices)}


def comparison_view(comparison: Comparison) -> dict[str, Any]:
    a, b = comparison.a, comparison.b
    rates = [
        [
            name,
            comparison.declared[name].format(d.before),
            comparison.declared[name].format(d.after),
            f"{points(d.delta)} points",
        ]
        for name, d in comparison.metrics.items()
        if comparison.declared[name].is_rate and name != "pass_rate" and d.delta
    ]
    rates += [
        [name, *map(comparison.declared[name].format, (d.before, d.after)), mean_change(comparison, name)]
        for name, d in comparison.metrics.items()
        if comparison.declared[name].is_score and d.delta
    ]
    amounts = [
        [
            name,
            comparison.declared[name].format(before),
            comparison.declared[name].format(after),
            f"{after / before:.2f}×",
        ]
        for name in ("cost_per_case", "latency_p50")
        if (before := getattr(a, name)) and (after := getattr(b, name))
    ]
    change = f"{points(comparison.delta)} points ({points(comparison.low)} to {points(comparison.high)})"
    overall = ["pass_rate", RATE.format(comparison.before), RATE.format(comparison.after), change]
    notes = [movement(comparison), *([sensitivity(comparison)] if comparison.verdict == "inconclusive" else [])]
    return {
        "verdict": comparison.verdict,
        "text": "; ".join(notes + ["missing results could hide a drop"] * comparison.may_be_worse),
        "rows": [overall, *rates, *amounts] if comparison.n else [],
        "broke": len(comparison.broke),
        "fixed": len(comparison.fixed),
        "slices": [
            [name, RATE.format(d.before), RATE.format(d.after), f"{points(d.delta)} points", d.n]
            for name, d in sorted(comparison.slices.items(), key=lambda item: -abs(item[1].delta or 0) * item[1].n)
            if d.delta and d.n < comparison.n
        ][:MOST_SLICES],
        "notes": [*[UNCALIBRATED] * comparison.uncalibrated, *comparison.notes, *filter(None, [comparison.unseen])],
        "changes": [change.model_dump() for change in comparison.changes],
    }
