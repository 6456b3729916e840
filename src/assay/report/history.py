"""An eval's pass rates up to a run, in stretches within which they can be compared, and the workflow's figures."""

from typing import Any

from assay.production.workflow import read_workflow, workflow_warning
from assay.runs.catalog import StoredRun, list_runs
from assay.runs.summary import Summary

MOST_RUNS, MOST_FIGURES, MOST_PERIODS = 200, 8, 400


def history_view(run: StoredRun) -> dict[str, Any]:
    """Runs of part of the set, or with results missing, are only counted: their rates are of other cases."""
    entries = list_runs(run.store, run.plan.eval)
    until_now = entries[: [entry.run_id for entry in entries].index(run.plan.run_id) + 1]
    files = {entry.key: entry.size for entry in until_now[-MOST_RUNS:]}
    points: list[dict[str, Any]] = []
    last: dict[str, str] = {}
    for group in run.store.row_groups(files, ["summary", "set_version", "scorer_fingerprint"]):
        (row,) = group.to_pylist()
        summary = Summary.model_validate_json(row["summary"])
        if not summary.is_whole:
            continue
        basis = {"set": row["set_version"], "scorers": row["scorer_fingerprint"]}
        changed, last = [name for name in last if last[name] != basis[name]], basis
        rates = [
            summary.systems[name].metrics["pass_rate"] if name in summary.systems else None for name in run.plan.systems
        ]
        points.append(
            {
                "run": summary.run_id,
                "at": summary.started_at,
                "break": f"{' and '.join(changed)} changed" if changed else None,
                "rates": [rate and vars(rate) | {"text": rate.written("pass_rate")} for rate in rates],
            }
        )
    return {"points": points, "not_whole": len(files) - len(points), "earlier": len(until_now) - len(files)}


def workflow_view(run: StoredRun) -> dict[str, Any]:
    rows = read_workflow(run.store, run.plan.eval).rename({"period": "at"})
    figures = [
        {"name": name, "points": periods.tail(MOST_PERIODS).select("at", "value").to_dicts()}
        for (name,), periods in rows.group_by("figure", maintain_order=True)
    ]
    return {
        "figures": figures[:MOST_FIGURES],
        "left_out": len(figures[MOST_FIGURES:]),
        "warning": workflow_warning(run.store, run.plan.eval) if figures else None,
    }
