"""A run as Markdown, for a pull-request comment. Users' text passes through `prose` or `code`, and so stays text."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby

from assay.masking import excerpt
from assay.metrics.figure import NO_FIGURE
from assay.metrics.names import ALL, written
from assay.report.lines import counted, inert
from assay.report.wording import cautions, facts, finding_text, movement, telling_metrics
from assay.runs.summary import Ruling, Summary, SystemSummary

# GitHub refuses a comment of over 65,536 characters. In bytes, so that it holds however they are counted.
MOST_BYTES = 40_000
MOST_ROWS, MOST_COLUMNS, MOST_DETAILED = 20, 8, 5
_MARKS = {"pass": "✅", "ungated": "⚪", "fail": "❌", "incomplete": "⚠️", "untested": "⚪"}
# Backslashes don't stop GitHub from linking a mention, an address, an issue or a commit. Only a code span does.
_HARMLESS = re.compile(
    r"""(?i)(?!.*(?:gh-\d|[0-9a-f]{7}))
    (?: [("]? (?: [$+-](?=\d) )? [^\W_]+ (?: (?:['–-]|[.,](?=\d)) [^\W_]+ )* [%×]? [)",.;:?]* | [=·→≥≤–] )""",
    re.VERBOSE,
)


def code(text: str, length: int = 300) -> str:
    # A bar would end a table's cell even inside a code span.
    line = inert(excerpt(text, length)).replace("|", "∣")
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " if "`" in line else ""
    return f"{fence}{padding}{line}{padding}{fence}" if line else ""


def prose(text: str, length: int = 400) -> str:
    """Ordinary words as they are, and all others as code."""
    runs = groupby(excerpt(text, length).split(), key=lambda word: bool(_HARMLESS.fullmatch(word)))
    return " ".join(" ".join(words) if is_harmless else code(" ".join(words), length) for is_harmless, words in runs)


def markdown_summary(summary: Summary) -> str:
    run = summary.run_id[:8]
    worst = [case.case_id for system in _by_urgency(summary).values() for case in system.worst]
    ending = f"Everything about this run: {code(f'assay report {run}')}"
    if worst and len(worst[0]) < 200:
        ending += f" · one case: {code(f'assay show {run} {shlex.quote(worst[0])}')}"
    blocks, room = [], MOST_BYTES
    for block in filter(None, _blocks(summary)):
        room -= len(block.encode()) + 2
        if room < 0:
            blocks.append("The rest did not fit in a comment.")
            break
        blocks.append(block)
    return "\n\n".join([*blocks, ending]) + "\n"


def _blocks(summary: Summary) -> Iterator[str]:
    yield f"## {_MARKS[summary.verdict]} {summary.verdict.capitalize()}: {prose(summary.eval, 100)}"
    yield f"**Why:** {prose(summary.reason)}"
    yield prose(facts(summary))
    warnings = [finding_text(finding, summary) for finding in summary.findings if finding.level == "warning"]
    yield from (f"> ⚠️ {prose(text)}" for text in [*cautions(summary), *warnings[:MOST_ROWS]])
    systems, is_fan_out = _by_urgency(summary), len(summary.systems) > 1
    if is_fan_out:
        yield _systems_table(systems)
    for name in list(systems)[:MOST_DETAILED]:
        if is_fan_out:
            yield f"### {_MARKS[systems[name].verdict]} {code(name, 100)}"
        yield from _system_blocks(systems[name])
    for finding in summary.findings:
        if finding.level == "insight":
            yield f"**Note:** {prose(finding_text(finding, summary))}"
            yield _table([[prose(cell, 80) for cell in row[:MOST_COLUMNS]] for row in finding.table])


def _by_urgency(summary: Summary) -> dict[str, SystemSummary]:
    return dict(sorted(summary.systems.items(), key=lambda item: item[1].verdict != summary.verdict))


def _systems_table(systems: dict[str, SystemSummary]) -> str:
    rows = [
        [
            code(name, 100),
            f"{_MARKS[system.verdict]} {system.verdict}",
            system.metrics["pass_rate"].written("pass_rate"),
            _before(system, "pass_rate"),
            written("cost_per_case", cost) if (cost := system.metrics["cost_per_case"].value) is not None else "",
        ]
        for name, system in systems.items()
    ]
    return _table([["System", "Verdict", "Pass rate", "Baseline", "Cost per case"], *rows])


def _before(system: SystemSummary, metric: str) -> str:
    return "" if system.baseline.get(metric) is None else written(metric, system.baseline[metric])


def _system_blocks(system: SystemSummary) -> Iterator[str]:
    rows = [["Metric", "Now (95% interval)", "People would say", "Cases", "Missing", "Baseline", "Gate"]]
    keys = [(name, ALL) for name in telling_metrics(system)] + [(r.metric, r.slice) for r in system.rulings if r.needs]
    for name, where in dict.fromkeys(keys):
        figure = (system.metrics if where == ALL else system.slices.get(where, {})).get(name, NO_FIGURE)
        rulings = [r for r in system.rulings if (r.metric, r.slice) == (name, where) and r.needs]
        rows.append(
            [
                code(name if where == ALL else f"{name} {where.removeprefix('split:')}", 100),
                figure.written(name),
                system.corrected[name].written(name) if name in system.corrected and where == ALL else "",
                f"{figure.n:,}",
                f"{figure.missing:,}" if figure.missing else "",
                _before(system, name) if where == ALL else "",
                ", ".join(_ruled(ruling, ruling.needs) for ruling in rulings),
            ]
        )
    yield _table(rows)
    unmet = [ruling for ruling in system.rulings if ruling.verdict in ("fail", "incomplete")]
    yield "\n".join(f"- {_ruled(ruling, ruling.reason)}" for ruling in unmet[:MOST_ROWS])
    yield "\n".join(f"- {cause.count:,} missing: {code(cause.message)}" for cause in system.causes[:3])
    if comparison := system.comparison:
        yield f"**Against the baseline:** {prose(movement(comparison))}"
        if comparison.changes:
            yield f"**What differs:** {prose('; '.join(change.text for change in comparison.changes), 1000)}"
    cases = [[code(case.case_id, 100), code(case.scorer, 100), prose(case.reason)] for case in system.worst]
    yield _table([["Worst cases", "Failed", "Reason"], *cases])


def _ruled(ruling: Ruling, text: str) -> str:
    return f"{_MARKS[ruling.verdict]} {prose(text)}{' (within noise)' if ruling.within_noise else ''}"


def _table(rows: Sequence[Sequence[str]]) -> str:
    """Without the columns that are empty below the header."""
    if len(rows) < 2:
        return ""
    header, *body = ([*row, *[""] * (len(rows[0]) - len(row))] for row in rows[: MOST_ROWS + 1])
    kept = [index for index in range(len(header)) if any(row[index] for row in body)]
    lines = [f"| {' | '.join(row[index] for index in kept)} |" for row in (header, ["---"] * len(header), *body)]
    left_out = len(rows) - 1 - len(body)
    return "\n".join(lines) + (f"\n\n(and {counted(left_out, 'more row')})" if left_out else "")
