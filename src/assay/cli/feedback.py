"""`assay feedback` and `assay workflow`."""

import shlex
from dataclasses import asdict

import click

from assay.cli.ingest import reading_lines
from assay.cli.output import Output, eval_argument, field_option, located, pairs, with_output
from assay.core.files.cells import as_text
from assay.core.formatting import counted, percent
from assay.core.masking import excerpt
from assay.evals.admission import read_eval_set
from assay.evals.cases.case import Case
from assay.evals.loading import load_eval
from assay.evals.systems.recorded import RecordedSystem
from assay.production.feedback import promotion
from assay.production.feedback.candidates import (
    Candidate,
    Period,
    PeriodRates,
    candidates,
    feedback_rates,
    read_feedback,
)
from assay.production.feedback.fix_proofs import fix_proofs, proof_lines
from assay.production.feedback.workflow_import import import_workflow
from assay.production.logs.reader import LogReader
from assay.production.logs.requests import FEEDBACK_KINDS
from assay.report.document import Block, Note, line, table
from assay.results.workflow import period_scores, read_workflow, workflow_warning
from assay.store.store import current_user

MOST_PERIODS = 8

BAR_WIDTH = 10


class _ListByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        names_command = not args or args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if names_command else ["list", *args])


@click.group(cls=_ListByDefault)
def feedback() -> None:
    """Turn corrections, overrides and escalations into cases. `assay feedback EVAL` is short for `list`."""


@feedback.command("list")
@eval_argument
@click.option("--by", type=click.Choice(["day", "week", "month"]), default="week", help="The rates' period. [week]")
@click.option("--limit", type=click.IntRange(1), default=10, metavar="N", help="Candidates to show. [10]")
@with_output
def list_feedback(output: Output, eval_path: str, by: Period, limit: int) -> None:
    """Show the rates over time, and the candidate cases."""
    file, store = load_eval(eval_path), output.store
    name = file.eval.name
    given = read_feedback(store, name)
    rates = feedback_rates(store, name, given, by)
    found = candidates(store, name, given, read_eval_set(file))
    new = [candidate for candidate in found if not candidate.case_id]
    covered = [candidate for candidate in found if candidate.case_id]
    lines = _rate_lines(rates, by) or [
        line("No feedback yet. It comes with `assay ingest` or `assay feedback import`.")
    ]
    if unknown := given["input"].null_count():
        lines.append(
            line((f"! {counted(unknown, 'piece')} of feedback can't be a case until a log gives the input", "warning"))
        )
    lines += _candidate_lines(new[:limit], "candidate") + _candidate_lines(covered[:limit], "has a case")
    if len(new) > limit:
        lines.append(line(f"{len(new) - limit:,} more candidates show with --limit {len(new)}"))
    if new:
        expected = "" if new[0].correction else " --expected TEXT"
        lines.append(
            line(f"next: assay feedback promote {shlex.quote(eval_path)} {new[0].id}{expected}{output.store.option}")
        )
    output.result({"rates": rates, "candidates": new, "covered": covered}, lines)


def _rate_lines(rates: list[PeriodRates], by: Period) -> list[Block]:
    rows = [
        [
            f"{each.period:%Y-%m-%d}",
            f"{each.requests:,}",
            *(f"{each.counts[kind]:,} = {rate.format()}" if rate.n else "–" for kind, rate in each.rates.items()),
            f"{each.unmatched:,}" * bool(each.unmatched),
        ]
        for each in rates[-MOST_PERIODS:]
    ]
    return table([[by, "requests", *(f"{kind}s" for kind in FEEDBACK_KINDS), "in no log"], *rows]) if rows else []


def _candidate_lines(found: list[Candidate], heading: str) -> list[Block]:
    rows = [
        [
            each.id,
            ", ".join(counted(count, kind) for kind, count in each.kinds.items()),
            excerpt(Case(input=each.input).question, 60),
            excerpt(each.correction or "", 40),
            each.case_id or "",
        ]
        for each in found
    ]
    return [line(""), *table([[heading, "feedback", "input", "correction", "case"], *rows])] if rows else []


@feedback.command("import")
@eval_argument
@click.argument("files", nargs=-1, required=True)
@field_option
@with_output
def import_feedback(output: Output, eval_path: str, files: tuple[str, ...], fields: dict[str, str]) -> int:
    """Read feedback from FILES of its own. A row has `feedback`, and a logged request's `id` or an `input`."""
    file = load_eval(eval_path)
    reader = LogReader(output.store, file, located(files), fields, only_feedback=True)
    reader.require_logs()
    with reader.reading(), file.sources.resources:
        for batch in reader.batches():
            reader.store_batch(batch)
    summary = reader.summary()
    told = {"eval", "batches", "feedback", "set_aside", "first_set_aside", "unread"}
    output.result(summary.model_dump(include=told), reading_lines(summary, output))
    return summary.exit_code


@feedback.command()
@eval_argument
@click.argument("candidate")
@click.option("--expected", metavar="TEXT", multiple=True, help="A right answer. [the correction]")
@click.option("--criterion", "criteria", metavar="QUESTION", multiple=True, help="A yes/no question for the judge.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Give the case this tag. Repeatable.")
@click.option(
    "--var",
    "variables",
    metavar="NAME=VALUE",
    multiple=True,
    callback=pairs,
    help="Set a variable of the case. [as logged]",
)
@click.option(
    "--input", "given", metavar="TEXT", help="Use this in place of the logged input, as where that has masks."
)
@click.option("--id", "case_id", metavar="ID", help="The new case's id.")
@with_output
def promote(
    output: Output,
    eval_path: str,
    candidate: str,
    expected: tuple[str, ...],
    criteria: tuple[str, ...],
    tags: tuple[str, ...],
    variables: dict[str, str],
    given: str | None,
    case_id: str | None,
) -> None:
    """Add CANDIDATE, or the logged request with that id, to the eval's own file of cases.

    It becomes a regression case where it had feedback, an error or a failed score.
    """
    file = load_eval(eval_path)
    choices = promotion.Choices(case_id, given, expected, criteria, tags, variables, current_user())
    case = promotion.promote(output.store, file, candidate, choices)
    facts = {"input": case.question, "expected": as_text(case.expected), "source": case.source or ""}
    lines: list[Block] = [line(f"Added {case.id} to {file.eval.case_files[-1]}.")]
    lines += table([[name, excerpt(text, 100)] for name, text in facts.items() if text], header=False, indent="  ")
    if all(isinstance(system, RecordedSystem) for system in file.eval.systems.values()):
        lines.append(Note("the eval has only recorded answers, and none for this case. Add your app under `systems`"))
    why = ", to see it fail before the fix" * (case.kind == "regression")
    lines.append(line(f"next{why}: assay run {shlex.quote(eval_path)}{output.store.option}"))
    output.result({"case_id": case.id, "file": file.eval.case_files[-1], "case": case.record()}, lines)


@feedback.command()
@eval_argument
@with_output
def history(output: Output, eval_path: str) -> None:
    """Show when each regression case first failed, and when it passed."""
    proofs = fix_proofs(output.store, load_eval(eval_path).eval.name)
    lines = proof_lines(proofs) or ["The latest stored set has no regression case."]
    output.result({"regression_cases": list(map(asdict, proofs))}, map(line, lines))


@click.command()
@eval_argument
@click.argument("figures_path", metavar="[FILE]", required=False)
@click.option("--higher-is-better", "higher", metavar="FIGURE", multiple=True, help="For the others, lower is better.")
@with_output
def workflow(output: Output, eval_path: str, figures_path: str | None, higher: tuple[str, ...]) -> None:
    """Show workflow figures beside the scores, after importing those in FILE.

    FILE has a `period` (2026-03, 2026-W10, 2026-Q1 or its first day) and a column for each figure.
    """
    config, store = load_eval(eval_path).eval, output.store
    if figures_path:
        output.say(import_workflow(store, config.name, figures_path, config.locale, higher))
    elif higher:
        raise click.UsageError("--higher-is-better goes with a FILE to import.")
    figures = read_workflow(store, config.name)
    periods = figures["period"].unique().sort().to_list()
    scores, warning = period_scores(store, config.name, periods), workflow_warning(store, config.name)
    columns: dict[str, dict[object, str]] = {}
    for score in scores:
        cell = f"{_bar(score.pass_rate)} {percent(score.pass_rate, 0)} ({counted(score.runs, 'run')})"
        columns.setdefault(f"pass_rate of {score.system}", {})[score.period] = cell
    for (figure,), own in figures.group_by("figure", maintain_order=True):
        largest = max(map(abs, own["value"])) or 1
        columns[figure] = {period: f"{_bar(value / largest)} {value:g}" for period, _, value in own.rows()}
    rows = [[f"{period:%Y-%m-%d}", *(cells.get(period, "–") for cells in columns.values())] for period in periods]
    lines = table([["period", *columns], *rows]) if rows else [line("No figures yet. Name a FILE to import some.")]
    if rows and not scores:
        lines.append(line("No complete run falls in these periods, so there are no scores to show."))
    if warning:
        lines.append(line((f"! {warning}", "warning")))
    output.result({"figures": figures.to_dicts(), "scores": scores, "warning": warning}, lines)


def _bar(share: float) -> str:
    return ("█" * round(share * BAR_WIDTH)).ljust(BAR_WIDTH, "·")
