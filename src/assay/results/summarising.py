"""From a run's sealed rows to its summary."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from assay.core.errors import listed
from assay.core.masking import excerpt
from assay.core.metrics import ALL
from assay.results.compare.paired import compare_sides
from assay.results.gate.race import MARGIN, race_so_far
from assay.results.gate.system_results import SystemResults, system_results
from assay.results.gate.verdict import rulings_on, unexcused, verdict_of, worst_of
from assay.results.record.figures import Figures
from assay.results.record.reader import HIDDEN, dev_text
from assay.results.record.stored import RunRecord, published
from assay.results.record.summary import Cause, FailedCase, Finding, Reused, Summary, SystemSummary
from assay.results.record.tallies import CASE_MEAN
from assay.results.run_spec import RunSpec
from assay.store.tables import ANSWER_DETAILS, ANSWERS, CONFIRMATION_ANSWERS, SCORES

MOST_LISTED = 10


def summarise(
    run: RunSpec, record: RunRecord, figures: Mapping[str, Figures], corrected: Mapping[str, Figures]
) -> Summary:
    """Hold each system's figures to the gate, and explain the verdict."""
    plan = run.plan
    systems = {
        name: _system_summary(system_results(run, record, name, figures[name], corrected.get(name, {})))
        for name in plan.systems
    }
    best, findings = _best(run, record, systems) if plan.is_race else (None, [])
    verdict = systems[best].verdict if best else worst_of(system.verdict for system in systems.values())
    deciding = [best] if best else [name for name, system in systems.items() if system.verdict == verdict]
    reason = systems[deciding[0]].reason
    if best:
        reason = f"{best} is the best of {len(systems)}" + f": {reason}" * (verdict != "ungated")
    elif plan.is_race:
        verdict, reason = "incomplete", "results are missing, so the race has no winner"
    elif len(systems) > 1 and verdict != "ungated":
        others = f" ({len(deciding)} of {len(systems)} systems)" if len(deciding) > 1 else ""
        all_pass = verdict == "pass" and len(deciding) == len(systems)
        reason = f"all {len(systems)} systems pass" if all_pass else f"{deciding[0]}: {reason}{others}"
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
        partial=plan.is_partial,
        best=best,
        findings=findings,
        reused=_reused(run, record) if plan.reuses_judgements else None,
        tags=plan.tags,
        stopped_early=any(system.partial for system in systems.values()),
        cases_run=max(system.answers // system.trials for system in systems.values()),
        baseline=run.baseline.run_id if run.baseline else None,
        reused_from=plan.reused_from,
        started_at=plan.started_at,
        duration=(datetime.now(UTC) - plan.started_at).total_seconds(),
    )


def _best(run: RunSpec, record: RunRecord, systems: dict[str, SystemSummary]) -> tuple[str | None, list[Finding]]:
    """The winner of a race. A system that was dropped has no verdict, since the gate has not seen enough of it."""
    race = race_so_far(run, record)
    for name, why in race.dropped.items():
        systems[name] = systems[name].model_copy(
            update={"verdict": "ungated", "reason": why, "dropped": why, "rulings": []}
        )
    if not all(systems[name].complete for name in race.left):
        return None, []
    best = max(
        race.left,
        key=lambda name: (not systems[name].metrics["violations"].value, systems[name].metrics["pass_rate"].value or 0),
    )
    message = (
        f"{best} wins. With about 95% certainty, no other system is over {MARGIN * 100:g} point better on this set"
    )
    if close := [name for name in race.left if name != best]:
        message += f". {listed(close)} ran to the end too, and may be as good"
    findings = [Finding(kind="race", level="insight", message=f"{message}.", data={"dropped": race.dropped})]
    for name in (name for name in race.dropped if run.baseline and name in run.baseline.sides):
        caution = "the race dropped it, so it was not held to its baseline. Run it without --race for that."
        findings.append(Finding(kind="not_held", system=name, message=caution))
    return best, findings


def _reused(run: RunSpec, record: RunRecord) -> Reused:
    paid_by, answers = run.plan.paid_by, record.read(ANSWERS, ["reused_from"])["reused_from"].drop_nulls()
    judged_in = record.read(ANSWER_DETAILS, ["judged_in"])["judged_in"].drop_nulls()
    times = [paid_by[run_id] for run_id in answers.unique() if run_id in paid_by]
    times += [earlier.plan.started_at for run_id in judged_in.unique() if (earlier := published(run.store, run_id))]
    return Reused(answers=len(answers), judgements=len(judged_in), oldest=min(times, default=None))


def _system_summary(results: SystemResults) -> SystemSummary:
    run, tallies = results.run, results.side.tallies
    assert tallies.answers is not None
    rulings = rulings_on(results)
    verdict, reason = verdict_of(rulings)
    comparison, before, paid = None, {}, tallies.answers
    if results.baseline:
        again = results.record.further_tallies(results.system)
        paid = pl.concat([paid, again.answers]) if again.answers is not None else paid
        comparison = compare_sides(results.baseline, results.side, results.record.slices, run.eval.allow_errors, again)
        before = _baseline_values(results)
    is_paid_now = pl.col("reused_from").is_null() & pl.lit(results.system in run.live_systems)
    costs = paid.select(_known_sum(pl.col("cost").filter(is_paid_now)), _known_sum(pl.col("judge_cost")))
    failures = Failures.read(results)
    return SystemSummary(
        verdict=verdict,
        reason=reason,
        metrics=results.figures[ALL],
        declared=run.plan.metrics,
        slices={name: figures for name, figures in results.figures.items() if name != ALL},
        corrected=results.corrected.get(ALL, {}),
        rulings=rulings,
        trials=tallies.trials,
        answers=tallies.answers.height,
        scored=tallies.answers.height - int(tallies.of("pass_rate")["missing"].sum()),
        complete=not unexcused(results),
        partial=not run.is_finished_by(tallies, results.system),
        served_models=results.side.profile.served_models,
        cost=costs[0, 0],
        judge_cost=costs[0, 1],
        user_cost=paid.select(_known_sum(pl.col("user_cost").filter(is_paid_now))).item()
        if "user_cost" in paid
        else None,
        baseline=before,
        comparison=comparison,
        worst=failures.worst(results, comparison.broke if comparison else []),
        causes=failures.causes(),
    )


def _known_sum(costs: pl.Expr) -> pl.Expr:
    return pl.when(costs.count() > 0).then(costs.sum())


def _baseline_values(results: SystemResults) -> dict[str, float | None]:
    assert results.baseline
    cases = results.side.tallies.of("pass_rate", results.record.cases_in(ALL)).join(results.shared, on="case_id")
    rows = results.baseline.tallies.every().join(cases.select("case_id"), on="case_id")
    sums = rows.group_by("metric").agg(CASE_MEAN.mean().alias("mean"), pl.col("total").sum())
    values = {
        name: total if results.run.plan.metrics[name].kind == "count" else mean
        for name, mean, total in sums.iter_rows()
    }
    return values | results.baseline.profile.latencies.get(ALL, {})


@dataclass
class Failures:
    """The answers and scores that failed or are missing, with their reasons."""

    answers: pl.DataFrame
    scores: pl.DataFrame
    # Why further trials have no answer.
    further_errors: pl.DataFrame

    @classmethod
    def read(cls, results: SystemResults) -> Failures:
        def shown(column: str) -> pl.Expr:
            return dev_text(pl.col(column).str.head(1000).str.replace(r"(?s)\nTraceback \(.*", "")).alias("why")

        status, read = pl.col("status"), results.record.read
        key = ["case_id", "trial", "status"]
        return cls(
            read(ANSWERS, [*key, shown("error")], results.system, status != "ok"),
            read(SCORES, [*key, "scorer", "role", shown("reason")], results.system, status.is_in(["fail", "error"])),
            read(CONFIRMATION_ANSWERS, [shown("error")], results.system, status == "error"),
        )

    def causes(self) -> list[Cause]:
        is_error = pl.col("status") == "error"
        unanswered = self.answers.filter(is_error)
        unscored = self.scores.filter(is_error).join(unanswered, on=["case_id", "trial"], how="anti")
        messages = pl.concat(
            [
                unanswered.select("why"),
                self.further_errors,
                unscored.select(why=pl.col("scorer") + ": " + pl.col("why")),
            ]
        )
        counts = messages.group_by("why").len().sort("len", "why", descending=[True, False])
        return [Cause(message=excerpt(why, 500), count=count) for why, count in counts.head(MOST_LISTED).iter_rows()]

    def worst(self, results: SystemResults, broke: list[str]) -> list[FailedCase]:
        """Crossed boundaries first, then what broke since the baseline, then what passes least often."""
        columns = ["case_id", "trial", "scorer", "role", "why"]
        cut_off = self.answers.filter(pl.col("status") == "truncated").with_columns(
            scorer=pl.lit("truncated"), role=pl.lit("hard"), why=pl.lit("the answer was cut off")
        )
        failed = self.scores.filter((pl.col("status") == "fail") & (pl.col("role") != "measure"))
        rows = (
            pl.concat([failed.select(columns), cut_off.select(columns)])
            .join(results.side.tallies.of("pass_rate").select("case_id", mean=CASE_MEAN), on="case_id")
            .sort(
                pl.col("role") != "boundary",
                ~pl.col("case_id").is_in(broke),
                pl.col("why") == HIDDEN,
                "mean",
                "case_id",
                "trial",
                "scorer",
            )
            .unique("case_id", keep="first", maintain_order=True)
        )
        return [
            FailedCase(case_id=case_id, scorer=scorer, reason=excerpt(why, 300), boundary=role == "boundary")
            for case_id, _, scorer, role, why, _ in rows.head(MOST_LISTED).iter_rows()
        ]
