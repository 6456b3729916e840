"""A calibration, and a pairwise comparison, as lines for a terminal."""

import os

from assay.calibration.agreement import Agreement, Calibration
from assay.calibration.pairwise import PairwiseResult
from assay.core.errors import listed
from assay.core.formatting import counted, percent
from assay.core.masking import excerpt
from assay.report.document import BLANK, Block, Cell, Note, badge, line, next_step, table
from assay.report.wording import UNCALIBRATED

MOST_DISAGREEMENTS = 5


def calibration_lines(calibration: Calibration, *, full: bool, eval_path: str, store: str) -> list[Block]:
    decided = badge("trusted", "good") if calibration.trusted else badge("not trusted", "bad")
    head = decided if calibration.complete else badge("incomplete")
    served = (
        f", served as {calibration.served_model}" if calibration.served_model not in (None, calibration.model) else ""
    )
    written = f" · written to {os.path.relpath(calibration.file)}" if calibration.file else ""
    lines: list[Block] = [line(head, f"  {calibration.eval}: {calibration.reason}")]
    lines.append(line((f"judge {calibration.model}{served}{written}", "quiet")))
    lines += [Note(text) for text in _cautions(calibration, store)]
    if any(agreement.n for agreement in calibration.criteria.values()):
        lines += [BLANK, *_figures(calibration), BLANK, *_tables(calibration)]
    if calibration.variations:
        rows = [
            [each.criterion, each.change, f"{each.moved:,} of {each.n:,}", f"{each.missing:,}" if each.missing else ""]
            for each in calibration.variations
        ]
        lines += [BLANK, *table([["", "", "verdicts that moved", "missing"], *rows])]
    lines += _disagreements(calibration, full)
    return [*lines, next_step(_next(calibration, eval_path, store))]


def _cautions(calibration: Calibration, store: str) -> list[str]:
    said = []
    for name, agreement in calibration.criteria.items():
        if agreement.disputed:
            differ = counted(agreement.disputed, "answer")
            said.append(f"{name}: people differ on {differ}. The majority counts, and a tie is a no")
        if agreement.not_applicable:
            said.append(f"{name}: the judge found {counted(agreement.not_applicable, 'answer')} not applicable")
    if calibration.unexported_labels:
        count = counted(calibration.unexported_labels, "label")
        said.append(f"only this store has {count}. For CI and other clones: assay review latest --export{store}")
    return said


def _figures(calibration: Calibration) -> list[Block]:
    rows: list[list[Cell]] = [["", "labels", "kappa", "TPR", "TNR", "people's kappa", ""]]
    for name, agreement in calibration.criteria.items():
        people = agreement.people
        ceiling = f"{'–' if people.kappa is None else f'{people.kappa:.4f}'} on {people.n:,}" if people else ""
        state = line(("FAIL", "bad") if agreement.shortfall else ("ok", "good")) if calibration.complete else ""
        figures = (_figure(agreement, figure) for figure in ("kappa", "tpr", "tnr"))
        rows.append([name, f"{agreement.n:,}", *figures, ceiling, state])
    return table(rows)


def _figure(agreement: Agreement, name: str) -> str:
    if name not in agreement.intervals:
        return "–"
    low, high = agreement.intervals[name]
    return f"{getattr(agreement, name):.4f} ({low:.2f} to {high:.2f})"


def _words(calibration: Calibration) -> dict[bool | None, str]:
    if calibration.subject == "pairwise":
        return {True: "A", False: "B", None: "no winner"}
    return {True: "yes", False: "no"}


def _tables(calibration: Calibration) -> list[Block]:
    yes, no = (_words(calibration)[verdict] for verdict in (True, False))
    rows = [["", "", f"judge {yes}", f"judge {no}"]]
    for name, agreement in calibration.criteria.items():
        counts = agreement.table
        rows.append([name, f"people {yes}", f"{counts.tp:,}", f"{counts.fn:,}"])
        rows.append(["", f"people {no}", f"{counts.fp:,}", f"{counts.tn:,}"])
    return table(rows)


def _disagreements(calibration: Calibration, full: bool) -> list[Block]:
    every, words = calibration.disagreements, _words(calibration)
    shown = every if full else every[:MOST_DISAGREEMENTS]
    more = f" (--all shows the other {len(every) - len(shown):,})" if len(shown) < len(every) else ""
    lines: list[Block] = [BLANK, line(counted(len(every), "disagreement"), (more, "quiet"))] if every else []
    for each in shown:
        lines.append(
            line(f"  {each.case_id}  {each.criterion}: people {words[each.people]}, judge {words[each.judge]}")
        )
        texts = {"input": each.input, "answer": each.output, "judge": each.reason}
        lines += [
            line((f"    {name:8}", "quiet"), text if full else excerpt(text, 100)) for name, text in texts.items()
        ]
    return lines


def _next(calibration: Calibration, eval_path: str, store: str) -> str:
    is_pairwise = calibration.subject == "pairwise"
    if calibration.trusted:
        return f"assay pairwise A B{store}" if is_pairwise else f"assay run {eval_path}{store}"
    again = f"assay calibrate {eval_path}{' --pairwise' * is_pairwise}{store}"
    if not calibration.complete:
        return f"{again} (it asks only for what is missing)"
    if not calibration.lacks_labels:
        return f"reword the question or change the judge, then {again}"
    if is_pairwise:
        return "add pairs to judge.pairwise.labels (winner a is a yes, b a no)"
    return f"assay run {eval_path}{store} for answers, then assay review latest{store} to label them"


def pairwise_lines(result: PairwiseResult) -> list[Block]:
    lines: list[Block] = [
        line(badge(result.verdict), f"  {result.reason}"),
        line((f"A is {result.a}, B is {result.b}", "quiet")),
    ]
    lines += [Note(UNCALIBRATED)] if result.uncalibrated else []
    if result.flip_rate is None:
        return lines
    judged = result.pairs - result.missing
    rows = [
        ["B's win rate", result.b_win_rate.format(), "a tie or a flip counts half"],
        ["B wins", f"{result.b_wins:,}", listed(result.b_won, 3)],
        ["A wins", f"{result.a_wins:,}", listed(result.a_won, 3)],
        ["ties", f"{result.ties:,}", ""],
        [
            "flips",
            f"{result.flipped:,} ({percent(result.flip_rate, 1)})",
            f"{result.same_in_both_orders:,} of {judged:,} were the same in both orders",
        ],
        *([["missing", f"{result.missing:,}", ""]] if result.missing else []),
    ]
    return [*lines, BLANK, *table(rows, header=False)]
