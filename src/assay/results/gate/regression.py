"""Against the baseline: a drop in the set or in a tag, or an old fault that is back."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from assay.core.errors import listed
from assay.core.formatting import counted, percent
from assay.core.metrics import ALL, HOLDOUT, RATE, SLACK, is_built_in
from assay.core.stats.paired import holm
from assay.results.compare.drops import FURTHER_TRIALS, Drop, DropTest, drop_tests
from assay.results.compare.paired import SIGNIFICANCE, drop_p
from assay.results.compare.side import Side
from assay.results.gate.system_results import SystemResults, decide, named
from assay.results.record.stored import RunRecord
from assay.results.record.summary import Ruling
from assay.results.record.tallies import Tallies, bounded
from assay.results.run_spec import RunSpec

# An old fault is back if no more than this share of the case's trials pass, counting the further ones.
MOST_PASSING = 1 / 8
MOST_TAGS_NAMED = 20

_total, _scored, _missing = pl.col("total"), pl.col("scored"), pl.col("missing")


def regression_rulings(results: SystemResults) -> Iterator[Ruling]:
    if results.baseline:
        again = results.record.further_tallies(results.system)
        drops = list(_drops(results, again))
        # Beside a failure, "ok" for a tag that fell too would only mislead.
        has_failed = any(ruling.verdict == "fail" for ruling in drops)
        yield from (r for r in drops if not (has_failed and r.is_caution and r.slice.startswith("tag:")))
        yield from _moved_and_broken(results)
        yield from _worse_means(results)
        yield from _old_faults(results, results.baseline, again)


def _moved_and_broken(results: SystemResults) -> Iterator[Ruling]:
    """Taking a tag off a case that broke would hide a drop in that tag."""
    if not (results.run.baseline and (moved := results.run.baseline.moved)):
        return
    fell = results.against_baseline("pass_rate").filter(pl.col("least") < pl.col("before") - SLACK)
    if broke := sorted(moved.intersection(fell["case_id"])):
        reason = f'{listed(broke)} broke and lost a tag since the baseline. Put the tag back, or add --amend "why"'
        yield Ruling(rule="regression", metric="pass_rate", verdict="incomplete", reason=reason)


def _worse_means(results: SystemResults) -> Iterator[Ruling]:
    """A gated mean must not get worse than chance explains, unless its own `max_drop` says how much it may."""
    run = results.run
    means = [
        name for name, limits in run.eval.gate.items() if run.plan.metrics[name].is_score and limits.max_drop is None
    ]
    for name in means:
        metric, rows = run.plan.metrics[name], results.against_baseline(name)
        if rows.is_empty():
            continue
        sign, ends = (-1, ("most", "least")) if metric.lower_is_better else (1, ("least", "most"))
        worst, best = (sign * (rows[end] - rows["before"]).to_numpy() for end in ends)
        p_worst = drop_p(worst) if np.isfinite(worst).all() else 0
        p_best = drop_p(best) if np.isfinite(best).all() else 1
        verdict = decide(
            surely_holds=p_worst >= SIGNIFICANCE / len(means), may_hold=p_best >= SIGNIFICANCE / len(means)
        )
        before, now = rows.select(pl.col("before").mean()).item(), results.figures[ALL][name].value
        change = f"{name} went from {metric.format(before)} to {metric.format(now)} against the baseline"
        reason = {
            "fail": f"{change} (p = {p_best:.2g})",
            "incomplete": f"missing results could hide that {name} got worse",
            "pass": f"{change}: that it got worse is neither shown nor ruled out" if best.sum() < -SLACK else change,
        }[verdict]
        is_caution = verdict == "pass" and bool(best.sum() < -SLACK)
        yield Ruling(
            rule="regression", metric=name, verdict=verdict, needs="no worse", reason=reason, is_caution=is_caution
        )


def held_rates(run: RunSpec) -> list[str]:
    gated = [name for name in run.eval.gate if (m := run.plan.metrics[name]).is_rate and not m.lower_is_better]
    return list(dict.fromkeys(["pass_rate", *gated]))


def _drop_tests(run: RunSpec, record: RunRecord, system: str, again: Tallies | None = None) -> list[DropTest]:
    assert run.baseline
    baseline = run.baseline.sides[system]
    slices = record.slices.join(record.cases.join(baseline.hashes, on=["case_id", "hash"]), on="case_id", how="semi")
    # The metrics over a case's repeats follow from pass_rate, and have no trials of their own to permute.
    metrics = {m: run.eval.gate.get(m) for m in held_rates(run) if m == "pass_rate" or not is_built_in(m)}
    return list(drop_tests(baseline.tallies, record.tallies(system), slices, metrics, run.eval.allow_errors, again))


def _drops(results: SystemResults, again: Tallies) -> Iterator[Ruling]:
    """Of `pass_rate` and each gated rate: on the dev cases, on the holdout, and in each tag that fell."""
    run = results.run
    rates = held_rates(run)
    wheres = product([ALL, HOLDOUT] if results.compares_holdout else [ALL], rates)
    pairs = {
        (metric, where): rows for where, metric in wheres if (rows := results.against_baseline(metric, where)).height
    }
    only_measures = all(scorer.role == "measure" for scorer in run.scorers.values())
    if not pairs and (rates[1:] or "pass_rate" in run.eval.gate or not only_measures):
        reason = "no case has a result both here and in the baseline"
        is_new = run.plan.case_ids and results.shared.filter(pl.col("case_id").is_in(run.plan.case_ids)).is_empty()
        yield Ruling(
            rule="regression", metric="pass_rate", verdict="untested" if is_new else "incomplete", reason=reason
        )
    worst, best = (
        holm([drop_p((rows[column] - rows["before"]).to_numpy()) for rows in pairs.values()])
        for column in ("least", "most")
    )
    tests = {(test.metric, test.slice): test for test in _drop_tests(run, results.record, results.system, again)}
    for ((metric, where), rows), p_worst, p_best in zip(pairs.items(), worst, best, strict=True):
        before, now = rows.select(pl.col("before").mean(), pl.col("most").mean()).row(0)
        shown = p_best if p_best < SIGNIFICANCE else None
        facts = before, now, int(rows["counted"].sum()), shown, p_worst < SIGNIFICANCE
        yield _ruling(metric, where, tests.pop((metric, where), None), *facts)
    of_tags = [
        _ruling(*key, test, test.best.before.rates.mean(), test.best.now.rates.mean(), test.missing)
        for key, test in tests.items()
        if test.worst.p is not None or test.is_blank or (test.best.is_likely and test.best.size >= test.best.margin)
    ]
    yield from sorted(of_tags, key=lambda ruling: ["fail", "incomplete", "pass"].index(ruling.verdict))[
        :MOST_TAGS_NAMED
    ]


def _ruling(
    metric: str,
    where: str,
    test: DropTest | None,
    before: float,
    now: float,
    missing: int,
    paired_p: float | None = None,
    may_be_shown: bool = False,
) -> Ruling:
    """`paired_p` is given where the paired test shows a drop, and `may_be_shown` where missing results could."""
    name, is_whole_set = named(metric, where), where in (ALL, HOLDOUT)
    about: dict[str, Any] = {"rule": "regression", "metric": metric, "slice": where, "needs": "≥ baseline"}
    change = f"from {percent(before)} to {percent(now)} against the baseline"
    if paired_p is not None:
        return Ruling(**about, verdict="fail", reason=f"{name} fell {change} (p = {paired_p:.2g})")
    if test and test.best.p is not None:
        said = f"{name} {'fell' if now < before else 'went'} {change}{_outright(test.best)}"
        return Ruling(**about, verdict="fail", reason=f"{said} (p = {test.best.p:.2g} against rerun noise)")
    if test and is_whole_set and test.best.is_large:
        said = f"{name} went {change}{_outright(test.best)}. Chance is not ruled out, but that is too many for a pass"
        return Ruling(**about, verdict="incomplete", reason=f"{said}. Mend them, or pin this run with --amend")
    if may_be_shown or (test and (test.worst.p is not None or test.is_blank or (is_whole_set and test.worst.is_large))):
        count = test.missing if test else missing
        return Ruling(
            **about, verdict="incomplete", reason=f"{counted(count, 'missing result')} could hide a drop in {name}"
        )
    if now >= before - SLACK and test and test.best.has_real_breaks:
        said = f"{name} is not below the baseline only because other cases were fixed{_outright(test.best)}"
        return Ruling(**about, verdict="pass", reason=said, is_caution=True)
    if now >= before - SLACK:
        return Ruling(**about, verdict="pass", reason=f"{name} is not below the baseline")
    about |= {"verdict": "pass", "is_caution": True, "needs": "near baseline"}
    if test and test.best.is_real:
        return Ruling(
            **about,
            reason=f"{name} fell {change}, by less than the {test.best.margin * 100:.3g} points that fail a run",
        )
    return Ruling(**about, within_noise=True, reason=f"{name} went {change}: a drop is neither shown nor ruled out")


def _outright(drop: Drop) -> str:
    count = int(drop.broke.sum())
    again = ", also when asked again" if drop.again.asked[drop.broke].all() else ""
    return f": {count:,} of {len(drop.broke):,} cases broke outright{again}" if count else ""


def _once_fixed(record: RunRecord, baseline: Side) -> pl.DataFrame:
    """The unchanged `regression` cases that passed every trial in the baseline."""
    cases = record.cases.filter(pl.col("kind") == "regression").join(baseline.hashes, on=["case_id", "hash"])
    before = baseline.tallies.of("pass_rate", cases.select("case_id"))
    return before.filter((_total == _scored) & (_scored > 0) & (_missing == 0)).select("case_id")


def _mostly_failing(now: Tallies, cases: pl.DataFrame) -> list[str]:
    return now.of("pass_rate", cases).filter(_total * 2 < _scored)["case_id"].to_list()


def cases_to_ask_again(run: RunSpec) -> dict[str, list[str]]:
    """By system, the cases that may be an old fault, or that could settle a drop which is not yet shown."""
    record, found = run.record(), {}
    # A look at a few cases costs just those, and a run that stopped early has its verdict.
    for name, baseline in run.baseline.sides.items() if run.baseline and not run.plan.case_ids else ():
        if name not in run.live_systems or not run.is_finished_by(record.tallies(name), name):
            continue
        suspects = set(_mostly_failing(record.tallies(name), _once_fixed(record, baseline)))
        tests = _drop_tests(run, record, name)
        for test in tests if all(test.best.p is None for test in tests) else ():
            suspects.update(test.case_ids.filter(test.best.to_ask_again(is_whole_set=test.slice in (ALL, HOLDOUT))))
        if suspects:
            found[name] = sorted(suspects)
    return found


def _old_faults(results: SystemResults, baseline: Side, again: Tallies) -> Iterator[Ruling]:
    cases = _once_fixed(results.record, baseline)
    if cases.is_empty():
        return
    suspects = _mostly_failing(results.side.tallies, cases)
    first, further = (
        {case_id: sums for _, case_id, *sums in tallies.of("pass_rate", cases).iter_rows()}
        for tallies in (results.side.tallies, again)
    )

    def is_back(case_id: str, *, missing_pass: bool) -> bool:
        passed, scored, missing = first[case_id]
        passed_again, _, missing_again = further.get(case_id, (0, 0, FURTHER_TRIALS))
        passed, passed_again = passed + missing * missing_pass, passed_again + missing_again * missing_pass
        return bool(not passed_again or passed + passed_again <= MOST_PASSING * (scored + missing + FURTHER_TRIALS))

    could_fail = bounded(RATE, results.side.tallies.of("pass_rate", cases), 0).filter(pl.col("least") < 0.5)
    back = [case_id for case_id in suspects if is_back(case_id, missing_pass=True)]
    open_cases = sorted(c for c in {*suspects, *could_fail["case_id"]} if is_back(c, missing_pass=False))
    verdict = decide(surely_holds=not open_cases, may_hold=not back)
    why_open = "results are missing" if results.system in results.run.live_systems else "it can't be asked again"
    unsteady = f"{listed(suspects)} now mostly fails, but not when asked again, so an old fault is not shown"
    reason = {
        "pass": unsteady if suspects else "no old fault is back",
        "fail": f"an old fault is back: {listed(back)} went on failing in {FURTHER_TRIALS} further trials",
        "incomplete": f"an old fault may be back in {listed(open_cases)}, but {why_open}",
    }[verdict]
    is_caution = verdict == "pass" and bool(suspects)
    yield Ruling(
        rule="old_fault",
        metric="pass_rate",
        verdict=verdict,
        needs="no old fault",
        reason=reason,
        is_caution=is_caution,
    )
