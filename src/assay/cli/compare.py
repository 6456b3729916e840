"""`assay baseline` and `assay compare`."""

import os
from pathlib import Path

import click

from assay.calibration.corrected import with_corrected
from assay.cli.output import Output, with_output
from assay.core.errors import InputError
from assay.core.formatting import counted
from assay.evals.loading import load_eval
from assay.evals.sources import beside
from assay.report.comparison import comparison_lines
from assay.report.difference import pair_lines
from assay.report.document import BLANK
from assay.results.compare.answers import answer_pairs
from assay.results.compare.baseline import PIN_SUFFIX
from assay.results.compare.paired import compare_stored, find_pair
from assay.results.compare.pinning import pin_baseline
from assay.results.record.reader import Reader
from assay.results.record.stored import find_run

# The cases whose answers are shown.
MOST_BROKEN, MOST_FIXED = 5, 2


@click.command()
@click.argument("run_name", metavar="RUN")
@click.option(
    "--eval", "eval_path", type=click.Path(exists=True, path_type=Path), help="The eval file, if it has moved."
)
@click.option("--amend", metavar="REASON", help="Why a run that is worse than the present baseline takes its place.")
@with_output
def baseline(output: Output, run_name: str, eval_path: Path | None, amend: str | None) -> None:
    """Pin a run in <eval>.baseline.json. Later runs are compared with it, and may not change its cases."""
    eval_name = load_eval(eval_path).eval.name if eval_path else None
    run = find_run(output.store, run_name, eval_name)
    plan = run.plan
    if eval_name not in (None, plan.eval):
        raise InputError(f'Run {plan.run_id} is of the eval "{plan.eval}", not of "{eval_name}". Name one of its runs.')
    if eval_path is None and plan.path and not Path(plan.path).exists():
        raise InputError(f"The run's eval file {plan.path} is not on this machine. Name yours with --eval.")
    if not amend and (overturned := with_corrected(run).overturned):
        raise InputError(f"{overturned}. To pin it all the same, add --amend REASON.")
    eval_path = eval_path or (Path(plan.path) if plan.path else None)
    path = beside(eval_path, Path(plan.folder), plan.eval, PIN_SUFFIX)
    pin = pin_baseline(run, path, amend)
    cases = counted(len(pin.cases), "case")
    lines = [f"Pinned run {pin.run_id} in {os.path.relpath(path)}, and froze its {cases}. Commit that file."]
    if run.summary.verdict == "fail":
        lines.append(f"! That run failed its gate: {run.summary.reason}")
    output.result({"run_id": pin.run_id, "path": str(path), "set_version": pin.set_version}, lines)


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--shared", is_flag=True, help="Compare the unchanged cases of two versions of a set.")
@with_output
def compare(output: Output, a: str, b: str, shared: bool) -> int:
    """Did B get worse than A? Each is RUN or RUN:SYSTEM. Exit 1 if it did, 3 if missing results could hide that."""
    sides = find_pair(output.store, a, b)
    comparison = compare_stored(*sides, shared=shared)
    pairs = answer_pairs(
        *sides, [*comparison.broke[:MOST_BROKEN], *comparison.fixed[:MOST_FIXED]], Reader(output.store)
    )
    moved = [block for pair in pairs for block in (BLANK, *pair_lines(pair, pair.case_id))]
    document = comparison.model_dump(mode="json") | {"answers": [pair.model_dump() for pair in pairs]}
    output.result(document, [*comparison_lines(comparison), *moved])
    return 1 if comparison.verdict == "worse" else 3 if comparison.may_be_worse or not comparison.n else 0
