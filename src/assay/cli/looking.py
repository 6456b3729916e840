"""`assay runs`, `show` and `sql`."""

import shlex

import click

from assay.cases.holdout import EVERY_EVAL, record_reveal
from assay.cli.output import Output, reveal_option, with_output
from assay.files.cells import as_json, as_text
from assay.masking import excerpt
from assay.report.lines import Cell, badge, counted, table

MOST_ROWS = 200


@click.command()
@click.argument("eval_name", metavar="[EVAL]", required=False)
@click.option("--limit", "-n", default=20, type=click.IntRange(1), help="How many of the latest.", show_default=True)
@with_output
def runs(output: Output, eval_name: str | None, limit: int) -> None:
    """List runs, the latest first. EVAL is an eval's name or file."""
    from assay.metrics.names import written
    from assay.runs.catalog import list_runs, read_runs, unfinished
    from assay.runs.summary import Summary

    if eval_name and eval_name.endswith((".yaml", ".yml")):
        from assay.config.loading import load_eval

        eval_name = load_eval(eval_name).eval.name
    entries = list_runs(output.store, eval_name)
    found = read_runs(output.store, reversed(entries[-limit:]))
    listed_runs = []
    rows: list[list[Cell]] = []
    for row in found.drop("config", "plan").to_dicts():
        summary = Summary.model_validate_json(row.pop("summary"))
        rates = {name: system.metrics["pass_rate"].value for name, system in summary.systems.items()}
        listed_runs.append(row | {"pass_rate": rates})
        known = sorted(rate for rate in rates.values() if rate is not None)
        span = " to ".join(dict.fromkeys(written("pass_rate", rate) for rate in known[:1] + known[-1:]))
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
    more = [f"({len(entries) - limit:,} earlier; --limit shows more)"] if len(entries) > limit else []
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
    """Show a run in full, or one case with its answers and scores. RUN is an id, its start, or `latest`."""
    from assay.runs.catalog import find_run

    run = find_run(output.store, run_name)
    if case is None:
        from assay.calibration.corrected import with_corrected
        from assay.report.terminal import summary_lines

        summary = with_corrected(run)
        output.result(summary, summary_lines(summary, full=True, store=output.store.option))
        return
    from assay.report.terminal_case import case_lines
    from assay.report.wording import UNCALIBRATED
    from assay.runs.inspection import inspect_case

    inspected = inspect_case(run, case, reveal=reveal)
    if reveal and inspected["case"].get("split") == "holdout":
        record_reveal(output.store, run.plan.eval, f"show {run.plan.run_id} {inspected['case']['id']}")
    output.result(inspected, [*case_lines(inspected), *([f"! {UNCALIBRATED}"] if run.summary.uncalibrated else [])])


@click.command()
@click.argument("query")
@reveal_option
@with_output
def sql(output: Output, query: str, reveal: bool) -> None:
    """Query the store with DuckDB. Its main tables are runs, cases, answers, scores and metrics."""
    from assay.store import sql

    found = sql.query(output.store, query, reveal=reveal)
    if reveal:
        record_reveal(output.store, EVERY_EVAL, f"sql {query}")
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
