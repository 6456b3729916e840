"""One system's results in one run: what a baseline pins, and what a comparison has on each side."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from assay.metrics.aggregation import Figures
from assay.metrics.names import LATENCIES
from assay.metrics.tallies import Tallies
from assay.runs.plan import Record, scorer_part, system_part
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
    # By scorer, the files that its code opened.
    scorer_files: dict[str, dict[str, str]]


def side_of(record: RunRecord, system: str, figures: Figures, served_models: list[str], duration: float) -> Side:
    plan, planned = record.plan, record.plan.systems[system]
    profile = Profile(
        run_id=plan.run_id,
        system=system,
        fingerprint=plan.system_fingerprint(system),
        trials=planned.trials,
        config=planned.config,
        files=planned.files | plan.used(system_part(system)),
        served_models=served_models,
        git_commit=plan.git_commit,
        duration=duration,
        latencies={
            name: {metric: metrics[metric].value for metric in LATENCIES}
            for name, metrics in figures.items()
            if metrics
        },
    )
    files = {name: opened for name in plan.scorers if (opened := plan.opened.get(scorer_part(name)))}
    hashes = record.cases.select("case_id", "hash")
    return Side(profile, plan.set.version, plan.scorers, hashes, record.tallies(system), files)


def unchanged_cases(a: Side, b: Side) -> pl.DataFrame:
    return a.hashes.join(b.hashes, on=["case_id", "hash"]).select("case_id")
