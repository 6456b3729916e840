"""`assay ingest`."""

import os
import shlex
from typing import TYPE_CHECKING, Any

import click

from assay.cli.output import Output, budget_option, eval_argument, with_output
from assay.cli.run import is_interactive
from assay.core.gc_tuning import quick_imports
from assay.server.connection import connect

if TYPE_CHECKING:
    from assay.production.logs.summary import IngestSummary
    from assay.report.document import Block

MOST_SHOWN = 5


def pairs(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f'"{pair}" has no "=". Write it as NAME=VALUE.')
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in given)}


field_option = click.option(
    "--field",
    "fields",
    metavar="FIELD=COLUMN",
    multiple=True,
    callback=pairs,
    help="Where a column has another name, as in input=request.question.",
)


def located(paths: tuple[str, ...]) -> list[str]:
    return [path if "://" in path else os.path.abspath(os.path.expanduser(path)) for path in paths]


@click.command()
@eval_argument
@click.argument("logs", nargs=-1, required=True)
@field_option
@click.option("--sample", type=click.FloatRange(0, 1), metavar="SHARE", help="To score. [1, or 0.1 with a judge]")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, metavar="N", help="Draws another sample. [0]")
@budget_option
@with_output
def ingest(output: Output, eval_path: str, logs: tuple[str, ...], **options: Any) -> int:
    """Read the rows of LOGS that are new, mask them, store them and score a sample.

    LOGS are JSONL, CSV or Parquet files, folders or globs, local or s3://. Exits 1 if a sampled answer crossed a
    boundary, and 3 if a file could not be read or a score is missing.
    """
    with connect(keep_server=is_interactive(), say=output.say) as connection:
        with quick_imports():
            from assay.evals.loading import load_eval
            from assay.flows.ingest import ingest as flow
            from assay.production.logs.ingest import IngestRequest

        options["name"] = load_eval(eval_path).eval.name
        request = IngestRequest(eval=os.path.abspath(eval_path), logs=located(logs), store=output.store.uri, **options)
        summary = connection.run(lambda: flow(request))
    lines = reading_lines(summary, output) + _scoring_lines(summary)
    if summary.feedback:
        lines.append(f"next: assay feedback {shlex.quote(eval_path)}{output.store.option}")
    output.result(summary, lines)
    return summary.exit_code


def reading_lines(summary: "IngestSummary", output: Output) -> "list[Block | str]":
    from assay.core.errors import listed
    from assay.core.formatting import counted
    from assay.report.document import line

    counts = [
        (summary.ingested, counted(summary.ingested, "new answer")),
        (summary.errors, f"{summary.errors:,} of them errors"),
        (summary.feedback, f"{counted(summary.feedback, 'piece')} of feedback"),
        (summary.set_aside, f"{counted(summary.set_aside, 'row')} set aside"),
    ]
    said = ", ".join(text for count, text in counts if count) or "nothing new"
    lines: list[Block | str] = [
        line(f"{summary.eval}: {said}", f" · batch {listed(summary.batches, 2)}" * bool(summary.batches))
    ]
    lines += [line((f"! {notice}", "warning")) for notice in summary.unread + summary.notices]
    lines += [line(f"  {row['place']}: {row['reason']}") for row in summary.first_set_aside[:MOST_SHOWN]]
    if summary.set_aside > MOST_SHOWN:
        lines.append(f'  all of them: assay sql "select place, reason, text from set_aside"{output.store.option}')
    return lines


def _scoring_lines(summary: "IngestSummary") -> "list[Block | str]":
    from assay.core.errors import listed
    from assay.core.formatting import counted, dollars, percent
    from assay.core.masking import excerpt
    from assay.report.document import line, table
    from assay.report.wording import UNCALIBRATED

    if not summary.ingested:
        return []
    cost = "" if summary.judge_cost is None else f" · {dollars(summary.judge_cost)}"
    lines: list[Block | str] = [
        "",
        f"{summary.sampled:,} of {summary.ingested - summary.errors:,} answers sampled{cost}",
    ]
    rows = [[name, f.format(), f"{f.n:,}", f"{f.missing:,}" * bool(f.missing)] for name, f in summary.metrics.items()]
    lines += table([["", "passed", "of", "missing"], *rows]) if rows else []
    if summary.not_applicable:
        lines.append(line(f"not applicable to these answers: {listed(summary.not_applicable)}"))
    if summary.violations:
        lines.append(line((f"! {counted(summary.violations, 'answer')} crossed a boundary", "bad")))
    if summary.judge.state in ("refused", "uncalibrated"):
        lines.append(
            line((f"! {summary.judge.reason if summary.judge.state == 'refused' else UNCALIBRATED}", "warning"))
        )
    rows = [[percent(row["overlap"], 0), excerpt(row["input"])] for row in summary.least_like[:MOST_SHOWN]]
    return lines + (["", *table([["overlap", "least like any case"], *rows])] if rows else [])
