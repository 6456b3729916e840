"""A run's summary as the report shows it. Figures are written here, so that they read as they do in a terminal."""

from typing import Any

from assay.compare.comparison import Comparison
from assay.metrics.figure import Figure
from assay.metrics.names import ALL, HOLDOUT, OVER_REPEATS, is_rate, written
from assay.report.wording import movement, points, sensitivity, telling_metrics
from assay.runs.plan import Plan
from assay.runs.summary import SystemSummary

MOST_SLICES, MOST_IDS = 40, 24
_MEANINGS = {
    "pass_rate": "Answers that passed every check",
    "pass_all": "Cases that passed in every trial",
    "pass_any": "Cases that passed at least once",
    "unstable": "Cases that passed only some trials",
    "violations": "Answers that crossed a boundary",
    "cost_per_case": "Mean cost of an answer",
    "latency_p50": "Typical time to answer",
    "latency_p95": "Time within which 95% were answered",
}


def system_view(name: str, system: SystemSummary, plan: Plan) -> dict[str, Any]:
    shown = telling_metrics(system)
    return {
        "name": name,
        **system.model_dump(include={"verdict", "rulings", "causes", "served_models", "answers", "scored", "trials"}),
        "rate": _metric("pass_rate", system, plan),
        "cost": _figure("cost_per_case", system.metrics["cost_per_case"]),
        "latency": _figure("latency_p50", system.metrics["latency_p50"]),
        "metrics": [_metric(metric, system, plan) for metric in dict.fromkeys([*shown, *system.corrected])],
        "further": [
            _metric(metric, system, plan)
            for metric, figure in system.metrics.items()
            if metric not in shown and figure.value is not None and not OVER_REPEATS.fullmatch(metric)
        ],
        "repeats": [
            {"k": k, "every": _figure(metric, figure), "some": _figure(metric, system.metrics[f"pass@{k}"])}
            for metric, figure in system.metrics.items()
            if metric.startswith("pass^") and (k := metric.removeprefix("pass^"))
        ],
        **_slices(system),
        "comparison": system.comparison and _comparison(system.comparison),
    }


def _figure(metric: str, figure: Figure) -> dict[str, Any]:
    return vars(figure) | {"text": figure.written(metric), "short": written(metric, figure.value)}


def _metric(metric: str, system: SystemSummary, plan: Plan) -> dict[str, Any]:
    before, corrected = system.baseline.get(metric), system.corrected.get(metric)
    gate = (plan.config.get("gate") or {}).get(metric) or {}
    return _figure(metric, system.metrics[metric]) | {
        "name": metric,
        "meaning": _MEANINGS.get(metric) or _question(metric, plan),
        "is_rate": is_rate(metric),
        "before": before,
        "before_text": "" if before is None else written(metric, before),
        "corrected": corrected and _figure(metric, corrected),
        "limit": next((gate[rule] for rule in ("min", "max") if isinstance(gate.get(rule), int | float)), None),
        "rulings": [r.model_dump() for r in system.rulings if (r.metric, r.slice) == (metric, ALL) and r.needs],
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
        _figure("pass_rate", rates[name]) | {"name": label, "before": befores.get(label)}
        for name in order[:MOST_SLICES]
        if (label := name.removeprefix("tag:").removeprefix("split:"))
    ]
    return {"slices": slices, "slices_left_out": len(order) - len(slices)}


def _comparison(comparison: Comparison) -> dict[str, Any]:
    a, b = comparison.a, comparison.b
    rates = [
        [name, written(name, d.before), written(name, d.after), f"{points(d.delta)} points"]
        for name, d in comparison.metrics.items()
        if is_rate(name) and name != "pass_rate" and d.delta
    ]
    amounts = [
        [name, written(name, before), written(name, after), f"{after / before:.2f}×"]
        for name in ("cost_per_case", "latency_p50")
        if (before := getattr(a, name)) and (after := getattr(b, name))
    ]
    change = f"{points(comparison.delta)} points ({points(comparison.low)} to {points(comparison.high)})"
    overall = ["pass_rate", written("pass_rate", comparison.before), written("pass_rate", comparison.after), change]
    notes = [movement(comparison), *([sensitivity(comparison)] if comparison.verdict == "inconclusive" else [])]
    return {
        "verdict": comparison.verdict,
        "text": "; ".join(notes + ["missing results could hide a drop"] * comparison.may_be_worse),
        "table": [["Metric", "Baseline", "Now", "Change"], overall, *rates, *amounts],
        "moved": [
            {"word": word, "ids": ids[:MOST_IDS], "count": len(ids)}
            for word, ids in (("broke", comparison.broke), ("fixed", comparison.fixed))
            if ids
        ],
        "changes": [change.model_dump() for change in comparison.changes],
    }
