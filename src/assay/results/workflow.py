"""Workflow figures, such as handling time, beside the scores of the same periods."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise

import polars as pl
from dateutil.relativedelta import relativedelta

from assay.core.formatting import percent
from assay.core.metrics import ALL
from assay.results.record.stored import list_runs, read_runs
from assay.store.store import Store
from assay.store.tables import METRICS, WORKFLOW

# Over two years of daily runs.
MOST_RUNS = 800

# Anything smaller is neither a rise in the score nor an improvement of a figure.
SMALLEST_RISE = 0.02
SMALLEST_IMPROVEMENT = 0.02


@dataclass(frozen=True)
class PeriodScore:
    """The mean pass rate of a period's runs that had the same set and scorers as its last one."""

    period: datetime
    system: str
    pass_rate: float
    runs: int
    set_version: str
    scorer_fingerprint: str


def read_workflow(store: Store, eval_name: str) -> pl.DataFrame:
    """`period`, `figure` and `value`, in order of time. The latest import of a period's figure wins."""
    return _latest(store, eval_name).select("period", "figure", "value")


def _latest(store: Store, eval_name: str) -> pl.DataFrame:
    rows = store.read(WORKFLOW, eval_name).sort("at")
    rows = rows.with_columns(pl.col("higher_is_better").forward_fill().last().over("figure").fill_null(False))
    return rows.unique(["period", "figure"], keep="last").sort("period", "figure")


def period_scores(store: Store, eval_name: str, periods: list[datetime]) -> list[PeriodScore]:
    """A period lasts until the next, and the last is as long as the one before it."""
    if not periods:
        return []
    length = relativedelta(periods[-1], periods[-2]) if len(periods) > 1 else relativedelta(months=1)
    rates = _pass_rates(store, eval_name)
    scores = []
    for start, end in pairwise([*periods, periods[-1] + length]):
        within = rates.filter(pl.col("started_at").is_between(start, end, closed="left"))
        for (system,), runs in within.group_by("system", maintain_order=True):
            version, scorers = runs["set_version"][-1], runs["scorer_fingerprint"][-1]
            values = runs.filter(set_version=version, scorer_fingerprint=scorers)["value"]
            scores.append(PeriodScore(start, system, float(values.sum()) / len(values), len(values), version, scorers))
    return scores


def _pass_rates(store: Store, eval_name: str) -> pl.DataFrame:
    entries = list_runs(store, eval_name)[-MOST_RUNS:]
    whole = ~pl.col("partial") & (pl.col("verdict") != "incomplete")
    runs = read_runs(store, entries, ["run_id", "started_at", "set_version", "scorer_fingerprint"], whole)
    folders = {METRICS.folder(run_id) for run_id in runs["run_id"]}
    files = {key: size for key, size in store.files(METRICS).items() if key.rpartition("/")[0] in folders}
    wanted = (pl.col("metric") == "pass_rate") & (pl.col("slice") == ALL) & pl.col("value").is_not_null()
    rates = store.read_files(METRICS, files, ["run_id", "system", "value"], wanted)
    return runs.join(rates, on="run_id").sort("started_at", "system")


def workflow_warning(store: Store, eval_name: str) -> str | None:
    """Says so where the scores have risen and a workflow figure has not improved with them."""
    figures = _latest(store, eval_name)
    scores = period_scores(store, eval_name, figures["period"].unique().sort().to_list())
    for now in (score for score in scores if score.period == scores[-1].period):
        alike = [s for s in scores if (s.system, s.scorer_fingerprint) == (now.system, now.scorer_fingerprint)]
        # Over the whole span, and over the last step.
        for then in alike[:1] + alike[-2:-1]:
            has_risen = round(now.pass_rate - then.pass_rate, 9) >= SMALLEST_RISE
            if has_risen and (unimproved := _unimproved(figures, then.period, now.period)):
                whose = f" of {now.system}" if len({score.system for score in scores}) > 1 else ""
                return (
                    f"The scores rose and the workflow did not improve: from {then.period:%Y-%m-%d} to "
                    f"{now.period:%Y-%m-%d}, pass_rate{whose} went from {percent(then.pass_rate, 0)} to "
                    f"{percent(now.pass_rate, 0)}{'' if then.set_version == now.set_version else ' (on a changed set)'}"
                    f", but {' and '.join(unimproved)}. The cases may not measure what slows people down."
                )
    return None


def _unimproved(figures: pl.DataFrame, then: datetime, now: datetime) -> list[str]:
    both = figures.filter(period=then).join(figures.filter(period=now), on="figure", suffix="_now").sort("figure")
    return [
        f"{figure} went from {before:g} to {after:g}"
        for figure, before, after, higher in both.select("figure", "value", "value_now", "higher_is_better").rows()
        # A figure that is down to nothing can't improve.
        if (higher or after) and (after - before if higher else before - after) <= SMALLEST_IMPROVEMENT * abs(before)
    ]
