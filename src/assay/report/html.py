"""A run as one HTML file."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files
from typing import Any

import orjson

from assay.calibration.corrected import with_corrected
from assay.report.case_views import case_views
from assay.report.headline import VERDICT_WORDS, context, headline
from assay.report.overview import system_view
from assay.report.wording import cautions, facts, finding_text
from assay.results.record.reader import Reader
from assay.results.record.stored import StoredRun, list_runs
from assay.results.record.summary import Summary
from assay.results.workflow import read_workflow, workflow_warning

_STYLES = ("page.css", "report.css")
# In order: they share one scope, which has `data`.
_SCRIPTS = ("dom.js", "charts.js", "overview.js", "history.js", "grid.js", "case.js", "report.js")

MOST_RUNS, MOST_FIGURES, MOST_PERIODS = 200, 8, 400


def report_data(run: StoredRun, reader: Reader, *, store_option: str = "") -> dict[str, Any]:
    """`store_option` ends the commands that the page suggests."""
    summary, plan = with_corrected(run), run.plan
    return {
        **summary.model_dump(include={"run_id", "eval", "verdict", "started_at"}),
        "words": VERDICT_WORDS,
        "headline": headline(summary),
        "context": context(summary),
        "facts": facts(summary),
        "cautions": cautions(summary),
        "findings": [
            finding.model_dump(include={"level", "table"}) | {"message": finding_text(finding, summary)}
            for finding in summary.findings
        ],
        "frontier": next((f.data.get("frontier", []) for f in summary.findings if f.kind == "ranking"), []),
        "systems": [system_view(name, system, plan) for name, system in summary.systems.items()],
        "cases": case_views(run, reader),
        "history": history_view(run),
        "workflow": workflow_view(run),
        "revealed": plan.holdout and reader.reveals(plan.eval),
        "store_option": store_option,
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


def report_page(data: dict[str, Any]) -> str:
    return html_page(f"{data['eval']}: {data['headline']}", data)


def html_page(title: str, data: Any) -> str:
    style, script = _joined(_STYLES), _joined(_SCRIPTS)
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # Without a "<", nothing in the data can end its element.
    document = orjson.dumps(data).replace(b"<", rb"\u003c").decode()
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}</title>
<link rel="icon" href="data:,">
<style>{style}</style>
</head>
<body>
<noscript><p>{escape(title)}</p><p>The rest needs JavaScript. Save the file and open it in a browser.</p></noscript>
<script type="application/json" id="data">{document}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def _joined(names: Sequence[str]) -> str:
    return "\n".join((files("assay.report") / "assets" / name).read_text(encoding="utf-8") for name in names)


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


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
                "rates": [rate and vars(rate) | {"text": rate.format()} for rate in rates],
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
