"""One system's results in one run: what a baseline pins, and what a comparison has on each side."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from assay.metrics.aggregation import Figures
from assay.metrics.names import LATENCIES
from assay.metrics.tallies import Tallies
from assay.runs.plan import Record
from assay.runs.record import RunRecord


class Profile(Record):
    """What was run, as far as it can explain a difference."""

    run_id: str
    system: str
    fingerprint: str
    trials: int
    config: dict[str, Any]
    files: dict[str, str]
    served_models: list[str]
    git_commit: str | None
    duration: float
    # By slice, then by metric. Percentiles can't be had from tallies.
    latencies: dict[str, dict[str, float | None]]


@dataclass(frozen=True)
class Side:
    profile: Profile
    set_version: str
    scorers: dict[str, str]
    # `case_id` and `hash` of the whole set.
    hashes: pl.DataFrame
    tallies: Tallies


def side_of(record: RunRecord, system: str, figures: Figures, served_models: list[str], duration: float) -> Side:
    plan = record.plan
    profile = Profile(
        run_id=plan.run_id,
        system=system,
        **plan.systems[system].model_dump(),
        served_models=served_models,
        git_commit=plan.git_commit,
        duration=duration,
        latencies={
            name: {metric: metrics[metric].value for metric in LATENCIES}
            for name, metrics in figures.items()
            if metrics
        },
    )
    return Side(profile, plan.set.version, plan.scorers, record.cases.select("case_id", "hash"), record.tallies(system))


def unchanged_cases(a: Side, b: Side) -> pl.DataFrame:
    return a.hashes.join(b.hashes, on=["case_id", "hash"]).select("case_id")
