"""Comparing published runs, or systems in one."""

from assay.compare.comparison import Comparison
from assay.compare.paired import compare_sides
from assay.compare.side import Side, side_of, unchanged_cases
from assay.errors import InputError, listed, suggest
from assay.metrics.names import ALL
from assay.runs.catalog import StoredRun, find_run
from assay.sources import WRITTEN
from assay.store.store import Store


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
    unchanged = unchanged_cases(a, b).height
    if not unchanged:
        raise InputError(f"Runs {ids} have no case in common, so they can't be compared.")
    if a.set_version != b.set_version and not shared:
        raise InputError(
            f"Runs {ids} used different versions of the set ({a.set_version}, {b.set_version}). "
            f"Add --shared to compare the {unchanged:,} unchanged cases."
        )
    run, system = second
    again = run.further_tallies(system) if (run.summary.baseline, system) == (a.profile.run_id, first[1]) else None
    comparison = compare_sides(a, b, run.slices, run.plan.config.get("allow_errors", 0), again)
    comparison.uncalibrated = first[0].summary.uncalibrated or second[0].summary.uncalibrated
    return comparison
