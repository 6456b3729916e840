"""Each metric per case, as the total of the results that exist, their number, and the number missing.

Figures, bounds, baselines and comparisons all start from this one shape.
"""

from dataclasses import dataclass, field
from functools import cached_property
from math import floor

import polars as pl

from assay.core.metrics import MEAN, SLACK, Metric, Metrics
from assay.core.stats.intervals import pass_every, pass_some

MOST_K = 10

ANSWER_COLUMNS = (
    "case_id",
    "trial",
    "status",
    "outcome",
    "violated",
    "cost",
    "judge_cost",
    "latency",
    "served_model",
    "reused_from",
)
SCORE_COLUMNS = ("case_id", "scorer", "status", "metrics")
TALLY_SCHEMA = pl.Schema(
    {"metric": pl.String, "case_id": pl.String, "total": pl.Float64, "scored": pl.Int64, "missing": pl.Int64}
)

_total, _scored, _missing = pl.col("total"), pl.col("scored"), pl.col("missing")
# Repeats are averaged within a case first.
CASE_MEAN = pl.when(_scored > 0).then(_total / _scored)


@dataclass
class Tallies:
    # The metrics that come straight from rows. Those over a case's repeats follow from `pass_rate`.
    measured: pl.DataFrame
    trials: int
    # A row per answer, for what can't be tallied by case. A pinned baseline has none.
    answers: pl.DataFrame | None = None
    declared: Metrics = field(default_factory=Metrics)

    def every(self) -> pl.DataFrame:
        return pl.concat([self.measured, _over_repeats(self.of("pass_rate"), self.trials)])

    def of(self, metric: str, cases: pl.DataFrame | None = None) -> pl.DataFrame:
        """In the order of the cases' ids."""
        rows = self.measured if metric in self._measured_names else self.every()
        rows = rows.filter(pl.col("metric") == metric)
        return (rows if cases is None else rows.join(cases, on="case_id", how="semi")).sort("case_id")

    @cached_property
    def _measured_names(self) -> set[str]:
        return {"pass_rate", *self.measured["metric"].unique()}


def tally(answers: pl.DataFrame, scores: pl.DataFrame, trials: int, declared: Metrics | None = None) -> Tallies:
    outcome, status = pl.col("outcome"), pl.col("status")
    violated, cost = pl.col("violated"), pl.col("cost")
    by_case = answers.lazy().group_by("case_id")
    by_scorer = scores.lazy().group_by("case_id", metric="scorer")
    scorers = by_scorer.agg(_sums(status == "pass", status.is_in(["pass", "fail", "skipped"]), status == "error"))
    parts = [
        by_case.agg(_sums(*sums)).with_columns(metric=pl.lit(metric))
        for metric, sums in {
            "pass_rate": (outcome == "pass", outcome.is_in(["pass", "fail"]), outcome == "missing"),
            "violations": (violated, violated.is_not_null(), violated.is_null()),
            "cost_per_case": (cost, cost.is_not_null(), cost.is_null()),
        }.items()
    ]
    parts.append(scorers)
    if scores["metrics"].null_count() < scores.height:
        parts.append(_further_metrics(scores.lazy(), scorers))
    measured = pl.concat(part.select(TALLY_SCHEMA.names()).cast(TALLY_SCHEMA) for part in parts).collect()
    return Tallies(
        measured,
        trials,
        answers.with_columns(exists=status != "error").drop("status", "outcome"),
        declared or Metrics(),
    )


def _sums(total: pl.Expr, scored: pl.Expr, missing: pl.Expr) -> list[pl.Expr]:
    return [total.sum().alias("total"), scored.sum().alias("scored"), missing.sum().alias("missing")]


def _further_metrics(scores: pl.LazyFrame, scorers: pl.LazyFrame) -> pl.LazyFrame:
    """`scorer.name`. A result that is missing for the scorer is missing for each of its metrics."""
    given = (
        scores.select("case_id", "scorer", "metrics")
        .drop_nulls()
        .explode("metrics", empty_as_null=False)
        .unnest("metrics")
        .group_by("case_id", "scorer", "name")
        .agg(total=pl.col("value").sum(), scored=pl.col("value").count(), unknown=pl.col("value").null_count())
    )
    lacking = scorers.rename({"metric": "scorer"}).join(given.select("scorer", "name").unique(), on="scorer")
    # No answer can leave a mean: one with a verdict but no number is missing from it.
    numbers = given.filter(name=MEAN).select("case_id", "scorer", "name", numbers=_scored + pl.col("unknown"))
    unnumbered = (_scored - pl.col("numbers").fill_null(0)).clip(0) * (pl.col("name") == MEAN)
    lacking = (
        lacking.cast({"scored": pl.Int64})
        .join(numbers, on=["case_id", "scorer", "name"], how="left")
        .select("case_id", "scorer", "name", missing=_missing + unnumbered)
        .filter(_missing > 0)
    )
    return (
        given.join(lacking, on=["case_id", "scorer", "name"], how="full", coalesce=True)
        .fill_null(0)
        .with_columns(metric=pl.col("scorer") + "." + pl.col("name"), missing=_missing + pl.col("unknown"))
    )


def _ks(trials: int) -> list[int]:
    return sorted({*range(1, min(trials, MOST_K) + 1), trials}) if trials > 1 else []


def repeat_metrics(trials: int) -> list[str]:
    return [f"pass{sign}{k}" for sign in "^@" for k in _ks(trials)]


def _over_repeats(passes: pl.DataFrame, trials: int) -> pl.DataFrame:
    """One result per case. It is missing unless the trials that exist already decide it."""
    any_passed, any_failed, is_whole = _total > 0, _total < _scored, (_missing == 0) & (_scored > 0)
    metrics: dict[str, tuple[pl.Expr, pl.Expr]] = {
        "pass_all": (~any_failed, any_failed | is_whole),
        "pass_any": (any_passed, any_passed | is_whole),
        "unstable": (any_passed & any_failed, (any_passed & any_failed) | is_whole),
    }
    passed, scored = passes["total"].to_numpy(), passes["scored"].to_numpy()
    for sign, chance in (("^", pass_every), ("@", pass_some)):
        for k in _ks(trials):
            metrics[f"pass{sign}{k}"] = (pl.lit(pl.Series(chance(passed, scored, k))), is_whole & (_scored >= k))
    return pl.concat(
        passes.lazy()
        .select(
            pl.lit(metric).alias("metric"),
            "case_id",
            total=pl.when(is_decided).then(value.cast(pl.Float64)).otherwise(0),
            scored=is_decided,
            missing=pl.when(is_decided).then(0).otherwise(_missing),
        )
        .cast(TALLY_SCHEMA)
        for metric, (value, is_decided) in metrics.items()
    ).collect()


def excused(results: int, allow_errors: float) -> int:
    return floor(results * allow_errors + SLACK)


def bounded(metric: Metric, tallies: pl.DataFrame, allow_errors: float) -> pl.DataFrame:
    """Per case `least` and `most`, with the `results` that they rest on. Cases with none are left out."""
    total, scored, missing, counted = pl.col("total"), pl.col("scored"), pl.col("missing"), pl.col("counted")
    allowed = excused(tallies.select((scored + missing).sum()).item(), allow_errors)
    lowest, highest = metric.range
    return (
        tallies.with_columns(counted=(missing.cum_sum() - allowed).clip(0, missing))
        .filter(scored + counted > 0)
        .select(
            "case_id",
            least=pl.when(counted > 0).then(total + counted * lowest).otherwise(total) / (scored + counted),
            most=pl.when(counted > 0).then(total + counted * highest).otherwise(total) / (scored + counted),
            results=scored + counted,
            counted=counted,
        )
    )
