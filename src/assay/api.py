"""Running an eval from Python."""

import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from assay.core.errors import InputError
from assay.core.gc_tuning import rare_collections
from assay.evals.loading import EvalSource
from assay.report.summary import summary_document
from assay.report.terminal import plain_text
from assay.results.record.stored import LATEST, StoredRun, find_run
from assay.results.record.summary import Summary, Verdict
from assay.runs.request import RunRequest, checked_request
from assay.runs.run import LiveRun
from assay.server.connection import Connection, connect
from assay.store.tables import ANSWERS, CASES, METRICS, SCORES


class Result:
    """A finished run. It is true only if it passed, so `assert assay.run(...)` is a test."""

    def __init__(self, stored: StoredRun) -> None:
        self.stored = stored
        self.summary: Summary = stored.summary
        self.run_id: str = self.summary.run_id
        self.verdict: Verdict = self.summary.verdict
        self.exit_code: int = self.summary.exit_code

    @cached_property
    def metrics(self) -> pl.DataFrame:
        return self.stored.read(METRICS)

    @cached_property
    def answers(self) -> pl.DataFrame:
        return self.stored.read(ANSWERS)

    @cached_property
    def scores(self) -> pl.DataFrame:
        return self.stored.read(SCORES)

    @cached_property
    def cases(self) -> pl.DataFrame:
        """Those that were run, so holdout cases only after a run with `holdout=True`."""
        cases = self.stored.store.read(CASES, self.summary.set.version)
        return cases.join(self.stored.read(ANSWERS, ["case_id"]), on="case_id", how="semi")

    def __bool__(self) -> bool:
        if self.verdict == "ungated":
            raise InputError(
                f"The run has no gate to pass: {self.summary.reason}. "
                "Add one, as in gate: {pass_rate: {min: 0.9}}, or look at `verdict` or `metrics`."
            )
        return self.verdict == "pass"

    def __repr__(self) -> str:
        return plain_text(summary_document(self.summary))


def run(
    eval: EvalSource,
    *,
    store: str | os.PathLike[str] | None = None,
    systems: Sequence[str] = (),
    tags: Sequence[str] = (),
    cases: Sequence[str] = (),
    failed: bool = False,
    holdout: bool = False,
    reuse: bool = False,
    amend: str | None = None,
    resume: bool | str = False,
    rescore: str | None = None,
    baseline: str | None = None,
    no_baseline: bool = False,
    budget: float | None = None,
    stop_early: bool = False,
    race: bool = False,
    workers: int = 1,
    dask: str | None = None,
) -> Result:
    """Run an eval: a file's path, an `Eval`, or a mapping like the file. The options are those of `assay run`.

    Raises `InputError` for bad input, before anything is spent. A run that fails its gate is a result, not an error.
    """
    is_file = isinstance(eval, str | os.PathLike)
    request = checked_request(
        eval=str(Path(str(eval)).absolute()) if is_file else "<in memory>",
        store=None if store is None else str(store),
        systems=[systems] if isinstance(systems, str) else systems,
        tags=[tags] if isinstance(tags, str) else tags,
        cases=[cases] if isinstance(cases, str) else cases,
        failed=failed,
        holdout=holdout,
        reuse=reuse,
        amend=amend,
        resume=LATEST if resume is True else resume or None,
        rescore=rescore,
        baseline=baseline,
        no_baseline=no_baseline,
        budget=budget,
        stop_early=stop_early,
        race=race,
        workers=workers,
        dask=dask,
        trigger="python",
    )
    with connect() as connection, rare_collections():
        return Result(execute(connection, LiveRun.prepared_from(request, None if is_file else eval)))


def execute(
    connection: Connection, run: LiveRun, flow: Callable[[RunRequest], Awaitable[Any]] | None = None
) -> StoredRun:
    """See a prepared run through `evaluate`, or through another flow that starts with it."""
    from assay.flows.evaluate import evaluate

    def finished() -> bool | None:
        # Only `evaluate` is done once its run is published.
        return True if run.is_published and not flow else None

    with closing(run), rare_collections():
        connection.run(lambda: (flow or evaluate)(run.request), finished=finished)
    return find_run(run.spec.store, run.spec.plan.run_id)
