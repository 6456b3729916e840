"""A calibration, and a pairwise comparison, as lines for a terminal."""

import os

from assay.calibration.agreement import Agreement, Calibration, TuningReport
from assay.calibration.judging import keeping
from assay.calibration.pairwise import PairwiseResult
from assay.core.errors import listed
from assay.core.formatting import counted, dollars, percent
from assay.core.masking import excerpt
from assay.report.document import BLANK, Block, Cell, Note, badge, line, next_step, table
from assay.report.wording import UNCALIBRATED

MOST_DISAGREEMENTS = 5


def calibration_lines(
    calibration: Calibration, *, full: bool, eval_path: str, store: str, has_logs: bool = False, waiting: str = ""
) -> list[Block]:
    """`waiting` is a run whose answers wait for the judge."""
    decided = badge("trusted", "good") if calibration.trusted else badge("not trusted", "bad")
    head = decided if calibration.complete else badge("incomplete")
    served = (
        f", served as {calibration.served_model}" if calibration.served_model not in (None, calibration.model) else ""
    )
    written = f" · written to {os.path.relpath(calibration.file)}" if calibration.file else ""
    lines: list[Block] = [line(head, f"  {calibration.eval}: {calibration.reason}")]
    tried = f" · try {calibration.try_number} on these labels" * (calibration.try_number > 1)
    cost = f" · {dollars(calibration.cost)}" if calibration.cost else ""
    lines.append(line((f"judge {calibration.model}{served}{tried}{cost}{written}", "quiet")))
    lines += [Note(text) for text in _cautions(calibration, eval_path, store)]
    if any(agreement.n for agreement in calibration.criteria.values()):
        lines += [BLANK, *_figures(calibration), BLANK, *_tables(calibration)]
    if calibration.tuning:
        lines += _tuning(calibration.tuning)
    if calibration.variations:
        rows = [
            [each.criterion, each.change, f"{each.moved:,} of {each.n:,}", f"{each.missing:,}" if each.missing else ""]
            for each in calibration.variations
        ]
        lines += [BLANK, *table([["", "", "verdicts that moved", "missing"], *rows])]
    lines += _disagreements(calibration, full)
    if waiting and calibration.trusted and calibration.subject != "pairwise":
        return [*lines, next_step(f"assay run {eval_path} --resume {waiting}{store}")]
    return [*lines, next_step(_next(calibration, eval_path, store, has_logs))]


def _cautions(calibration: Calibration, eval_path: str, store: str) -> list[str]:
    said = []
    for name, agreement in calibration.criteria.items():
        if agreement.disputed:
            differ = counted(agreement.disputed, "answer")
            said.append(f"{name}: people differ on {differ}. The majority counts, and a tie is a no")
        if agreement.reworded and str(agreement.reworded) not in calibration.reason:
            said.append(f"{name}: {agreement.reworded}, and are left out")
        if agreement.tuned_to:
            said.append(f"{name}: {agreement.tuned_to:,} labels don't count, since the judge may be tuned to them")
        if agreement.unjudged and calibration.complete:
            said.append(f"{name}: the judge failed on {counted(agreement.unjudged, 'answer')}, which counts against it")
        if agreement.spared:
            let = f"the `unless` check let {counted(agreement.spared, 'answer')} through without a call"
            said.append(f"{name}: {let}, and people say no to {agreement.spared_wrong:,} of them")
        if agreement.not_applicable:
            said.append(f"{name}: the judge found {counted(agreement.not_applicable, 'answer')} not applicable")
    if calibration.unexported_labels:
        count = counted(calibration.unexported_labels, "label")
        said.append(f"only this store has {count}. For CI and other clones: assay review {eval_path} --export{store}")
    return said


def _figures(calibration: Calibration) -> list[Block]:
    rows: list[list[Cell]] = [["", "labels", "kappa", "TPR", "TNR", "people's kappa", ""]]
    for name, agreement in calibration.criteria.items():
        people = agreement.people
        ceiling = f"{'–' if people.kappa is None else f'{people.kappa:.4f}'} on {people.n:,}" if people else ""
        state = line(("FAIL", "bad") if agreement.shortfall else ("ok", "good")) if calibration.complete else ""
        figures = (_figure(agreement, figure) for figure in ("kappa", "tpr", "tnr"))
        if agreement.kappa is not None or agreement.grade_kappa is None:
            rows.append([name, f"{agreement.n:,}", *figures, ceiling, state])
        if agreement.grade_kappa is not None:
            rows.append([f"{name}, by grade", f"{agreement.n:,}", _figure(agreement, "grade_kappa"), "", "", "", state])
    return table(rows)


def _figure(agreement: Agreement, name: str) -> str:
    if name not in agreement.intervals:
        return "–"
    low, high = agreement.intervals[name]
    return f"{getattr(agreement, name):.4f} ({low:.2f} to {high:.2f})"


def _tuning(report: TuningReport) -> list[Block]:
    lines: list[Block] = [BLANK, line(("tuning", "quiet"), f"  {report.reason}")]
    if report.candidates:
        rows = [[f"kappa on {report.hidden_labels:,} hidden answers", *report.candidates[0].kappa, "by chance", ""]]
        for each in report.candidates:
            kappas = ["–" if value is None else f"{value:.4f}" for value in each.kappa.values()]
            rows.append(
                [each.change, *kappas, "" if each.chance is None else f"p = {each.chance:.2g}", "kept" * each.kept]
            )
        lines += table(rows)
    lines += [Note(text) for text in report.notes]
    if report.file:
        read = f"read {os.path.relpath(report.file)} and commit it. It quotes labelled answers"
        lines.append(Note(f"{read}. A pinned baseline needs --rescore"))
    return lines


def _word(calibration: Calibration, said: bool | int | None) -> str:
    if not isinstance(said, bool):
        return "no winner" if said is None else str(said)
    return ("B", "A")[said] if calibration.subject == "pairwise" else ("no", "yes")[said]


def _tables(calibration: Calibration) -> list[Block]:
    yes, no = (_word(calibration, verdict) for verdict in (True, False))
    rows = [["", "", f"judge {yes}", f"judge {no}"]]
    for name, agreement in calibration.criteria.items():
        if agreement.kappa is None and agreement.grade_kappa is not None:
            continue
        counts = agreement.table
        rows.append([name, f"people {yes}", f"{counts.tp:,}", f"{counts.fn:,}"])
        rows.append(["", f"people {no}", f"{counts.fp:,}", f"{counts.tn:,}"])
    return table(rows) if len(rows) > 1 else []


def _disagreements(calibration: Calibration, full: bool) -> list[Block]:
    every = calibration.disagreements
    shown = every if full else every[:MOST_DISAGREEMENTS]
    more = f" (--all shows the other {len(every) - len(shown):,})" if len(shown) < len(every) else ""
    lines: list[Block] = (
        [BLANK, line(f"{counted(len(every), 'disagreement')} in the open half of the labels", (more, "quiet"))]
        if every
        else []
    )
    for each in shown:
        people, judge = (_word(calibration, said) for said in (each.people, each.judge))
        lines.append(line(f"  {each.case_id}  {each.criterion}: people {people}, judge {judge}"))
        texts = {"input": each.input, "answer": each.output, "judge": each.reason}
        lines += [
            line((f"    {name:8}", "quiet"), text if full else excerpt(text, 100)) for name, text in texts.items()
        ]
    return lines


def _next(calibration: Calibration, eval_path: str, store: str, has_logs: bool) -> str:
    is_pairwise = calibration.subject == "pairwise"
    if calibration.tuning and not calibration.tuning.complete:
        return f"assay calibrate {eval_path} --tune{store} (it asks only for what is missing)"
    if calibration.trusted:
        return f"assay pairwise A B{store}" if is_pairwise else f"assay run {eval_path}{store}"
    again = f"assay calibrate {eval_path}{' --pairwise' * is_pairwise}{store}"
    if not calibration.complete:
        return f"{again} (it asks only for what is missing)"
    if reworded := [name for name, each in calibration.criteria.items() if each.reworded and each.shortfall]:
        return f"if the question means the same, {keeping(again, reworded)}; if not, label anew with assay review"
    wanted = f"about {calibration.labels_wanted:,} more"
    if is_pairwise:
        more = f"add {wanted} pairs to judge.pairwise.labels (winner a is a yes, b a no)"
    elif has_logs:
        more = f"assay review {eval_path}{store} (label {wanted})"
    else:
        more = f"assay run {eval_path}{store} for answers, then assay review latest{store} to label {wanted}"
    if calibration.lacks_labels:
        return more
    better = "try a stronger model" if is_pairwise or calibration.tuning else f"{again} --tune, or try a stronger model"
    return f"{better}. Or, to settle it for this judge, {more}" if calibration.labels_wanted else better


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
