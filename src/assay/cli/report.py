"""`assay report`."""

from pathlib import Path

import click

from assay.cases.holdout import record_reveal
from assay.cli.output import Output, reveal_option, with_output
from assay.errors import InputError
from assay.report.html import report_data, report_page
from assay.report.lines import counted
from assay.runs.catalog import find_run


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
    data = report_data(run, reveal=reveal, store_option=output.store.option)
    if data["revealed"]:
        record_reveal(output.store, run.plan.eval, f"report {run_id}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(report_page(data), encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path} can't be written ({error.strerror}). Give another path with -o.") from None
    total, detailed = data["cases"]["total"], len(data["cases"]["details"])
    lines = [f"Wrote {path}. {data['headline']}"]
    if detailed < total:
        lines.append(
            f"It has the answers of the worst {detailed:,} of {counted(total, 'case')}. "
            f"For any other: assay show {run_id[:8]} CASE{output.store.option}"
        )
    document = {"run_id": run_id, "verdict": data["verdict"], "path": str(path), "cases": total, "detailed": detailed}
    output.result(document, lines)
