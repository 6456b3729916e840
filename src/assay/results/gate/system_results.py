"""All that the gate knows of one system."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Literal

import polars as pl

from assay.core.metrics import ALL, HOLDOUT
from assay.results.compare.side import Side, side_of, unchanged_cases
from assay.results.record.figures import Figures
from assay.results.record.stored import RunRecord
from assay.results.record.tallies import CASE_MEAN, bounded
from assay.results.run_spec import RunSpec


@dataclass
class SystemResults:
    run: RunSpec
    record: RunRecord
    system: str
    figures: Figures
    side: Side
    # What people would say, where the judge's errors are known.
    corrected: Figures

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
        return bounded(self.run.plan.metrics[metric], self.side.tallies.of(metric, cases), self.run.eval.allow_errors)

    def against_baseline(self, metric: str, slice_name: str = ALL) -> pl.DataFrame:
        """Per unchanged case: `least` and `most` now, and `before`."""
        assert self.baseline
        cases = self.record.cases_in(slice_name).join(self.shared, on="case_id")
        before = self.baseline.tallies.of(metric, cases).select("case_id", before=CASE_MEAN).drop_nulls()
        return self.bounds(metric, before.select("case_id")).join(before, on="case_id")


def system_results(run: RunSpec, record: RunRecord, system: str, figures: Figures, corrected: Figures) -> SystemResults:
    answers = record.tallies(system).answers
    assert answers is not None
    served = sorted(answers["served_model"].drop_nulls().unique())
    duration = (datetime.now(UTC) - run.plan.started_at).total_seconds()
    return SystemResults(run, record, system, figures, side_of(record, system, figures, served, duration), corrected)


def decide(*, surely_holds: bool, may_hold: bool) -> Literal["pass", "fail", "incomplete"]:
    """The one rule for missing results: a pass must hold with all against it, and a fail with all for it."""
    return "pass" if surely_holds else "incomplete" if may_hold else "fail"


def named(metric: str, slice_name: str) -> str:
    if slice_name == ALL:
        return metric
    return f"{metric} on the holdout" if slice_name == HOLDOUT else f"{metric} for {slice_name.partition(':')[2]}"
