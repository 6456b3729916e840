"""From a run's sealed rows to its summary."""

from datetime import UTC, datetime

import polars as pl

from assay.compare.paired import compare_sides
from assay.compare.side import side_of
from assay.gate.standing import Standing
from assay.gate.verdict import rulings_on, unexcused, verdict_of, worst_of
from assay.metrics.aggregation import figures_of
from assay.metrics.names import ALL, HOLDOUT
from assay.metrics.tallies import CASE_MEAN
from assay.runs.opened_files import stored_opened
from assay.runs.record import RunRecord
from assay.runs.run import Run
from assay.runs.summary import Summary, SystemSummary
from assay.runs.trouble import Trouble


class Aggregate:
    """Each system's figures."""

    def __init__(self, run: Run) -> None:
        run.plan.opened = stored_opened(run.store, run.plan)
        self.record = run.record()
        self.standings = {name: stand(run, self.record, name) for name in run.plan.systems}


def stand(run: Run, record: RunRecord, system: str) -> Standing:
    figures = figures_of(record.tallies(system), record.slices, run.scorers)
    answers = record.tallies(system).answers
    assert answers is not None
    served = sorted(answers["served_model"].drop_nulls().unique())
    duration = (datetime.now(UTC) - run.plan.started_at).total_seconds()
    return Standing(run, record, system, figures, side_of(record, system, figures, served, duration))


def summarise(run: Run, aggregate: Aggregate) -> Summary:
    plan = run.plan
    systems = {name: _system_summary(standing) for name, standing in aggregate.standings.items()}
    verdict = worst_of(system.verdict for system in systems.values())
    deciding = [name for name, system in systems.items() if system.verdict == verdict]
    reason = systems[deciding[0]].reason
    if len(systems) > 1 and verdict != "ungated":
        others = f" ({len(deciding)} of {len(systems)} systems)" if len(deciding) > 1 else ""
        all_pass = verdict == "pass" and len(deciding) == len(systems)
        reason = f"all {len(systems)} systems pass" if all_pass else f"{deciding[0]}: {reason}{others}"
    first = next(iter(systems.values()))
    return Summary(
        run_id=plan.run_id,
        eval=plan.eval,
        verdict=verdict,
        reason=reason,
        set=plan.set,
        systems=systems,
        judge=plan.trust,
        uncalibrated=plan.trust.state == "uncalibrated",
        judged_metrics=list(run.criteria),
        partial=bool(plan.tags),
        tags=plan.tags,
        stopped_early=run.stopped_early,
        cases_run=first.answers // first.trials,
        baseline=run.baseline.run_id if run.baseline else None,
        reused_from=plan.reused_from,
        started_at=plan.started_at,
        duration=(datetime.now(UTC) - plan.started_at).total_seconds(),
    )


def _system_summary(standing: Standing) -> SystemSummary:
    run, tallies = standing.run, standing.side.tallies
    assert tallies.answers is not None
    rulings = rulings_on(standing)
    verdict, reason = verdict_of(rulings)
    comparison, before, paid = None, {}, tallies.answers
    if standing.baseline:
        again = standing.record.further_tallies(standing.system)
        paid = pl.concat([paid, again.answers]) if again.answers is not None else paid
        comparison = compare_sides(
            standing.baseline, standing.side, standing.record.slices, run.eval.allow_errors, again
        )
        before = _baseline_values(standing)
    is_paid_now = pl.col("reused_from").is_null() & pl.lit(standing.system in run.live_systems)
    costs = paid.select(_known_sum(pl.col("cost").filter(is_paid_now)), _known_sum(pl.col("judge_cost")))
    trouble = Trouble.read(standing)
    return SystemSummary(
        verdict=verdict,
        reason=reason,
        metrics=standing.figures.get(ALL) or standing.figures[HOLDOUT],
        slices={name: figures for name, figures in standing.figures.items() if name != ALL},
        rulings=rulings,
        trials=tallies.trials,
        answers=tallies.answers.height,
        scored=tallies.answers.height - int(tallies.of("pass_rate")["missing"].sum()),
        complete=not unexcused(standing),
        served_models=standing.side.profile.served_models,
        cost=costs[0, 0],
        judge_cost=costs[0, 1],
        baseline=before,
        comparison=comparison,
        worst=trouble.worst(standing, comparison.broke if comparison else []),
        causes=trouble.causes(),
    )


def _known_sum(costs: pl.Expr) -> pl.Expr:
    return pl.when(costs.count() > 0).then(costs.sum())


def _baseline_values(standing: Standing) -> dict[str, float | None]:
    assert standing.baseline
    cases = standing.side.tallies.of("pass_rate", standing.record.cases_in(ALL)).join(standing.shared, on="case_id")
    rows = standing.baseline.tallies.every().join(cases.select("case_id"), on="case_id")
    sums = rows.group_by("metric").agg(CASE_MEAN.mean().alias("mean"), pl.col("total").sum())
    values = {metric: total if metric == "violations" else mean for metric, mean, total in sums.iter_rows()}
    return values | standing.baseline.profile.latencies.get(ALL, {})
