"""A run as a document: the verdict and its reason, what changed, the worst cases, and the next command."""

import shlex
from dataclasses import dataclass
from typing import Literal

from assay.core.formatting import counted
from assay.core.masking import excerpt
from assay.core.metrics import ALL, HOLDOUT, NO_FIGURE, RATE, Figure, Metric
from assay.report.document import (
    BLANK,
    TONES,
    Block,
    Cell,
    Heading,
    Line,
    Note,
    Span,
    Subheading,
    badge,
    line,
    next_step,
    paragraph,
    table,
)
from assay.report.wording import cautions, facts, finding_text, movement, sensitivity, telling_metrics
from assay.results.record.summary import Finding, Ruling, Summary, SystemSummary

# One screen, a pull-request comment, or everything.
Detail = Literal["screen", "comment", "full"]

MOST_METRICS, MOST_SYSTEMS, MOST_CASES, MOST_FINDINGS, MOST_IN_COMMENT = 10, 12, 3, 5, 5
_STATES = {"pass": "ok", "fail": "FAIL", "incomplete": "undecided", "untested": "untested"}


@dataclass(frozen=True)
class MetricRow:
    """One metric on one slice, with all that every output shows beside it."""

    name: str
    slice: str
    metric: Metric
    figure: Figure
    # What people would say, and the baseline's value.
    corrected: Figure | None
    before: float | None
    rulings: list[Ruling]


def metric_row(system: SystemSummary, name: str, where: str = ALL) -> MetricRow:
    figure = (system.metrics if where == ALL else system.slices.get(where, {})).get(name, NO_FIGURE)
    rulings = [ruling for ruling in system.rulings if (ruling.metric, ruling.slice) == (name, where) and ruling.needs]
    corrected, before = (system.corrected.get(name), system.baseline.get(name)) if where == ALL else (None, None)
    return MetricRow(name, where, system.declared[name], figure, corrected, before, rulings)


def summary_document(
    summary: Summary, detail: Detail = "screen", *, resume: str | None = None, store: str = ""
) -> list[Block]:
    """`resume` is the command that fills in missing results, and `store` ends any other."""
    is_brief, is_fan_out = detail == "screen", len(summary.systems) > 1
    blocks: list[Block] = [Heading(summary.verdict, summary.eval, summary.reason), line((facts(summary), "quiet"))]
    findings = [finding for finding in summary.findings if detail == "full" or not finding.is_repeat]
    warnings = [finding_text(finding, summary) for finding in findings if finding.level == "warning"]
    blocks += map(Note, [*cautions(summary), *(warnings[:MOST_FINDINGS] if is_brief else warnings)])
    if is_fan_out:
        blocks += [BLANK, *_systems_table(summary, is_brief)]
    urgent = sorted(summary.systems, key=lambda name: _urgency(summary, name))
    for name in {"screen": urgent[:1], "comment": urgent[:MOST_IN_COMMENT], "full": list(summary.systems)}[detail]:
        system, title = summary.systems[name], name if is_fan_out else ""
        if title and detail == "comment":
            blocks.append(Subheading(system.verdict, title))
        if not (is_fan_out and is_brief):
            blocks += [BLANK, *_metrics_table(title, system, detail)]
        if failures := _failures(title, system, detail):
            blocks += [BLANK, *failures]
    insights = [finding for finding in findings if finding.level == "insight"]
    blocks += [BLANK] if insights else []
    for finding in insights[:MOST_FINDINGS] if is_brief else insights:
        blocks += _insight(finding, summary, is_brief)
    return [*blocks, next_step(_next(summary, summary.systems[urgent[0]], resume, store))]


def _urgency(summary: Summary, name: str) -> tuple[bool, bool, float]:
    system = summary.systems[name]
    return (
        system.verdict != summary.verdict or summary.best not in (None, name),
        not system.causes,
        system.metrics["pass_rate"].value or 0,
    )


def _passed(system: SystemSummary) -> str:
    """With one trial a case, the rate as a count."""
    rate = system.metrics["pass_rate"]
    return f"{round(rate.value * rate.n):,} of {rate.n:,}" if system.trials == 1 and rate.value is not None else ""


def _systems_table(summary: Summary, is_brief: bool) -> list[Block]:
    ranked = sorted(
        summary.systems.items(), key=lambda item: (-item[1].answers, -(item[1].metrics["pass_rate"].value or 0))
    )
    if is_brief and len(ranked) > MOST_SYSTEMS:
        ranked = ranked[: MOST_SYSTEMS - 2] + ranked[-2:]
    rows: list[list[Cell]] = [["", "pass_rate", "passed", "holdout", "baseline", "missing", "cost/case", "p50", "gate"]]
    for name, system in ranked:
        holdout, before = system.slices.get(HOLDOUT), system.baseline.get("pass_rate")
        amounts = (metric_row(system, metric) for metric in ("cost_per_case", "latency_p50"))
        rows.append(
            [
                name,
                system.metrics["pass_rate"].format(),
                _passed(system),
                holdout["pass_rate"].format() if holdout else "",
                "" if before is None else RATE.format(before),
                f"{system.answers - system.scored:,}" if system.scored < system.answers else "",
                *("" if row.figure.value is None else row.figure.format(row.metric) for row in amounts),
                "dropped (partial)" if system.dropped else "" if system.verdict == "ungated" else badge(system.verdict),
            ]
        )
    left_out = len(summary.systems) - len(ranked)
    return [
        *table(rows),
        *([line((f"({counted(left_out, 'system')} in the middle left out)", "quiet"))] if left_out else []),
    ]


def _metrics_table(title: str, system: SystemSummary, detail: Detail) -> list[Block]:
    gated = {ruling.metric for ruling in system.rulings}
    names = list(system.metrics) if detail == "full" else telling_metrics(system)
    ungated = [name for name in names if name not in gated and name != "pass_rate"]
    left_out = ungated[max(0, MOST_METRICS - len(names) + len(ungated)) :] if detail == "screen" else []
    keys = [(name, ALL) for name in names if name not in left_out]
    keys += [("pass_rate", name) for name in system.slices if name == HOLDOUT or detail == "full"]
    keys += [(ruling.metric, ruling.slice) for ruling in system.rulings if ruling.slice != ALL]
    rows: list[list[Cell]] = [[title, "now", "people would say", "cases", "missing", "baseline", "gate", ""]]
    if detail == "comment":
        rows = [["metric", "now (95% interval)", *rows[0][2:-1], "result"]]
    for row in (metric_row(system, *key) for key in dict.fromkeys(keys)):
        rows.append(
            [
                row.name if row.slice == ALL else f"{row.name} {row.slice.removeprefix('split:')}",
                row.figure.format(row.metric),
                row.corrected.format(row.metric) if row.corrected else "",
                (_passed(system) if (row.name, row.slice) == ("pass_rate", ALL) else "") or f"{row.figure.n:,}",
                f"{row.figure.missing:,}" if row.figure.missing else "",
                "" if row.before is None else row.metric.format(row.before),
                ", ".join(r.needs for r in row.rulings if r.rule != "old_fault" or r.verdict != "pass"),
                gate_state(row.rulings),
            ]
        )
    return [*table(rows), *([line((f"(and {counted(len(left_out), 'more metric')})", "quiet"))] if left_out else [])]


def gate_state(rulings: list[Ruling]) -> Line:
    for verdict in ("fail", "incomplete", "pass", "untested"):
        if matching := [ruling for ruling in rulings if ruling.verdict == verdict]:
            noise = " (within noise)" if any(ruling.within_noise for ruling in matching) else ""
            return line(Span(_STATES[verdict], TONES.get(verdict, "quiet"), "verdict"), (noise, "quiet"))
    return BLANK


def _failures(name: str, system: SystemSummary, detail: Detail) -> list[Block]:
    is_brief, is_comment = detail == "screen", detail == "comment"
    prefix = f"{name}: " if name and not is_comment else ""
    unmet = [ruling for ruling in system.rulings if ruling.verdict in ("fail", "incomplete")]
    blocks: list[Block] = []
    # The heading has the reason of the first.
    for ruling in unmet if not is_brief and (name or unmet[1:]) else ():
        blocks.append(line(Span("", TONES[ruling.verdict], "verdict"), prefix + ruling.reason))
    for cause in system.causes[:2] if is_brief else system.causes:
        blocks.append(line((f"{prefix}{cause.count:,} missing: ", "warning"), cause.message))
    if is_brief and len(system.causes) > 2:
        blocks.append(line((f"{prefix}(more are missing for other reasons; `assay show` lists them)", "quiet")))
    if comparison := system.comparison:
        is_open = comparison.verdict == "inconclusive" and bool(comparison.broke or comparison.fixed)
        among = "dev cases: " if HOLDOUT in system.slices else ""
        blocks.append(line(prefix + among + movement(comparison) + (f"; {sensitivity(comparison)}" if is_open else "")))
        changes = [change.text for change in comparison.changes if change.kind != "served_model"]
        blocks += [line(("since the baseline: ", "quiet"), "; ".join(changes))] if changes else []
    if system.worst and is_comment:
        return blocks + table(
            [["worst cases", "failed", "reason"], *([c.case_id, c.scorer, c.reason] for c in system.worst)]
        )
    if system.worst and not (comparison and comparison.broke):
        blocks.append(line(f"{prefix}worst cases"))
    rows = [
        [excerpt(case.case_id, 40), excerpt(f"{case.scorer}: {case.reason}", 100 if is_brief else 300)]
        for case in (system.worst[:MOST_CASES] if is_brief else system.worst)
    ]
    return blocks + table(rows, header=False, indent="  ")


def _insight(finding: Finding, summary: Summary, is_brief: bool) -> list[Block]:
    text = finding_text(finding, summary)
    return [
        *paragraph(excerpt(text, 240) if is_brief else text, ""),
        *table([] if is_brief else finding.table, indent="  "),
    ]


def _next(summary: Summary, focus: SystemSummary, resume: str | None, store: str) -> str:
    short = summary.run_id[:8]
    if summary.judge.next_command and focus.causes:
        return summary.judge.next_command
    if resume and focus.causes and summary.verdict != "pass":
        return resume
    if focus.worst:
        return f"assay show {short} {shlex.quote(focus.worst[0].case_id)}{store}"
    can_pin = summary.is_whole and not (summary.baseline or summary.overturned)
    return f"assay {'baseline' if can_pin else 'report'} {short}{store}"
