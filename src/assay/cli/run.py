"""`assay run`."""

import os
import shlex
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from assay.cli.output import Output, eval_argument, with_output
from assay.core.gc_tuning import quick_imports
from assay.server.connection import connect

if TYPE_CHECKING:
    from assay.results.record.stored import StoredRun
    from assay.runs.request import RunRequest

_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@eval_argument
@click.option("--system", "systems", multiple=True, metavar="NAME", help="Run only this system. Repeatable.")
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Run only the cases with this tag. Repeatable.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Run only this case. Repeatable.")
@click.option("--failed", is_flag=True, help="Run only the cases that did not pass in the latest run.")
@click.option("--holdout", is_flag=True, help="Also run the holdout: the cases that are kept out of daily work.")
@click.option("--amend", metavar="REASON", help="Accept that cases have changed since the baseline, and record why.")
@click.option(
    "--resume",
    is_flag=False,
    flag_value="latest",
    metavar="[RUN]",
    help="Finish a run, paying only for what it is missing.",
)
@click.option("--reuse", is_flag=True, help="Take unchanged answers and judgements from earlier runs.")
@click.option("--rescore", metavar="RUN", help="Score a run's answers anew, without asking the systems.")
@click.option("--baseline", metavar="RUN", help="Compare with this run, not with the pinned baseline.")
@click.option("--no-baseline", is_flag=True, help="Ignore the baseline, also where its cases have changed.")
@click.option("--budget", type=float, metavar="USD", help="Stop once this much is spent. --resume goes on from there.")
@click.option("--dry-run", is_flag=True, help="Show the calls and their cost, and make none.")
@click.option("--stop-early", is_flag=True, help="Stop once the verdict is settled.")
@click.option("--race", is_flag=True, help="Find the best system, and drop each other one once it can't win.")
@click.option("--workers", type=int, default=1, metavar="N", help="Spread the work over this many processes.")
@click.option("--dask", metavar="ADDRESS", help="Run on a Dask cluster.")
@click.option("--junit", type=_FILE, metavar="FILE", help="Write JUnit XML, for CI.")
@click.option("--markdown", type=_FILE, metavar="FILE", help="Write a pull-request comment.")
@with_output
def run(
    output: Output, eval_path: str, dry_run: bool, junit: Path | None, markdown: Path | None, **options: Any
) -> int:
    """Run an eval and give a verdict: exit 0 on pass, 1 on fail, 3 when neither can be said."""
    if dry_run:
        return _dry_run(output, _request(output, eval_path, options))
    for path in filter(None, (junit, markdown)):
        if path.resolve() == Path(eval_path).resolve():
            raise click.UsageError(f"{path} is the eval, and would be overwritten. Give the report another name.")
        _clear(path)
    stored = run_through_flow(output, eval_path, options)
    from assay.report.summary import summary_document

    if junit:
        from assay.report.junit import junit_xml

        junit.write_bytes(junit_xml(stored))
    if markdown:
        from assay.report.markdown import markdown_summary

        markdown.write_text(markdown_summary(stored.summary), encoding="utf-8")
    summary = stored.summary
    resume = resume_command(output, eval_path, summary.run_id)
    output.result(summary, summary_document(summary, resume=resume, store=output.store.option))
    return summary.exit_code


def run_through_flow(
    output: Output,
    eval_path: str,
    options: dict[str, Any],
    load_flow: Callable[[], Callable[[RunRequest], Awaitable[Any]]] | None = None,
) -> StoredRun:
    """Validates and imports while the Prefect server starts."""
    with connect(keep_server=is_interactive(), say=output.say) as connection:
        with quick_imports():
            from assay.api import execute
            from assay.cli.progress import showing_progress
            from assay.runs.run import LiveRun

            live = LiveRun.prepared_from(_request(output, eval_path, options))
            import assay.flows.evaluate  # noqa: F401

            flow = load_flow() if load_flow else None
        output.store = live.spec.store
        for notice in live.prepared.notices:
            output.say(notice)
        try:
            with showing_progress(live):
                return execute(connection, live, flow)
        except BaseException as error:
            if live.is_started and getattr(error, "exit_code", None) != 2:
                error.add_note(f"Go on with: {resume_command(output, eval_path, live.spec.plan.run_id)}")
            raise


def is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty() and not os.environ.get("CI")


def resume_command(output: Output, eval_path: str, run_id: str) -> str:
    """With the options that a run's plan doesn't keep. Left out, a budget would silently be lifted."""
    given = click.get_current_context().params
    kept = "".join(f" --{name} {shlex.quote(str(given[name]))}" for name in ("budget", "dask") if given.get(name))
    kept += f" --workers {given['workers']}" if given.get("workers", 1) > 1 else ""
    return f"assay run {shlex.quote(eval_path)} --resume {run_id}{kept}{output.store.option}"


def _request(output: Output, eval_path: str, options: dict[str, Any]) -> RunRequest:
    from assay.runs.request import checked_request

    trigger = "ci" if os.environ.get("CI") else "cli"
    return checked_request(**{"trigger": trigger, **options}, eval=os.path.abspath(eval_path), store=output.store_uri)


def _clear(path: Path) -> None:
    """An earlier run's file must not be taken for this one's, and a bad path must show before anything is spent."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"")
    except OSError as error:
        raise click.UsageError(f"{path} can't be written ({error.strerror}). Give another path.") from None


def _dry_run(output: Output, request: RunRequest) -> int:
    from assay.core.formatting import counted, dollars
    from assay.report.document import table
    from assay.results.findings.traps import shutdowns
    from assay.runs.estimate import estimate
    from assay.runs.preparation import prepare

    def cost(low: float | None, high: float | None) -> str:
        return "no price" if low is None or high is None else f"{dollars(low)} to {dollars(high)}" if high else "free"

    prepared = prepare(request, dry=True)
    found = estimate(prepared)
    for finding in shutdowns(prepared.spec):
        output.say(finding.message)
    rows = [[part.name, f"{part.calls:,}", cost(part.low, part.high)] for part in found.systems]
    if user := found.user:
        rows.append(["the user", f"up to {user.calls:,}", cost(user.low, user.high)])
    if judge := found.judge:
        rows.append(["the judge", f"up to {judge.calls:,}", cost(judge.low, judge.high)])
    if calibration := found.calibration:
        rows.append(["its calibration", f"{calibration.calls:,}", cost(calibration.low, calibration.high)])
    total = ["in all", f"{found.calls:,}", cost(found.low, found.high)]
    heading = f"{found.eval}: {counted(found.cases, 'case')}, ready to run. No call was made."
    output.result(found, [heading, *table([["", "calls", "cost"], *rows, total])])
    return 0
