"""A run's progress: a bar in a terminal, and a line now and then in a log."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from assay.core.formatting import dollars
from assay.runs.run import LiveRun

LOG_SECONDS = 30


@contextmanager
def showing_progress(run: LiveRun) -> Iterator[None]:
    if sys.stderr.isatty():
        console = Console(stderr=True)
        with Live(get_renderable=lambda: _bar(run), console=console, transient=True, refresh_per_second=5):
            yield
        return
    ended = threading.Event()

    def log() -> None:
        while not ended.wait(LOG_SECONDS):
            print(_words(run), file=sys.stderr)

    threading.Thread(target=log, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _words(run: LiveRun) -> str:
    progress = run.progress
    if not progress.total:
        return "starting"
    if progress.is_calibrating:
        return "calibrating the judge"
    parts = [f"{min(progress.answered, progress.total):,} of {progress.total:,} answered"]
    parts += [f"{min(progress.scored, progress.total):,} scored"] if run.spec.criteria else []
    parts += [f"{progress.errors:,} failed"] if progress.errors else []
    parts += [f"batch {job}: {state}" for job, state in list(run.jobs.states.items())[:3]]
    return " · ".join(parts + ([dollars(run.budget.spent)] if run.budget.spent else []))


def _bar(run: LiveRun) -> RenderableType:
    progress = run.progress
    done = (progress.answered + progress.scored) / 2 if run.spec.criteria else progress.answered
    row = Table.grid(padding=(0, 1))
    row.add_row(ProgressBar(total=progress.total or None, completed=done, width=30), _words(run))
    return row
