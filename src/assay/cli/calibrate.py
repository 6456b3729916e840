"""`assay calibrate`."""

import os
import shlex
from typing import Any

import click

from assay.cli.output import Output, eval_argument, reveal_option, with_output
from assay.cli.run import is_interactive
from assay.launch.collector import quick_imports
from assay.launch.connection import connect

budget_option = click.option(
    "--budget", type=click.FloatRange(0, min_open=True), metavar="USD", help="Stop once this much is spent."
)


@click.command()
@eval_argument
@click.option("--all", "full", is_flag=True, help="List every disagreement in full.")
@click.option("--pairwise", is_flag=True, help="Measure the judge on labelled pairs, not on the criteria.")
@click.option("--reorder", is_flag=True, help="Also count the verdicts that move with the criteria's order.")
@click.option(
    "--reword", "rewordings", multiple=True, metavar="NAME=QUESTION", help="Likewise with this wording. Repeatable."
)
@click.option("--probe", is_flag=True, help="Spend one call on learning whether another model is served now.")
@budget_option
@reveal_option
@with_output
def calibrate(output: Output, eval_path: str, full: bool, **options: Any) -> int:
    """Measure the judge against people's labels: exit 0 when it is trusted, 1 when not, 3 when it failed to answer."""
    with connect(keep_server=is_interactive(), say=output.say) as connection:
        with quick_imports():
            from assay.calibration.requests import CalibrationRequest
            from assay.calibration.terminal import calibration_lines
            from assay.flows.calibrate import calibrate as flow

        request = CalibrationRequest(eval=os.path.abspath(eval_path), store=output.store.uri, **options)
        result = connection.run(lambda: flow(request))
    output.result(
        result, calibration_lines(result, full=full, eval_path=shlex.quote(eval_path), store=output.store.option)
    )
    return 0 if result.trusted else 1 if result.complete else 3
