"""Against the baseline: a significant drop, or an old fault that is back."""

from collections.abc import Iterator
from itertools import product

import polars as pl

from assay.compare.paired import SIGNIFICANCE, drop_p
from assay.compare.side import Side
from assay.errors import listed
from assay.gate.standing import Standing, decide, named
from assay.metrics.names import ALL, HOLDOUT, is_rate, percent
from assay.metrics.tallies import Tallies
from assay.runs.record import RunRecord
from assay.runs.run import Run, Shard
from assay.runs.summary import Ruling
from assay.stats.paired import holm
from assay.store.tables import CONFIRMATION_ANSWERS

CONFIRMING_TRIALS = 5

_total, _scored, _missing = pl.col("total"), pl.col("scored"), pl.col("missing")


def regression_rulings(standing: Standing) -> Iterator[Ruling]:
    if standing.baseline:
        yield from _significant_drops(standing)
        yield from _old_faults(standing, standing.baseline)


def _significant_drops(standing: Standing) -> Iterator[Ruling]:
    """Of `pass_rate` and each gated rate, on dev and holdout cases apart, with Holm's correction."""
    gated = [metric for metric in standing.run.eval.gate if is_rate(metric) and not standing.lower_is_better(metric)]
    tests = product([ALL, HOLDOUT] if standing.compares_holdout else [ALL], dict.fromkeys(["pass_rate", *gated]))
    pairs = {
        (metric, where): rows for where, metric in tests if (rows := standing.against_baseline(metric, where)).height
    }
    only_measures = all(scorer.role == "measure" for scorer in standing.run.scorers.values())
    if not pairs and (gated or not only_measures):
        reason = "no case has a result both here and in the baseline"
        yield Ruling(rule="regression", metric="pass_rate", verdict="incomplete", reason=reason)
    worst, best = (
        holm([drop_p((rows[column] - rows["before"]).to_numpy()) for rows in pairs.values()])
        for column in ("least", "most")
    )
    for ((metric, where), rows), p_worst, p_best in zip(pairs.items(), worst, best, strict=True):
        verdict = decide(surely_holds=p_worst >= SIGNIFICANCE, may_hold=p_best >= SIGNIFICANCE)
        before, now = rows.select(pl.col("before").mean(), pl.col("most").mean()).row(0)
        name = named(metric, where)
        reason = {
            "pass": f"{name} is not significantly below the baseline",
            "fail": f"{name} fell from {percent(before)} to {percent(now)} against the baseline (p = {p_best:.2g})",
            "incomplete": f"{rows['counted'].sum():,} missing results could hide a drop in {name}",
        }[verdict]
        yield Ruling(rule="regression", metric=metric, slice=where, verdict=verdict, needs="no drop", reason=reason)


def _once_fixed(record: RunRecord, baseline: Side) -> pl.DataFrame:
    """The unchanged `regression` cases that passed every trial in the baseline."""
    cases = record.cases.filter(pl.col("kind") == "regression").join(baseline.hashes, on=["case_id", "hash"])
    before = baseline.tallies.of("pass_rate", cases.select("case_id"))
    return before.filter((_total == _scored) & (_scored > 0) & (_missing == 0)).select("case_id")


def _mostly_failing(now: Tallies, cases: pl.DataFrame) -> list[str]:
    return now.of("pass_rate", cases).filter(_total * 2 < _scored)["case_id"].to_list()


def confirmation_shards(run: Run) -> list[Shard]:
    """Further trials for each suspect, since in a large set some case fails by chance in most runs."""
    record, shards = run.record(), []
    for name, baseline in run.baseline.sides.items() if run.baseline else ():
        if name in run.live_systems and (cases := _once_fixed(record, baseline)).height:
            first = run.plan.systems[name].trials
            if suspects := [run.case_set.by_id[case_id] for case_id in _mostly_failing(record.tallies(name), cases)]:
                shards.append(Shard(name, 0, suspects, range(first, first + CONFIRMING_TRIALS), is_confirmation=True))
    return shards


def _old_faults(standing: Standing, baseline: Side) -> Iterator[Ruling]:
    cases = _once_fixed(standing.record, baseline)
    if cases.is_empty():
        return
    suspects = _mostly_failing(standing.side.tallies, cases)
    further = standing.record.read(CONFIRMATION_ANSWERS, ["case_id", "outcome"], standing.system)
    outcomes = dict(further.group_by("case_id").agg("outcome").iter_rows())
    back = [case_id for case_id in suspects if outcomes.get(case_id) == ["fail"] * CONFIRMING_TRIALS]
    cleared = {case_id for case_id in suspects if {"pass", "not_applicable"} & set(outcomes.get(case_id, ()))}
    could_fail = standing.bounds("pass_rate", None).join(cases, on="case_id").filter(pl.col("least") < 0.5)
    open_cases = sorted({*suspects, *could_fail["case_id"]} - cleared)
    verdict = decide(surely_holds=not open_cases, may_hold=not back)
    why_open = "results are missing" if standing.system in standing.run.live_systems else "it can't be asked again"
    reason = {
        "pass": "no old fault is back",
        "fail": f"an old fault is back: {listed(back)} failed {CONFIRMING_TRIALS} further trials too",
        "incomplete": f"an old fault may be back in {listed(open_cases)}, but {why_open}",
    }[verdict]
    yield Ruling(rule="old_fault", metric="pass_rate", verdict=verdict, needs="no old fault", reason=reason)
