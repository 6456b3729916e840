"""All that the gate knows of one system."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import polars as pl

from assay.compare.side import Side, unchanged_cases
from assay.metrics.aggregation import Figures
from assay.metrics.bounds import bounded
from assay.metrics.names import ALL, HOLDOUT, LOWER_IS_BETTER
from assay.metrics.tallies import CASE_MEAN
from assay.runs.record import RunRecord
from assay.runs.run import Run


@dataclass
class Standing:
    run: Run
    record: RunRecord
    system: str
    figures: Figures
    side: Side

    @cached_property
    def baseline(self) -> Side | None:
        return self.run.baseline.sides.get(self.system) if self.run.baseline else None

    @cached_property
    def shared(self) -> pl.DataFrame:
        assert self.baseline
        return unchanged_cases(self.baseline, self.side)

    @cached_property
    def compares_holdout(self) -> bool:
        """Both this run and the baseline ran it."""
        if not (self.baseline and self.run.plan.holdout):
            return False
        return not self.baseline.tallies.of("pass_rate", self.record.cases_in(HOLDOUT)).is_empty()

    def bounds(self, metric: str, cases: pl.DataFrame | None) -> pl.DataFrame:
        return bounded(metric, self.side.tallies.of(metric, cases), self.run.eval.allow_errors)

    def against_baseline(self, metric: str, slice_name: str = ALL) -> pl.DataFrame:
        """Per unchanged case: `least` and `most` now, and `before`."""
        assert self.baseline
        cases = self.record.cases_in(slice_name).join(self.shared, on="case_id")
        before = self.baseline.tallies.of(metric, cases).select("case_id", before=CASE_MEAN).drop_nulls()
        return self.bounds(metric, before.select("case_id")).join(before, on="case_id")


def lower_is_better(run: Run, metric: str) -> bool:
    scorer, dot, part = metric.partition(".")
    return run.scorers[scorer].lower_is_better(part) if dot else metric in LOWER_IS_BETTER


def decide(*, surely_holds: bool, may_hold: bool) -> Literal["pass", "fail", "incomplete"]:
    """The one rule for missing results: a pass must hold with all against it, and a fail with all for it."""
    return "pass" if surely_holds else "incomplete" if may_hold else "fail"


def named(metric: str, slice_name: str) -> str:
    if slice_name == ALL:
        return metric
    return f"{metric} on the holdout" if slice_name == HOLDOUT else f"{metric} for {slice_name.partition(':')[2]}"
