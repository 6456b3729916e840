"""Did B get worse than A? Paired by case."""

from math import inf
from typing import Any, Literal

import polars as pl

from assay.core.errors import InputError, listed, suggest
from assay.core.metrics import ALL, RATE, SLACK
from assay.core.stats.distributions import Floats
from assay.core.stats.intervals import Interval, mean_interval
from assay.core.stats.paired import difference_interval, sign_flip_p, smallest_visible_change
from assay.evals.sources import WRITTEN
from assay.results.compare.drops import drop_tests
from assay.results.compare.side import Side, changes_between, retagged, side_of, unchanged_cases, unseen
from assay.results.record.stored import StoredRun, find_run
from assay.results.record.summary import Comparison, Difference, SideFacts
from assay.results.record.tallies import CASE_MEAN, Tallies, bounded
from assay.store.store import Store

SIGNIFICANCE = 0.05

_before, _after, _delta = pl.col("before"), pl.col("after"), pl.col("delta")
_MEANS = (_before.mean(), _after.mean(), _delta.mean(), pl.len().alias("n"))


def compare_sides(
    a: Side, b: Side, slices: pl.DataFrame, allow_errors: float = 0, again: Tallies | None = None
) -> Comparison:
    """On the cases in `slices` that are the same on both sides. Whether that is fair is the caller's to say.

    `again` has B's further trials, where A was its baseline.
    """
    dev = slices.filter(pl.col("slice") == ALL).select("case_id")
    shared = unchanged_cases(a, b).join(dev, on="case_id")
    every = _paired(a.tallies.measured, b.tallies.measured, shared)
    pairs = every.filter(pl.col("metric") == "pass_rate")
    differences = pairs["delta"].to_numpy()
    low, high = difference_interval(differences)
    worst, best = _bounded_both_ways(a, b, shared, allow_errors)
    verdict: Literal["worse", "better", "inconclusive"] = "inconclusive"
    if drop_p(best) < SIGNIFICANCE or drop_p(-worst) < SIGNIFICANCE:
        verdict = "worse" if best.sum() < 0 else "better"
    tests = list(
        drop_tests(a.tallies, b.tallies, slices.join(shared, on="case_id"), {"pass_rate": None}, allow_errors, again)
    )
    shown = {test.slice: p for test in tests if (p := test.best.p) is not None}
    if shown:
        verdict = "worse"
    elif verdict == "inconclusive":
        rises = drop_tests(
            b.tallies, a.tallies, shared.with_columns(slice=pl.lit(ALL)), {"pass_rate": None}, allow_errors
        )
        verdict = "better" if any(test.best.p is not None for test in rises) else verdict
    could_be_shown = any(test.worst.p is not None for test in tests)
    broke = pairs.filter(_delta < -SLACK).sort("delta", "case_id")
    named = slices.filter(pl.col("slice") != ALL)
    by_slice = pairs.join(named, on="case_id").group_by("slice").agg(_MEANS).sort("delta", "slice")
    by_metric = every.filter(pl.col("metric") != "violations").group_by("metric").agg(_MEANS).sort("metric")
    metrics = {row.pop("metric"): _difference(row) for row in by_metric.to_dicts()}
    in_either = pl.concat(side.tallies.of("pass_rate").select("case_id") for side in (a, b)).unique()
    return Comparison(
        **vars(_difference(pairs.select(_MEANS).row(0, named=True))),
        verdict=verdict,
        low=low,
        high=high,
        p=sign_flip_p(differences),
        broke=broke["case_id"].to_list(),
        fixed=pairs.filter(_delta > SLACK).sort(-_delta, "case_id")["case_id"].to_list(),
        broke_mostly=_commonest_tag(broke, pairs, named),
        slices={row.pop("slice").removeprefix("tag:"): _difference(row) for row in by_slice.to_dicts()},
        metrics=metrics,
        declared=b.tallies.declared,
        mean_changes={
            name: interval
            for name in metrics
            if b.tallies.declared[name].is_score and (interval := _change_interval(every.filter(metric=name)["delta"]))
        },
        smallest_visible=smallest_visible_change(differences),
        missing=sum(int(side.tallies.of("pass_rate", shared)["missing"].sum()) for side in (a, b)),
        may_be_worse=verdict != "worse" and (drop_p(worst) < SIGNIFICANCE or could_be_shown),
        left_out=in_either.join(unchanged_cases(a, b), on="case_id", how="anti").height,
        a=_facts(a, shared),
        b=_facts(b, shared),
        changes=changes_between(a.profile, b.profile),
        unseen=unseen(a.profile, b.profile),
        rerun_p=shown.get(ALL),
        worse_tags=[name.removeprefix("tag:") for name in shown if name != ALL],
    )


def _change_interval(deltas: pl.Series) -> Interval | None:
    return mean_interval(len(deltas), float(deltas.sum()), float((deltas * deltas).sum()), within=(-inf, inf))


def drop_p(differences: Floats) -> float:
    """The two-sided p where the differences fall on the whole, and 1 where they don't."""
    return sign_flip_p(differences) if differences.sum() < -SLACK else 1.0


def _paired(a: pl.DataFrame, b: pl.DataFrame, cases: pl.DataFrame) -> pl.DataFrame:
    before, after = a.select("metric", "case_id", before=CASE_MEAN), b.select("metric", "case_id", after=CASE_MEAN)
    pairs = before.join(after, on=["metric", "case_id"]).join(cases, on="case_id", how="semi").drop_nulls()
    return pairs.with_columns(delta=_after - _before).sort("metric", "case_id")


def _bounded_both_ways(a: Side, b: Side, cases: pl.DataFrame, allow_errors: float) -> tuple[Floats, Floats]:
    """The differences with every missing result going against B, and for it."""
    before, after = (bounded(RATE, side.tallies.of("pass_rate", cases), allow_errors) for side in (a, b))
    both = after.join(before, on="case_id", suffix="_before")
    return (both["least"] - both["most_before"]).to_numpy(), (both["most"] - both["least_before"]).to_numpy()


def _difference(means: dict[str, Any]) -> Difference:
    return Difference(**{name: value and round(value, 12) for name, value in means.items()})


def _commonest_tag(broke: pl.DataFrame, pairs: pl.DataFrame, slices: pl.DataFrame) -> tuple[str, int] | None:
    """Only a tag that is commoner among the broken cases than among all says anything."""
    tags = slices.filter(pl.col("slice").str.starts_with("tag:"))
    among_broke, among_all = (rows.join(tags, on="case_id").group_by("slice").len() for rows in (broke, pairs))
    counts = among_broke.join(among_all, on="slice").sort("len", "slice", descending=[True, False])
    for tag, count, overall in counts.iter_rows():
        if count > 1 and count * 2 > broke.height and count / broke.height > overall / pairs.height:
            return tag.removeprefix("tag:"), count
    return None


def _facts(side: Side, cases: pl.DataFrame) -> SideFacts:
    def mean(metric: str) -> float | None:
        value: float | None = side.tallies.of(metric, cases).select(CASE_MEAN.mean()).item()
        return value

    profile = side.profile
    return SideFacts(
        run_id=profile.run_id,
        system=profile.system,
        cost_per_case=mean("cost_per_case"),
        latency_p50=profile.latencies.get(ALL, {}).get("latency_p50"),
        unstable=mean("unstable") if profile.trials > 1 else None,
        duration=profile.duration,
    )


def stored_side(run: StoredRun, system: str) -> Side:
    summary = run.summary.systems[system]
    return side_of(run, system, {ALL: summary.metrics, **summary.slices}, summary.served_models, run.summary.duration)


def differing_scorers(a: Side, b: Side) -> list[str]:
    """Those with another config or code, or that found other content in a file which both runs opened."""

    def read_other_files(name: str) -> bool:
        before, after = a.scorer_files.get(name, {}), b.scorer_files.get(name, {})
        return any(before[key] != after[key] != WRITTEN != before[key] for key in before.keys() & after.keys())

    return [
        name for name in a.scorers | b.scorers if a.scorers.get(name) != b.scorers.get(name) or read_other_files(name)
    ]


def find_pair(store: Store, first: str, second: str) -> tuple[tuple[StoredRun, str], tuple[StoredRun, str]]:
    """Each is RUN or RUN:SYSTEM. A system that is named on one side only is looked for on the other too."""
    (a, named_a), (b, named_b) = (
        (find_run(store, run), system) for run, _, system in (name.partition(":") for name in (first, second))
    )
    return (a, _system(a, named_a, named_b or _only(b))), (b, _system(b, named_b, named_a or _only(a)))


def _only(run: StoredRun) -> str:
    return next(iter(run.plan.systems)) if len(run.plan.systems) == 1 else ""


def _system(run: StoredRun, named: str, on_other_side: str) -> str:
    systems, run_id = run.plan.systems, run.plan.run_id
    name = named or _only(run) or (on_other_side if on_other_side in systems else "")
    if not name:
        raise InputError(
            f"Run {run_id} has the systems {listed(systems)}. Name one, as in {run_id}:{next(iter(systems))}."
        )
    if name not in systems:
        raise InputError(f'Run {run_id} has no system "{name}". {suggest(name, systems)}')
    return name


def compare_stored(first: tuple[StoredRun, str], second: tuple[StoredRun, str], *, shared: bool = False) -> Comparison:
    a, b = stored_side(*first), stored_side(*second)
    ids = f"{a.profile.run_id} and {b.profile.run_id}"
    if changed := differing_scorers(a, b):
        raise InputError(
            f"Runs {ids} were scored differently ({listed(changed)}). Score the earlier answers anew with "
            f"`assay run EVAL --rescore {a.profile.run_id}`, and compare that run."
        )
    if a.set_version != b.set_version:
        a = retagged(a, first[0].case_set.untagged, second[0].case_set)
    unchanged = unchanged_cases(a, b).height
    if not unchanged:
        raise InputError(f"Runs {ids} have no case in common, so they can't be compared.")
    if unchanged < max(a.hashes.height, b.hashes.height) and not shared:
        raise InputError(
            f"Runs {ids} used different versions of the set ({a.set_version}, {b.set_version}). "
            f"Add --shared to compare the {unchanged:,} unchanged cases."
        )
    run, system = second
    again = run.further_tallies(system) if (run.summary.baseline, system) == (a.profile.run_id, first[1]) else None
    comparison = compare_sides(a, b, run.slices, run.plan.config.get("allow_errors", 0), again)
    comparison.uncalibrated = first[0].summary.uncalibrated or second[0].summary.uncalibrated
    comparison.notes = [
        f"{side}: {finding.message}"
        for side, (stored, name) in zip("AB", (first, second), strict=True)
        for finding in stored.summary.findings
        if (finding.kind, finding.system) == ("not_judged", name)
    ]
    shared_dev = unchanged_cases(a, b).join(run.cases_in(ALL), on="case_id")
    before, after = (side.tallies.measured.filter(metric="violations") for side in (a, b))
    crossed = _paired(before, after, shared_dev)
    if (anew := crossed.filter(_before == 0, _after > 0)["case_id"]).len():
        comparison.notes.append(f"B crossed a boundary where A did not: {listed(anew)}")
        comparison.verdict = "worse"
    for name, (low, high) in comparison.mean_changes.items():
        if low > SLACK if comparison.declared[name].lower_is_better else high < -SLACK:
            comparison.notes.append(f"{name} got worse")
            comparison.verdict = "worse" if name in run.plan.config.get("gate", {}) else comparison.verdict
    return comparison
