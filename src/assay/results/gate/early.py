"""`--stop-early`: whether the cases run so far, in their shuffled order, already settle a system's verdict."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from assay.core.metrics import ALL
from assay.core.stats.distributions import Floats
from assay.core.stats.sequential import decide_early
from assay.results.compare.drops import SMALLEST_FAILING_DROP
from assay.results.gate.regression import held_rates
from assay.results.gate.system_results import SystemResults
from assay.results.gate.verdict import rulings_on, verdict_of
from assay.results.record.summary import Ruling
from assay.results.run_spec import FAIR_SAMPLE, RunSpec

ERROR_CHANCE = 0.05
# In standard errors of the whole run.
LEANING = 1.64

# The metric, the rule and the slice.
Key = tuple[str, str, str]


@dataclass(frozen=True)
class _Question:
    """Is the mean at least `limit`? For a drop, that is the mean change from the baseline."""

    key: Key
    limit: float
    # Without a `max_drop`, a full run fails on any drop that it can show, so only a failure can come early.
    may_pass: bool = True


def is_settled(results: SystemResults, cases_run: int) -> bool:
    """The ordinary gate on the rows so far must agree, so that a stopped run's figures never contradict its verdict."""
    rulings = [ruling for ruling in rulings_on(results) if ruling.verdict != "untested"]
    questions = list(_questions(results))
    chance = ERROR_CHANCE / max(len(questions), 1) / (1 if results.run.plan.is_race else len(results.run.plan.systems))
    sure = {question.key: _answer(results, question, cases_run, chance) for question in questions}
    if any(r.verdict == "fail" and (r.rule == "boundary" or sure.get(_key(r)) == "fail") for r in rulings):
        return True
    has_run_enough = _has_run_enough(results.run, cases_run) and not results.run.plan.holdout
    is_cleared = all(_is_cleared(results, ruling, sure, cases_run) for ruling in rulings)
    return has_run_enough and is_cleared and verdict_of(rulings)[0] == "pass" and not _leans_down(results, cases_run)


def _leans_down(results: SystemResults, cases_run: int) -> bool:
    """Whether the set or a tag would fail against the baseline, were its other cases like those that have run."""
    if not results.baseline:
        return False
    run, change = results.run, pl.col("change")
    slices = results.record.slices.filter(~pl.col("slice").str.starts_with("kind:"))
    slices = slices.join(results.shared, on="case_id", how="semi").with_columns(size=pl.len().over("slice"))
    seen = slices.join(pl.DataFrame({"case_id": [case.id for case in run.cases[:cases_run]]}), on="case_id")
    is_on_course = change.sum() * (pl.first("size") / pl.len() / (change**2).sum()).sqrt() < -LEANING
    for metric in held_rates(run):
        margin = run.eval.gate[metric].max_drop if metric in run.eval.gate else None
        # A tag's sample is small, so half the margin is reason enough to see the rest of it.
        is_near = change.mean() < -(SMALLEST_FAILING_DROP if margin is None else margin) / 2
        rows = results.against_baseline(metric).select("case_id", change=pl.col("least") - pl.col("before"))
        leaning = seen.join(rows, on="case_id").group_by("slice").agg(a=is_on_course, b=is_near)
        if leaning.filter(pl.col("a") | (pl.col("b") & (pl.col("slice") != ALL))).height:
            return True
    return False


def _has_run_enough(run: RunSpec, cases_run: int) -> bool:
    """Every old fault has run, and every tag has had a fair sample."""
    seen, rest = Counter(tag for case in run.cases[:cases_run] for tag in case.tags), run.cases[cases_run:]
    return not any(case.kind == "regression" or any(seen[tag] < FAIR_SAMPLE for tag in case.tags) for case in rest)


def _key(ruling: Ruling) -> Key:
    return ruling.metric, "max_drop" if ruling.rule == "regression" else ruling.rule, ruling.slice


def _is_cleared(results: SystemResults, ruling: Ruling, sure: dict[Key, str | None], cases_run: int) -> bool:
    if ruling.rule == "boundary":
        return cases_run == len(results.run.cases)
    if ruling.rule == "old_fault" or (ruling.rule == "regression" and ruling.slice != ALL):
        # A doubt about these cases is left to the whole run.
        return not ruling.is_caution
    return sure.get(_key(ruling)) == "pass" and _people_agree(results, ruling)


def _people_agree(results: SystemResults, ruling: Ruling) -> bool:
    """Where the judge's errors are known, all of the corrected interval must clear the limit too."""
    figure = results.corrected.get(ruling.slice, {}).get(ruling.metric)
    if not figure or ruling.limit is None:
        return True
    return (figure.low or 0) >= ruling.limit if ruling.rule == "min" else (figure.high or 0) <= ruling.limit


def _questions(results: SystemResults) -> Iterator[_Question]:
    run = results.run
    for metric, threshold in run.eval.gate.items():
        slices = {ALL: threshold} | {f"tag:{tag}": limits for tag, limits in threshold.tags.items()}
        for where, limits in slices.items() if run.plan.metrics[metric].is_rate else ():
            if limits.confidence:
                continue
            yield from (_Question((metric, "min", where), limits.min),) if limits.min is not None else ()
            yield from (_Question((metric, "max", where), limits.max),) if limits.max is not None else ()
            if limits.max_drop is not None and results.baseline:
                yield _Question((metric, "max_drop", where), -limits.max_drop)
    overall = run.eval.gate["pass_rate"].max_drop if "pass_rate" in run.eval.gate else None
    for metric in held_rates(run) if results.baseline else ():
        if metric not in run.eval.gate or run.eval.gate[metric].max_drop is None:
            margin = SMALLEST_FAILING_DROP if overall is None else overall
            yield _Question((metric, "max_drop", ALL), -margin, may_pass=overall is not None)


def _answer(results: SystemResults, question: _Question, cases_run: int, chance: float) -> str | None:
    run, (metric, rule, where), limit = results.run, question.key, question.limit
    within = set(results.record.cases_in(where)["case_id"])
    order = pl.DataFrame({"case_id": [c.id for c in run.cases[:cases_run] if c.id in within]}, {"case_id": pl.String})
    if rule == "max_drop":
        rows = results.against_baseline(metric, where).with_columns(pl.col("least", "most") - pl.col("before"))
    else:
        rows = results.bounds(metric, order)
    # A case that the metric leaves out counts as the limit itself, which moves the mean to neither side.
    rows = order.join(rows, on="case_id", how="left", maintain_order="left")
    least, most = (rows[column].fill_null(limit).to_numpy() for column in ("least", "most"))
    if rule == "max":
        least, most, limit = 1 - most, 1 - least, 1 - limit
    elif rule == "max_drop":
        least, most, limit = (least + 1) / 2, (most + 1) / 2, (limit + 1) / 2
    # One trial of a case leaves its other trials as unknown as the cases that have not run.
    trials = run.plan.systems[results.system].trials if run.plan.is_breadth_first else 1
    population = trials * sum(case.id in within for case in run.cases)
    first = order["case_id"].is_in(list(run.first_cases)).to_numpy()
    if first.sum() < len(run.first_cases & within):
        return None
    if question.may_pass and _side(least, first, trials, population, limit, chance) == "above":
        return "pass"
    return "fail" if _side(most, first, trials, population, limit, chance) == "below" else None


def _side(values: Floats, first: np.ndarray, trials: int, population: int, limit: float, chance: float) -> str | None:
    """The cases that ran first are no random sample. They count as they are, and set what the others must reach."""
    others = population - trials * int(first.sum())
    if others <= 0:
        # All have run, but with several trials only once.
        decided = decide_early(values, population, limit, chance)
        return decided[0] if decided else None
    needed = (limit * population - trials * values[first].sum()) / others
    decided = decide_early(values[~first], others, needed, chance)
    return decided[0] if decided else None
