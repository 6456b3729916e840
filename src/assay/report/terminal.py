"""A run on one screen: the verdict and its reason, what changed, the worst cases, and the next command."""

import shlex

from rich.text import Text

from assay.masking import excerpt
from assay.metrics.figure import NO_FIGURE
from assay.metrics.names import ALL, HOLDOUT, written
from assay.report.lines import COLOURS, Cell, badge, block, counted, line, table
from assay.report.wording import cautions, facts, finding_text, movement, sensitivity, telling_metrics
from assay.runs.summary import Finding, Ruling, Summary, SystemSummary

MOST_METRICS, MOST_SYSTEMS, MOST_CASES, MOST_FINDINGS = 10, 12, 3, 5
_STATES = {"pass": "ok", "fail": "FAIL", "incomplete": "open", "untested": "untested"}


def summary_lines(summary: Summary, *, full: bool = False, resume: str | None = None, store: str = "") -> list[Text]:
    """`full` leaves nothing out. `resume` is the command that fills in missing results; `store` ends any other."""
    lines = [line(badge(summary.verdict), f"  {summary.eval}: {summary.reason}"), line((facts(summary), "dim"))]
    warnings = [finding_text(finding, summary) for finding in summary.findings if finding.level == "warning"]
    shown = warnings if full else warnings[:MOST_FINDINGS]
    lines += [line((f"! {text}", "yellow")) for text in [*cautions(summary), *shown]]
    if len(summary.systems) > 1:
        lines += [Text(), *_systems_table(summary, full)]
    focus = min(summary.systems, key=lambda name: _urgency(summary, name))
    for name in summary.systems if full else [focus]:
        system = summary.systems[name]
        if len(summary.systems) == 1 or full:
            lines += [Text(), *_metrics_table(name if len(summary.systems) > 1 else "", system, full)]
        if trouble := _trouble(name if len(summary.systems) > 1 else "", system, full):
            lines += [Text(), *trouble]
    insights = [finding for finding in summary.findings if finding.level == "insight"]
    lines += [Text()] if insights else []
    for finding in insights if full else insights[:MOST_FINDINGS]:
        lines += _insight(finding, summary, full)
    return [*lines, line(("next: ", "dim"), _next(summary, summary.systems[focus], resume, store))]


def _urgency(summary: Summary, name: str) -> tuple[bool, bool, float]:
    system = summary.systems[name]
    return system.verdict != summary.verdict, not system.causes, system.metrics["pass_rate"].value or 0


def _passed(system: SystemSummary) -> str:
    """With one trial a case, the rate as a count."""
    rate = system.metrics["pass_rate"]
    return f"{round(rate.value * rate.n):,} of {rate.n:,}" if system.trials == 1 and rate.value is not None else ""


def _systems_table(summary: Summary, full: bool) -> list[Text]:
    ranked = sorted(summary.systems.items(), key=lambda item: -(item[1].metrics["pass_rate"].value or 0))
    if not full and len(ranked) > MOST_SYSTEMS:
        ranked = ranked[: MOST_SYSTEMS - 2] + ranked[-2:]
    rows: list[list[Cell]] = [["", "pass_rate", "passed", "holdout", "baseline", "missing", "cost/case", "p50", "gate"]]
    for name, system in ranked:
        figures, holdout = system.metrics, system.slices.get(HOLDOUT)
        optional = [
            written(metric, value) if (value := figures[metric].value) is not None else ""
            for metric in ("cost_per_case", "latency_p50")
        ]
        rows.append(
            [
                name,
                figures["pass_rate"].written("pass_rate"),
                _passed(system),
                holdout["pass_rate"].written("pass_rate") if holdout else "",
                written("pass_rate", system.baseline["pass_rate"])
                if system.baseline.get("pass_rate") is not None
                else "",
                f"{system.answers - system.scored:,}" if system.scored < system.answers else "",
                *optional,
                "" if system.verdict == "ungated" else badge(system.verdict),
            ]
        )
    left_out = len(summary.systems) - len(ranked)
    return table(rows) + (
        [line((f"({counted(left_out, 'system')} in the middle left out)", "dim"))] if left_out else []
    )


def _metrics_table(title: str, system: SystemSummary, full: bool) -> list[Text]:
    gated = {ruling.metric for ruling in system.rulings}
    names = list(system.metrics) if full else telling_metrics(system)
    ungated = [name for name in names if name not in gated and name != "pass_rate"]
    left_out = [] if full else ungated[max(0, MOST_METRICS - len(names) + len(ungated)) :]
    keys = [(name, ALL) for name in names if name not in left_out]
    keys += [("pass_rate", name) for name in system.slices if name == HOLDOUT or full]
    keys += [(ruling.metric, ruling.slice) for ruling in system.rulings if ruling.slice != ALL]
    rows: list[list[Cell]] = [[title, "now", "people would say", "cases", "missing", "baseline", "gate", ""]]
    for metric, slice_name in dict.fromkeys(keys):
        figure = (system.metrics if slice_name == ALL else system.slices.get(slice_name, {})).get(metric, NO_FIGURE)
        rulings = [r for r in system.rulings if (r.metric, r.slice) == (metric, slice_name) and r.needs]
        before = system.baseline.get(metric) if slice_name == ALL else None
        rows.append(
            [
                metric if slice_name == ALL else f"{metric} {slice_name.removeprefix('split:')}",
                figure.written(metric),
                system.corrected[metric].written(metric) if slice_name == ALL and metric in system.corrected else "",
                (_passed(system) if (metric, slice_name) == ("pass_rate", ALL) else "") or f"{figure.n:,}",
                f"{figure.missing:,}" if figure.missing else "",
                "" if before is None else written(metric, before),
                ", ".join(r.needs for r in rulings if r.rule != "old_fault" or r.verdict != "pass"),
                _state(rulings),
            ]
        )
    return table(rows) + ([line((f"(and {counted(len(left_out), 'more metric')})", "dim"))] if left_out else [])


def _state(rulings: list[Ruling]) -> Text:
    for verdict in ("fail", "incomplete", "pass", "untested"):
        if matching := [ruling for ruling in rulings if ruling.verdict == verdict]:
            noise = " (within noise)" if any(ruling.within_noise for ruling in matching) else ""
            return line((_STATES[verdict], COLOURS.get(verdict, "dim")), (noise, "dim"))
    return Text()


def _trouble(name: str, system: SystemSummary, full: bool) -> list[Text]:
    lines, prefix = [], f"{name}: " if name else ""
    for cause in system.causes if full else system.causes[:2]:
        lines.append(line((f"{prefix}{cause.count:,} missing: ", "yellow"), cause.message))
    if not full and len(system.causes) > 2:
        lines.append(line((f"{prefix}(more are missing for other reasons; `assay show` lists them)", "dim")))
    if comparison := system.comparison:
        is_open = comparison.verdict == "inconclusive" and bool(comparison.broke or comparison.fixed)
        among = "dev cases: " if HOLDOUT in system.slices else ""
        lines.append(line(prefix + among + movement(comparison), f"; {sensitivity(comparison)}" if is_open else ""))
        changes = [change.text for change in comparison.changes if change.kind != "served_model"]
        lines += [line(("since the baseline: ", "dim"), "; ".join(changes))] if changes else []
    if system.worst and not (comparison and comparison.broke):
        lines.append(line(f"{prefix}worst cases"))
    cases = system.worst if full else system.worst[:MOST_CASES]
    rows = [
        [excerpt(case.case_id, 40), excerpt(f"{case.scorer}: {case.reason}", 300 if full else 100)] for case in cases
    ]
    return lines + table(rows, header=False, indent="  ")


def _insight(finding: Finding, summary: Summary, full: bool) -> list[Text]:
    text = finding_text(finding, summary)
    lines = block(text if full else excerpt(text, 240), indent="")
    return lines + (table(finding.table, indent="  ") if full and finding.table else [])


def _next(summary: Summary, focus: SystemSummary, resume: str | None, store: str) -> str:
    short = summary.run_id[:8]
    if summary.judge.next_command and focus.causes:
        return summary.judge.next_command
    if resume and focus.causes and summary.verdict != "pass":
        return resume
    if focus.worst:
        return f"assay show {short} {shlex.quote(focus.worst[0].case_id)}{store}"
    can_pin = summary.is_whole and not summary.baseline
    return f"assay {'baseline' if can_pin else 'report'} {short}{store}"
