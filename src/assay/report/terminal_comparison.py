"""A comparison in a terminal."""

from rich.text import Text

from assay.compare.comparison import Comparison, SideFacts
from assay.errors import listed
from assay.metrics.names import is_rate, percent, seconds, written
from assay.report.lines import Cell, badge, block, counted, line, table
from assay.report.wording import UNCALIBRATED, movement, points, sensitivity

MOST_SLICES, MOST_IDS, MOST_DIFF_LINES = 8, 12, 30
_SAME = {False: "nothing differs in how the two were set up", True: "the two have the same settings"}


def comparison_lines(comparison: Comparison) -> list[Text]:
    a, b = comparison.a, comparison.b
    change = f"{written('pass_rate', comparison.before)} → {written('pass_rate', comparison.after)}"
    interval = f"{points(comparison.delta)} points ({points(comparison.low)} to {points(comparison.high)})"
    lines = [
        line(badge(comparison.verdict), f"  pass_rate {change}, {interval}{_at_what_cost(a, b)}"),
        line((f"A {a.run_id}:{a.system} · B {b.run_id}:{b.system} · {counted(comparison.n, 'paired case')}", "dim")),
    ]
    cautions = [UNCALIBRATED] if comparison.uncalibrated else []
    if comparison.missing:
        hiding = ", which could hide a drop" if comparison.may_be_worse else ""
        cautions.append(f"{counted(comparison.missing, 'result')} missing{hiding}")
    lines += [line((f"! {text}", "yellow")) for text in cautions]
    lines += [Text(), *table(_metric_rows(comparison)), Text(), line(movement(comparison))]
    lines += [
        line(f"  {word}: {listed(ids, MOST_IDS)}")
        for word, ids in (("broke", comparison.broke), ("fixed", comparison.fixed))
        if ids
    ]
    if comparison.verdict == "inconclusive":
        lines.append(line((sensitivity(comparison), "dim")))
    moved = [(name, d) for name, d in comparison.slices.items() if d.delta and d.n < comparison.n]
    if largest := sorted(moved, key=lambda item: -abs(item[1].delta or 0) * item[1].n)[:MOST_SLICES]:
        rows = [
            [name, percent(d.before or 0), percent(d.after or 0), points(d.delta), f"{d.n:,}"] for name, d in largest
        ]
        lines += [Text(), *table([["slice", "A", "B", "change", "cases"], *rows])]
    lines += [Text(), line("what differs" if comparison.changes else _SAME[bool(comparison.unseen)])]
    for differing in comparison.changes:
        lines.append(line(f"  {differing.text}"))
        for text in differing.diff.splitlines()[:MOST_DIFF_LINES]:
            lines += block(text, "    ", {"+": "green", "-": "red"}.get(text[:1], "dim"))
    return lines + ([line((f"! {comparison.unseen}", "yellow"))] if comparison.unseen else [])


def _at_what_cost(a: SideFacts, b: SideFacts) -> str:
    if a.cost_per_case and b.cost_per_case and abs(b.cost_per_case / a.cost_per_case - 1) >= 0.05:
        return f", at {_ratio(a.cost_per_case, b.cost_per_case)} the cost"
    return ""


def _ratio(before: float | None, after: float | None) -> str:
    return f"{float(f'{after / before:.2g}'):g}×" if before and after else ""


def _metric_rows(comparison: Comparison) -> list[list[Cell]]:
    a, b = comparison.a, comparison.b
    rows: list[list[Cell]] = [["", "A", "B", "change"]]
    for name in sorted(filter(is_rate, comparison.metrics), key=lambda name: name != "pass_rate"):
        difference = comparison.metrics[name]
        rows.append([name, written(name, difference.before), written(name, difference.after), points(difference.delta)])
    for name in ("unstable", "cost_per_case", "latency_p50"):
        before, after = getattr(a, name), getattr(b, name)
        if before is not None or after is not None:
            rows.append(
                [name, written(name, before), written(name, after), "" if is_rate(name) else _ratio(before, after)]
            )
    if a.run_id != b.run_id:
        rows.append(["duration", seconds(a.duration), seconds(b.duration), _ratio(a.duration, b.duration)])
    return rows
