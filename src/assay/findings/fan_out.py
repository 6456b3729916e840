"""Several systems in one run: their ranking, and which give the most for their cost."""

from collections.abc import Iterator

import numpy as np

from assay.compare.paired import SIGNIFICANCE, drop_p
from assay.metrics.bounds import SLACK
from assay.metrics.names import ALL, written
from assay.metrics.tallies import CASE_MEAN
from assay.runs.record import RunRecord
from assay.runs.run import Run
from assay.runs.summary import Finding, Summary
from assay.stats.paired import holm


def ranking(run: Run, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    """Systems share a place unless a paired test puts them below the best in it. One with gaps gets no place."""
    rates = {
        name: rate
        for name, system in summary.systems.items()
        if system.complete and (rate := system.metrics["pass_rate"].value) is not None
    }
    if len(rates) < 2:
        return
    order = sorted(rates, key=lambda name: -rates[name])
    dev = record.cases_in(ALL)
    means = {name: record.tallies(name).of("pass_rate", dev).select(CASE_MEAN).to_series().to_numpy() for name in order}
    places = _places(order, means)
    costs = {name: cost for name in order if (cost := summary.systems[name].metrics["cost_per_case"].value) is not None}
    frontier = _frontier(rates, costs) if len(costs) > 1 else []
    groups = [[name for name in order if places[name] == place] for place in sorted(set(places.values()))]
    message = "ranking: " + " > ".join(" = ".join(group) for group in groups)
    table = [["place", "system", "pass_rate", "cost_per_case", "best for its cost"]] + [
        [
            str(places[name]),
            name,
            summary.systems[name].metrics["pass_rate"].written("pass_rate"),
            written("cost_per_case", costs.get(name)),
            "yes" if name in frontier else "",
        ]
        for name in order
    ]
    yield Finding(
        kind="ranking",
        level="insight",
        message=message + (f"; best for their cost: {', '.join(frontier)}" if frontier else ""),
        table=table if frontier else [row[:3] for row in table],
        data={"places": places, "frontier": frontier},
    )


def _places(order: list[str], means: dict[str, np.ndarray]) -> dict[str, int]:
    places: dict[str, int] = {}
    while remaining := [name for name in order if name not in places]:
        leader, *others = remaining
        differences = (means[name] - means[leader] for name in others)
        p_values = holm([drop_p(values[~np.isnan(values)]) for values in differences])
        tied = next((index for index, p in enumerate(p_values) if p < SIGNIFICANCE), len(others))
        places |= dict.fromkeys([leader, *others[:tied]], len(places) + 1)
    return places


def _frontier(rates: dict[str, float], costs: dict[str, float]) -> list[str]:
    """From the cheapest up, each system that passes more often than all cheaper ones."""
    frontier: list[str] = []
    for name in sorted(costs, key=lambda name: (costs[name], -rates[name])):
        if not frontier or rates[name] > rates[frontier[-1]] + SLACK:
            frontier.append(name)
    return frontier
