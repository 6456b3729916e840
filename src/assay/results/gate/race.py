"""`--race`: which systems can still be the best, by the first trials of the same shuffled cases."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import sqrt

import numpy as np
import polars as pl

from assay.core.stats.distributions import Floats
from assay.results.record.stored import RunRecord
from assay.results.run_spec import RunSpec
from assay.store.tables import ANSWERS

# A system is dropped once it is shown to be no more than so much better than the leader.
MARGIN = 0.01
STANDARD_ERRORS = 2.8


def looks(run: RunSpec) -> Iterator[int]:
    """After how many cases a run asks whether it may stop. The gaps grow, since each look costs time."""
    shards, size = 0, run.plan.cases_per_shard
    while shards * size < len(run.cases):
        shards += max(1, shards // 8)
        yield min(shards * size, len(run.cases))


@dataclass
class Race:
    left: list[str]
    # Why each other system is out.
    dropped: dict[str, str] = field(default_factory=dict)


def race_so_far(run: RunSpec, record: RunRecord) -> Race:
    """Worked out anew from the stored answers, so that a resumed race, and its summary, come to the same."""
    order = pl.DataFrame({"case_id": [case.id for case in run.cases]}).with_row_index("place")
    rows = record.read(ANSWERS, ["system", "case_id", "split", "outcome", "violated"], where=pl.col("trial") == 0)
    by_system = rows.join(order, on="case_id").sort("place").partition_by("system", as_dict=True)
    race = Race(list(run.plan.systems))
    for cases_run in looks(run):
        seen = {name: by_system.get((name,), rows.clear()).head(cases_run) for name in race.left}
        if len(race.left) == 1 or any(own.height < cases_run for own in seen.values()):
            break
        crossed = [name for name in race.left if seen[name]["violated"].any()]
        out = dict.fromkeys(crossed if len(crossed) < len(race.left) else [], "it crossed a boundary")
        counted = (pl.col("split") == "dev") & (pl.col("outcome") != "not_applicable")
        outcomes = {name: own.filter(counted)["outcome"].to_numpy() for name, own in seen.items() if name not in out}
        leader = max(outcomes, key=lambda name: (outcomes[name] == "pass").sum())
        for name, own in outcomes.items():
            # A missing result counts against the leader, and for the others.
            if name != leader and len(own) == len(outcomes[leader]):
                lead = (outcomes[leader] == "pass").astype(float) - (own != "fail")
                trials = run.plan.systems[name].trials
                if _cannot_win(lead, trials * len(run.cases)):
                    out[name] = f"{leader} led it by {100 * lead.mean():.0f} points"
        race.dropped |= {name: f"dropped after {cases_run:,} cases, since {why}" for name, why in out.items()}
        race.left = [name for name in race.left if name not in out]
    return race


def _cannot_win(lead: Floats, population: int) -> bool:
    if len(lead) < 2:
        return False
    # One flip is added, or two systems that have agreed so far would seem sure to go on agreeing.
    variance = (np.sum((lead - lead.mean()) ** 2) + 1) / (len(lead) - 1)
    error = sqrt(variance / len(lead) * max(0, 1 - len(lead) / population))
    return bool(lead.mean() - STANDARD_ERRORS * error >= -MARGIN)
