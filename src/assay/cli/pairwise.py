"""`assay pairwise`."""

import os

import click

from assay.cli.calibrate import budget_option
from assay.cli.output import Output, with_output
from assay.cli.run import is_interactive
from assay.launch.collector import quick_imports
from assay.launch.connection import connect


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--eval", "eval_path", metavar="EVAL", help="The eval file with the judge. [that of B]")
@budget_option
@with_output
def pairwise(output: Output, a: str, b: str, eval_path: str | None, budget: float | None) -> int:
    """Ask the judge which of two systems answers better. Each is RUN or RUN:SYSTEM. Exit 1 when B is worse."""
    with connect(keep_server=is_interactive(), say=output.say) as connection:
        with quick_imports():
            from assay.calibration.requests import PairwiseRequest
            from assay.calibration.terminal import pairwise_lines
            from assay.flows.pairwise import pairwise as flow

        path = eval_path and os.path.abspath(eval_path)
        request = PairwiseRequest(a=a, b=b, eval=path, store=output.store.uri, budget=budget)
        result = connection.run(lambda: flow(request))
    output.result(result, pairwise_lines(result))
    return {"worse": 1, "incomplete": 3}.get(result.verdict, 0)
