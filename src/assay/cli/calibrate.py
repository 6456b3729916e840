"""`assay calibrate` and `assay pairwise`."""

import os
import shlex
from typing import Any

import click

from assay.cli.output import Output, budget_option, eval_argument, reveal_option, with_output
from assay.cli.run import is_interactive
from assay.core.gc_tuning import quick_imports
from assay.server.connection import connect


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
            from assay.evals.loading import load_eval
            from assay.flows.calibrate import calibrate as flow
            from assay.report.calibration import calibration_lines

        options["name"] = load_eval(eval_path).eval.name
        request = CalibrationRequest(eval=os.path.abspath(eval_path), store=output.store.uri, **options)
        result = connection.run(lambda: flow(request))
    output.result(
        result, calibration_lines(result, full=full, eval_path=shlex.quote(eval_path), store=output.store.option)
    )
    return 0 if result.trusted else 1 if result.complete else 3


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
            from assay.flows.calibrate import pairwise as flow
            from assay.report.calibration import pairwise_lines

        path = eval_path and os.path.abspath(eval_path)
        request = PairwiseRequest(a=a, b=b, eval=path, store=output.store.uri, budget=budget)
        result = connection.run(lambda: flow(request))
    output.result(result, pairwise_lines(result))
    return {"worse": 1, "incomplete": 3}.get(result.verdict, 0)
