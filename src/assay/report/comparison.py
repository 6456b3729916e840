"""A comparison in a terminal."""

from assay.core.errors import listed
from assay.core.formatting import counted, percent, seconds
from assay.core.metrics import RATE
from assay.report.document import BLANK, Block, Cell, Note, Tone, badge, line, paragraph, table
from assay.report.wording import UNCALIBRATED, mean_change, movement, points, sensitivity
from assay.results.record.summary import Comparison, SideFacts

MOST_SLICES, MOST_IDS, MOST_DIFF_LINES = 8, 12, 30
_DIFF_TONES: dict[str, Tone] = {"+": "good", "-": "bad"}
_SAME = {False: "nothing differs in how the two were set up", True: "the two have the same settings"}


def comparison_lines(comparison: Comparison) -> list[Block]:
    a, b = comparison.a, comparison.b
    change = f"{RATE.format(comparison.before)} → {RATE.format(comparison.after)}"
    interval = f"{points(comparison.delta)} points ({points(comparison.low)} to {points(comparison.high)})"
    lines: list[Block] = [
        line(badge(comparison.verdict), f"  pass_rate {change}, {interval}{_at_what_cost(a, b)}"),
        line((f"A {a.run_id}:{a.system} · B {b.run_id}:{b.system} · {counted(comparison.n, 'paired case')}", "quiet")),
    ]
    cautions = [UNCALIBRATED] * comparison.uncalibrated + comparison.notes
    if comparison.missing:
        hiding = ", which could hide a drop" if comparison.may_be_worse else ""
        cautions.append(f"{counted(comparison.missing, 'result')} missing{hiding}")
    lines += [Note(text) for text in cautions]
    lines += [BLANK, *table(_metric_rows(comparison)), BLANK, line(movement(comparison))]
    lines += [
        line(f"  {word}: {listed(ids, MOST_IDS)}")
        for word, ids in (("broke", comparison.broke), ("fixed", comparison.fixed))
        if ids
    ]
    if comparison.verdict == "inconclusive":
        lines.append(line((sensitivity(comparison), "quiet")))
    moved = [(name, d) for name, d in comparison.slices.items() if d.delta and d.n < comparison.n]
    if largest := sorted(moved, key=lambda item: -abs(item[1].delta or 0) * item[1].n)[:MOST_SLICES]:
        rows = [
            [name, percent(d.before or 0), percent(d.after or 0), points(d.delta), f"{d.n:,}"] for name, d in largest
        ]
        lines += [BLANK, *table([["slice", "A", "B", "change", "cases"], *rows])]
    lines += [BLANK, line("what differs" if comparison.changes else _SAME[bool(comparison.unseen)])]
    for differing in comparison.changes:
        lines.append(line(f"  {differing.text}"))
        for text in differing.diff.splitlines()[:MOST_DIFF_LINES]:
            lines += paragraph(text, "    ", _DIFF_TONES.get(text[:1], "quiet"))
    return lines + ([line((f"! {comparison.unseen}", "warning"))] if comparison.unseen else [])


def _at_what_cost(a: SideFacts, b: SideFacts) -> str:
    if a.cost_per_case and b.cost_per_case and abs(b.cost_per_case / a.cost_per_case - 1) >= 0.05:
        return f", at {_ratio(a.cost_per_case, b.cost_per_case)} the cost"
    return ""


def _ratio(before: float | None, after: float | None) -> str:
    return f"{float(f'{after / before:.2g}'):g}×" if before and after else ""


def _metric_rows(comparison: Comparison) -> list[list[Cell]]:
    a, b = comparison.a, comparison.b
    rows: list[list[Cell]] = [["", "A", "B", "change"]]
    for name in sorted(
        (name for name in comparison.metrics if comparison.declared[name].is_rate), key=lambda name: name != "pass_rate"
    ):
        difference = comparison.metrics[name]
        shown = comparison.declared[name].format
        rows.append([name, shown(difference.before), shown(difference.after), points(difference.delta)])
    for name, difference in comparison.metrics.items():
        if (metric := comparison.declared[name]).is_score:
            rows.append(
                [name, *map(metric.format, (difference.before, difference.after)), mean_change(comparison, name)]
            )
    for name in ("unstable", "cost_per_case", "latency_p50"):
        before, after, metric = getattr(a, name), getattr(b, name), comparison.declared[name]
        if before is not None or after is not None:
            change = "" if metric.is_rate else _ratio(before, after)
            rows.append([name, metric.format(before), metric.format(after), change])
    if a.run_id != b.run_id:
        rows.append(["duration", seconds(a.duration), seconds(b.duration), _ratio(a.duration, b.duration)])
    return rows
