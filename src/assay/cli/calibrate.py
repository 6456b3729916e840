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
@click.option("--tune", is_flag=True, help="Try giving the judge examples and guidance, and keep what helps.")
@click.option(
    "--keep-labels",
    multiple=True,
    metavar="NAME",
    help="This criterion was reworded but means the same, so its labels still count. Repeatable.",
)
@click.option(
    "--all", "full", is_flag=True, help="List each disagreement in full, apart from the hidden half of the labels."
)
@click.option("--pairwise", is_flag=True, help="Measure the judge on labelled pairs, not on the criteria.")
@click.option("--reorder", is_flag=True, help="Also count the verdicts that change with the criteria's order.")
@click.option(
    "--reword",
    "rewordings",
    multiple=True,
    metavar="NAME=QUESTION",
    help="Also count the verdicts that change under this other wording. Repeatable.",
)
@click.option("--probe", is_flag=True, help="Make one call, to learn whether another model answers under its name now.")
@budget_option
@reveal_option
@with_output
def calibrate(output: Output, eval_path: str, full: bool, keep_labels: tuple[str, ...], **options: Any) -> int:
    """Measure the judge against people's labels: exit 0 when it is trusted, 1 when not, 3 when it failed to answer."""
    if keep_labels and not _keep(output, eval_path, keep_labels):
        return 0
    with connect(keep_server=is_interactive(), say=output.say) as connection:
        with quick_imports():
            from assay.calibration.requests import CalibrationRequest
            from assay.evals.loading import load_eval
            from assay.flows.calibrate import calibrate as flow
            from assay.report.calibration import calibration_lines
            from assay.results.record.stored import StoredRun, list_runs
            from assay.store.log_tables import TRAFFIC

        options["name"] = load_eval(eval_path).eval.name
        request = CalibrationRequest(eval=os.path.abspath(eval_path), store=output.store.uri, **options)
        result = connection.run(lambda: flow(request))
    where = {"eval_path": shlex.quote(eval_path), "store": output.store.option}
    latest = [StoredRun(output.store, entry).summary for entry in list_runs(output.store, result.eval)[-1:]]
    where["waiting"] = next((summary.run_id[:8] for summary in latest if summary.judge.state == "refused"), "")
    has_logs = bool(output.store.files(TRAFFIC, result.eval))
    output.result(result, calibration_lines(result, full=full, has_logs=has_logs, **where))
    if not result.complete or (result.tuning and not result.tuning.complete):
        return 3
    return 0 if result.trusted else 1


def _keep(output: Output, eval_path: str, names: tuple[str, ...]) -> bool:
    """Gives whether there is a judge model to calibrate next."""
    from assay.calibration.labelled_set import keep_labels
    from assay.evals.loading import load_eval

    file = load_eval(eval_path)
    with file.sources.resources:
        history = keep_labels(file, output.store, names)
    history.write_file()
    if file.eval.judge and file.eval.judge.model:
        return True
    said = f"The labels count for the new wording. That is recorded in {os.path.relpath(history.path)}."
    output.result({"file": history.path}, [said])
    return False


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
