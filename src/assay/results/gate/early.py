"""`--stop-early`: whether the cases run so far, in their shuffled order, already settle the verdict."""

from collections.abc import Mapping

import polars as pl

from assay.core.stats.sequential import decide_early
from assay.results.gate.system_results import SystemResults, system_results
from assay.results.gate.verdict import rulings_on, verdict_of
from assay.results.record.figures import Figures
from assay.results.record.summary import Ruling
from assay.results.run_spec import RunSpec

ERROR_CHANCE = 0.05


def is_settled(run: RunSpec, cases_run: int, corrected: Mapping[str, Figures]) -> bool:
    """The ordinary gate on the rows so far must agree, so that a stopped run's figures never contradict its verdict."""
    record = run.record()
    for name in run.plan.systems:
        results = system_results(run, record, name, record.figures(name, run.scorers), corrected.get(name, {}))
        rulings = rulings_on(results)
        sure = _sure_verdicts(results, cases_run)
        verdict, _ = verdict_of(rulings)
        failed = [(ruling.metric, ruling.rule) for ruling in rulings if ruling.verdict == "fail"]
        has_failed = any(rule == "boundary" or sure.get((metric, rule)) == "fail" for metric, rule in failed)
        # Boundaries, tags, baselines and the like can only be cleared by every case.
        tested = [ruling for ruling in rulings if ruling.verdict != "untested"]
        is_cleared = all(
            ruling.slice == "all"
            and _people_agree(results, ruling)
            and sure.get((ruling.metric, ruling.rule)) == "pass"
            for ruling in tested
        )
        if not (has_failed or (verdict == "pass" and is_cleared and not run.plan.holdout)):
            return False
    return True


def _people_agree(results: SystemResults, ruling: Ruling) -> bool:
    """Where the judge's errors are known, all of the corrected interval must clear the limit too."""
    figure = results.corrected.get(ruling.slice, {}).get(ruling.metric)
    if not figure or ruling.limit is None:
        return True
    return (figure.low or 0) >= ruling.limit if ruling.rule == "min" else (figure.high or 0) <= ruling.limit


def _sure_verdicts(results: SystemResults, cases_run: int) -> dict[tuple[str, str], str]:
    run = results.run
    limits = {
        (metric, rule): limit
        for metric, threshold in run.eval.gate.items()
        for rule, limit in (("min", threshold.min), ("max", threshold.max))
        if limit is not None and run.plan.metrics[metric].is_rate and not threshold.confidence
    }
    population = sum(case.split == "dev" for case in run.cases)
    order = pl.DataFrame({"case_id": [c.id for c in run.cases[:cases_run] if c.split == "dev"]}, {"case_id": pl.String})
    chance = ERROR_CHANCE / max(len(limits), 1) / len(run.plan.systems)
    sure = {}
    for (metric, rule), limit in limits.items():
        # A case that the metric leaves out counts as the limit itself, which moves the mean to neither side.
        bounds = order.join(results.bounds(metric, order), on="case_id", how="left", maintain_order="left")
        least, most = (bounds[column].fill_null(limit).to_numpy() for column in ("least", "most"))
        if rule == "max":
            least, most, limit = 1 - most, 1 - least, 1 - limit
        if (decided := decide_early(least, population, limit, chance)) and decided[0] == "above":
            sure[metric, rule] = "pass"
        elif (decided := decide_early(most, population, limit, chance)) and decided[0] == "below":
            sure[metric, rule] = "fail"
    return sure
