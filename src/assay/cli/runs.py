"""`assay runs`, `show`, `report` and `sql`."""

import shlex
from pathlib import Path

import click

from assay.cli.output import Output, is_eval_file, reveal_option, with_output
from assay.core.errors import InputError
from assay.core.files.cells import as_json, as_text
from assay.core.formatting import counted
from assay.core.masking import excerpt
from assay.report.document import Cell, badge, table
from assay.results.record.reader import Reader
from assay.results.record.stored import find_run

MOST_ROWS = 200


@click.command()
@click.argument("eval_name", metavar="[EVAL]", required=False)
@click.option(
    "--limit", "-n", default=20, type=click.IntRange(1), help="List at most this many runs.", show_default=True
)
@with_output
def runs(output: Output, eval_name: str | None, limit: int) -> None:
    """List runs, the latest first. EVAL is an eval's name or file."""
    from assay.core.metrics import RATE
    from assay.results.record.stored import unfinished

    if eval_name and is_eval_file(eval_name):
        from assay.evals.loading import load_eval

        eval_name = load_eval(eval_name).eval.name
    found, earlier = Reader(output.store).runs(eval_name, limit)
    listed_runs = []
    rows: list[list[Cell]] = []
    for row, summary in found:
        rates = {name: system.metrics["pass_rate"].value for name, system in summary.systems.items()}
        listed_runs.append(row | {"pass_rate": rates})
        known = sorted(rate for rate in rates.values() if rate is not None)
        span = " to ".join(dict.fromkeys(RATE.format(rate) for rate in known[:1] + known[-1:]))
        notes = ", ".join(name for name in ("partial", "holdout", "uncalibrated") if row[name])
        when = f"{summary.started_at.astimezone():%Y-%m-%d %H:%M}"
        rows.append(
            [
                summary.run_id,
                when,
                summary.eval,
                f"v{summary.set.number}",
                badge(summary.verdict),
                span,
                row["trigger"],
                notes,
            ]
        )
    open_plans = [plan for plan in unfinished(output.store) if eval_name in (None, plan.eval)]
    header = ["run", "started", "eval", "set", "verdict", "pass_rate", "trigger", ""]
    lines = [*table([header, *rows])] if rows else [f"The store {output.store.uri} has no finished runs."]
    more = [f"({earlier:,} earlier; --limit shows more)"] if earlier else []
    more += [
        f"unfinished: assay run {shlex.quote(plan.path or plan.eval)} --resume {plan.run_id}{output.store.option}"
        for plan in open_plans
    ]
    output.result({"runs": listed_runs, "unfinished": [plan.run_id for plan in open_plans]}, [*lines, *more])


@click.command()
@click.argument("run_name", metavar="[RUN]", default="latest")
@click.argument("case", required=False)
@reveal_option
@with_output
def show(output: Output, run_name: str, case: str | None, reveal: bool) -> None:
    """Show a run in full, or one case with its answers and scores. RUN is an id, its start, `latest` or `previous`.

    `assay show EVAL REQUEST` shows one request from the logs of an eval file.
    """
    if is_eval_file(run_name):
        _show_request(output, run_name, case, Reader(output.store, reveal=reveal, command=f"show {run_name} {case}"))
        return
    run = find_run(output.store, run_name)
    if case is None:
        from assay.calibration.corrected import with_corrected
        from assay.report.summary import summary_document

        reader = Reader(output.store, reveal=reveal, command=f"show {run.plan.run_id}")
        summary = reader.shown_summary(run, with_corrected(run))
        output.result(summary, summary_document(summary, "full", store=output.store.option))
        return
    from assay.report.case import case_lines
    from assay.report.difference import pair_lines
    from assay.report.document import BLANK
    from assay.report.wording import UNCALIBRATED
    from assay.results.compare.answers import earlier_answers

    reader = Reader(output.store, reveal=reveal, command=f"show {run.plan.run_id} {case}")
    inspected = reader.case(run, case)
    pairs = [] if inspected["hidden"] else earlier_answers(run, inspected["case"]["id"], reader)
    inspected["earlier"] = [pair.model_dump() for pair in pairs]
    since = [block for pair in pairs for block in (BLANK, *pair_lines(pair, f"{pair.system} since run {pair.old_run}"))]
    output.result(
        inspected, [*case_lines(inspected), *since, *([f"! {UNCALIBRATED}"] if run.summary.uncalibrated else [])]
    )


def _show_request(output: Output, eval_path: str, name: str | None, reader: Reader) -> None:
    from assay.evals.admission import read_eval_set
    from assay.evals.loading import load_eval
    from assay.production.logs.similar import Holdout
    from assay.production.logs.traffic import Traffic
    from assay.report.case import request_lines

    if name is None:
        raise click.UsageError(f"Name a logged request after {eval_path}. For its last run: assay show latest")
    file = load_eval(eval_path)
    traffic = Traffic(output.store, file.eval.name)
    found = traffic.find(name)
    if Holdout(read_eval_set(file).cases).covers(found.case) and not reader.reveals(file.eval.name):
        raise InputError(f"The request {name} is also a holdout case. Add --reveal to see it.")
    request = traffic.inspected(found)
    promote = f"assay feedback promote {shlex.quote(eval_path)} {request['request_key']}{output.store.option}"
    output.result(request, [*request_lines(request), f"next, to make it a case: {promote}"])


@click.command()
@click.argument("query")
@reveal_option
@with_output
def sql(output: Output, query: str, reveal: bool) -> None:
    """Query the store with DuckDB. Its main tables are runs, cases, answers, scores and metrics."""
    from assay.production.logs.held_out import HeldOutRows

    found = Reader(output.store, reveal=reveal, command=f"sql {query}").sql(query, HeldOutRows(output.store).keys)
    cells = [
        ["NULL" if value is None else excerpt(_text(value)) for value in row] for row in found.head(MOST_ROWS).rows()
    ]
    cut = f", the first {MOST_ROWS} shown; --json gives all" if found.height > MOST_ROWS else ""
    # A sum of whole numbers is a decimal, which would otherwise be written as text.
    document = {"columns": found.columns, "rows": as_json(found.to_dicts())} if output.is_json else None
    output.result(document, [*table([found.columns, *cells]), f"({counted(found.height, 'row')}{cut})"])


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}" if 10_000 <= abs(value) < 1e15 else f"{value:.6g}"
    return as_text(as_json(value)) if isinstance(value, bool | list | dict) else str(value)


@click.command()
@click.argument("run_name", metavar="[RUN]", default="latest")
@click.option(
    "--output",
    "-o",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Where to write it. [report-RUN.html]",
)
@reveal_option
@with_output
def report(output: Output, run_name: str, path: Path | None, reveal: bool) -> None:
    """Write a run as one HTML file that needs no network. RUN is an id, its start, or `latest`."""
    run = find_run(output.store, run_name)
    run_id = run.plan.run_id
    path = path or Path(f"report-{run_id[:8]}.html")
    from assay.report.html import report_data, report_page

    data = report_data(
        run, Reader(output.store, reveal=reveal, command=f"report {run_id}"), store_option=output.store.option
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(report_page(data), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} can't be written ({error.strerror}). Give another path with -o.") from None
    total, detailed = data["board"]["total"], len(data["details"])
    lines = [f"Wrote {path}. {data['run']['headline']}"]
    if detailed < total:
        lines.append(
            f"It has the answers of the worst {detailed:,} of {counted(total, 'case')}. "
            f"For any other: assay show {run_id[:8]} CASE{output.store.option}"
        )
    document = {
        "run_id": run_id,
        "verdict": run.summary.verdict,
        "path": str(path),
        "cases": total,
        "detailed": detailed,
    }
    output.result(document, lines)
