"""`assay ingest`."""

import os
import shlex
from typing import TYPE_CHECKING, Any

import click

from assay.cli.output import Output, budget_option, eval_argument, field_option, located, with_output
from assay.cli.run import is_interactive
from assay.core.gc_tuning import quick_imports
from assay.server.connection import connect

if TYPE_CHECKING:
    from assay.production.logs.summary import IngestSummary
    from assay.report.document import Block

MOST_SHOWN = 5


@click.command()
@eval_argument
@click.argument("logs", nargs=-1)
@field_option
@click.option("--sample", type=click.FloatRange(0, 1), metavar="SHARE", help="The share that the judge gets. [0.1]")
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, metavar="N", help="Draws another sample. [0]")
@click.option(
    "--since", type=click.DateTime(["%Y-%m-%d"]), metavar="DATE", help="Judge stored answers read since. [a week ago]"
)
@budget_option
@with_output
def ingest(output: Output, eval_path: str, logs: tuple[str, ...], **options: Any) -> int:
    """Read the rows of LOGS that are new, mask and store them, check them all, and judge a sample.

    LOGS are JSONL, CSV or Parquet files, folders or globs, local or s3://. The default is the eval's `monitor.logs`.
    Exits 1 if an answer crossed a boundary or a threshold is missed, and 3 if a file could not be read, many
    requests are errors, or a score is missing.
    """
    with connect(keep_server=is_interactive(), say=output.say) as connection:
        with quick_imports():
            from assay.evals.loading import load_eval
            from assay.flows.ingest import ingest as flow
            from assay.production.logs.ingest import IngestRequest

        options["name"] = load_eval(eval_path).eval.name
        request = IngestRequest(eval=os.path.abspath(eval_path), logs=located(logs), store=output.store.uri, **options)
        summary = connection.run(lambda: flow(request))
    lines = reading_lines(summary, output) + scoring_lines(summary)
    path, store = shlex.quote(eval_path), output.store.option
    if summary.first_violations:
        lines.append(f"next: assay show {path} {shlex.quote(summary.first_violations[0]['request'])}{store}")
    elif summary.judge.next_command:
        lines.append(f"next: {summary.judge.next_command}")
    elif summary.feedback:
        lines.append(f"next: assay feedback {path}{store}")
    output.result(summary, lines)
    return summary.exit_code


def reading_lines(summary: IngestSummary, output: Output) -> list[Block | str]:
    from assay.core.errors import listed
    from assay.core.formatting import counted
    from assay.report.document import line

    counts = [
        (summary.ingested, counted(summary.ingested, "new answer")),
        (summary.errors, f"{summary.errors:,} of them errors"),
        (summary.judged_later, f"{counted(summary.judged_later, 'stored answer')} judged"),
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


def scoring_lines(summary: IngestSummary) -> list[Block | str]:
    from assay.core.errors import listed
    from assay.core.formatting import counted, dollars, percent
    from assay.core.masking import excerpt
    from assay.report.document import Cell, line, table
    from assay.report.summary import gate_state
    from assay.report.wording import UNCALIBRATED

    lines: list[Block | str] = []
    if summary.checked:
        cost = "" if summary.judge_cost is None else f" · {dollars(summary.judge_cost)}"
        drawn = f", {summary.sampled:,} of them drawn for the judge" * (0 < summary.sampled < summary.checked)
        lines += ["", f"{counted(summary.checked, 'answer')} checked{drawn}{cost}"]
    rows: list[list[Cell]] = []
    for name in dict.fromkeys([*summary.metrics, *(ruling.metric for ruling in summary.rulings)]):
        rulings, figure = [each for each in summary.rulings if each.metric == name], summary.metrics.get(name)
        counts = (
            [figure.format(), f"{figure.n:,}", f"{figure.missing:,}" * bool(figure.missing)] if figure else [""] * 3
        )
        rows.append([name, *counts, ", ".join(ruling.needs for ruling in rulings), gate_state(rulings)])
    lines += table([["", "passed", "of", "missing", "gate", ""], *rows]) if rows else []
    if summary.not_applicable:
        lines.append(line(f"not applicable to these answers: {listed(summary.not_applicable)}"))
    if summary.checked and not summary.metrics:
        lines.append(line(("! no scorer applies to these answers, so nothing is known of their quality", "warning")))
    lines += [line((f"! {ruling.reason}", "bad")) for ruling in summary.rulings if ruling.verdict == "fail"]
    if summary.has_many_errors:
        share = percent((summary.errors + summary.set_aside) / (summary.ingested + summary.set_aside))
        lines.append(line((f"! {share} of the rows are errors or were set aside", "bad")))
    if summary.violations:
        lines.append(line((f"! {counted(summary.violations, 'answer')} crossed a boundary", "bad")))
        crossed = [[excerpt(v["request"], 40), v["scorer"], excerpt(v["reason"])] for v in summary.first_violations]
        lines += table(crossed[:MOST_SHOWN], header=False, indent="  ")
    if summary.judge.state in ("refused", "uncalibrated"):
        lines.append(
            line((f"! {summary.judge.reason if summary.judge.state == 'refused' else UNCALIBRATED}", "warning"))
        )
    rows = [[percent(row["overlap"], 0), excerpt(row["input"])] for row in summary.least_like[:MOST_SHOWN]]
    return lines + (["", *table([["overlap", "least like any case"], *rows])] if rows else [])
