"""A run as one HTML file."""

from typing import Any

from assay.calibration.corrected import with_corrected
from assay.report.case_views import case_views
from assay.report.headline import VERDICT_WORDS, context, headline
from assay.report.history import history_view, workflow_view
from assay.report.overview import system_view
from assay.report.page import html_page
from assay.report.wording import cautions, facts, finding_text
from assay.runs.catalog import StoredRun


def report_data(run: StoredRun, *, reveal: bool = False, store_option: str = "") -> dict[str, Any]:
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
        "cases": case_views(run, reveal=reveal),
        "history": history_view(run),
        "workflow": workflow_view(run),
        "revealed": reveal and plan.holdout,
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
