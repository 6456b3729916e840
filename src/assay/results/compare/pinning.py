"""Pinning a baseline, and holding later runs to it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import combinations, islice
from pathlib import Path

import polars as pl

from assay.core.errors import InputError, listed
from assay.core.hashing import digest, new_id
from assay.core.masking import mask, register_environment
from assay.core.metrics import SLACK
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.evals.cases.versions import load_version
from assay.evals.fingerprints import scorer_part
from assay.evals.loading import EvalFile
from assay.evals.usercode.project_files import changed_files
from assay.results.compare.baseline import PIN_SUFFIX, Amendment, Baseline, Pin, damaged, read_pin
from assay.results.compare.paired import compare_sides, differing_scorers, stored_side
from assay.results.compare.side import unchanged_cases
from assay.results.record.plan import Plan
from assay.results.record.stored import StoredRun, find_run
from assay.results.record.tallies import Tallies
from assay.store.store import Store, current_user
from assay.store.tables import AMENDMENTS, BASELINES, CASES

_AGAINST_BASELINE = ("regression", "old_fault", "max_drop", "max_ratio")
_MOST_SUBSETS = 256
# Drops that are each too small to fail a run would add up, if each could be pinned without a word.
_MOST_SILENT_DROP = 0.02


def baseline_of(run: StoredRun) -> Baseline:
    summary = run.summary
    if not summary.is_whole:
        why = "covers only a part of the set" if summary.partial or summary.stopped_early else "has results missing"
        raise InputError(f"Run {summary.run_id} {why}, so it can't be a baseline. Use a full, complete run.")
    return Baseline(summary.run_id, {name: stored_side(run, name) for name in summary.systems})


def pin_baseline(run: StoredRun, path: Path, amend: str | None = None) -> Pin:
    """Write the pin. A run that is worse than the one pinned there needs a reason, or the bar could sink unnoticed."""
    _require_reason(amend)
    baseline = baseline_of(run)
    old = read_pin(path)
    before = old and old.baseline().retagged(_untagged(run.store, old), run.case_set)
    pin = Pin.of(run.plan.eval, _with_gaps_filled(baseline, before) if before else baseline, run.case_set)
    if before and (fault := _fault_against(before, run, baseline)) and not amend:
        raise InputError(
            f"Run {pin.run_id} doesn't hold up against the baseline in {path.name}: {fault}. "
            'To accept that, add --amend "why".'
        )
    if amend:
        _amend(run.store, pin, path, _amendment(amend, {}), run.plan)
    else:
        pin.write(path)
    row = {"eval": pin.eval, "run_id": pin.run_id, "set_version": pin.set_version}
    run.store.add(BASELINES, pin.eval, new_id(), [row | {"at": datetime.now(UTC), "by": current_user()}])
    return pin


def _untagged(store: Store, pin: Pin) -> dict[str, str]:
    """A pin that doesn't list them may have its set in the store."""
    if not pin.untagged and store.files(CASES, pin.set_version):
        return load_version(store, pin.set_version).untagged
    return pin.cases | pin.untagged


def _with_gaps_filled(new: Baseline, old: Baseline) -> Baseline:
    """A case that has no result in the new run, such as one of the holdout, keeps the one that was pinned."""
    sides = dict(new.sides)
    for name in sides.keys() & old.sides.keys():
        side, before = sides[name], old.sides[name]
        if not differing_scorers(before, side):
            is_scored = pl.col("scored") > 0
            gaps = unchanged_cases(before, side).join(
                side.tallies.of("pass_rate").filter(is_scored), on="case_id", how="anti"
            )
            gaps = before.tallies.of("pass_rate", gaps).filter(is_scored)
            kept = before.tallies.measured.join(gaps, on="case_id", how="semi")
            measured = pl.concat([side.tallies.measured.join(gaps, on="case_id", how="anti"), kept])
            profile = side.profile.model_copy(update={"latencies": before.profile.latencies | side.profile.latencies})
            sides[name] = replace(side, profile=profile, tallies=Tallies(measured, side.tallies.trials))
    return Baseline(new.run_id, sides)


def _fault_against(old: Baseline, run: StoredRun, new: Baseline) -> str | None:
    if left_out := old.sides.keys() & run.plan.config["systems"].keys() - new.sides.keys():
        return f"it leaves out the system {listed(sorted(left_out))}"
    for name, system in run.summary.systems.items():
        for ruling in system.rulings if run.summary.baseline == old.run_id else ():
            if ruling.rule in _AGAINST_BASELINE and ruling.verdict in ("fail", "incomplete"):
                return ruling.reason.partition(". ")[0]
        before = old.sides.get(name)
        if before and not differing_scorers(before, new.sides[name]):
            comparison = compare_sides(before, new.sides[name], run.slices)
            # The gate has not seen a run with --no-baseline, or one from before that baseline was pinned.
            is_worse = comparison.verdict == "worse" and run.summary.baseline != old.run_id
            if is_worse or (comparison.delta or 0) < -_MOST_SILENT_DROP - SLACK:
                return f"{len(comparison.broke):,} of its cases broke, and {len(comparison.fixed):,} were fixed"
    return None


def _require_reason(amend: str | None) -> None:
    if amend is not None and not amend.strip():
        raise InputError('--amend needs a reason, as in --amend "the refund period is now 30 days".')


def baseline_for(
    store: Store, file: EvalFile, case_set: CaseSet, plan: Plan, amend: str | None
) -> tuple[Baseline | None, Callable[[], None]]:
    """The baseline that this run is held to, and the step that records its amendment once the run is accepted."""
    path = file.beside(PIN_SUFFIX)
    pin = None if plan.no_baseline and not amend else read_pin(path)
    if pin and not pin.is_whole(
        {c.id for c in case_set.cases if c.split == "dev" and pin.cases.get(c.id) == case_set.hashes[c.id]}
    ):
        raise damaged(path)
    _require_reason(amend)
    save_amendment: Callable[[], None] = _nothing
    untagged = _untagged(store, pin) if pin and pin.set_version != case_set.version else {}
    frozen = pin.frozen() if pin else {}
    edited, moved = _edited(frozen, untagged, case_set), _moved(frozen, untagged, case_set)
    if edited and not amend:
        raise _frozen(f"{path.name} froze the set", edited, frozen)
    if pin and amend and (edited or moved):
        save_amendment = partial(_amend, store, pin, path, _amendment(amend, edited | moved), plan)
    if not (pin or plan.no_baseline or plan.baseline):
        _require_no_stray_pin(path, plan)
    if plan.baseline:
        run = find_run(store, plan.baseline, plan.eval)
        untagged = run.case_set.untagged if run.plan.set.version != case_set.version else {}
        baseline = baseline_of(run)
        hashes = dict(run.cases.select("case_id", "hash").iter_rows())
        moved = _moved(hashes, untagged, case_set)
        if not (amend or (pin and any(each.cases for each in pin.amendments))) and (
            edited := _edited(hashes, untagged, case_set)
        ):
            raise _frozen(f"Run {baseline.run_id} is the baseline", edited, hashes)
    # Rescoring the pinned run is how a baseline follows a change of scorers.
    elif pin and not plan.no_baseline and not (plan.is_rescore and plan.reused_from == pin.run_id):
        baseline = pin.baseline()
    else:
        return None, save_amendment
    _require_fit(baseline, file, plan, f"run {baseline.run_id}" if plan.baseline else path.name)
    return baseline.retagged(untagged, case_set, () if amend else moved), save_amendment


def _nothing() -> None:
    pass


def _edited(frozen: Mapping[str, str], untagged: Mapping[str, str], case_set: CaseSet) -> dict[str, str | None]:
    """The cases that are gone, or differ in more than their tags."""
    differing = {
        key: case_set.hashes.get(key) for key, content in frozen.items() if case_set.hashes.get(key) != content
    }
    return {key: now for key, now in differing.items() if not now or case_set.untagged[key] != untagged.get(key)}


def _moved(frozen: Mapping[str, str], untagged: Mapping[str, str], case_set: CaseSet) -> dict[str, str | None]:
    """The cases that have lost a tag, and are otherwise the same. A pin has only hashes, so it takes some trying."""

    def has_only_gained(case: Case) -> bool:
        subsets = (tags for count in range(len(case.tags)) for tags in combinations(case.tags, count))
        earlier = (case.model_copy(update={"tags": list(tags)}) for tags in islice(subsets, _MOST_SUBSETS))
        return any(digest(each.content()) == frozen[case.id] for each in earlier)

    return {
        key: now
        for key, content in frozen.items()
        if (now := case_set.hashes.get(key, content)) != content
        and case_set.untagged[key] == untagged.get(key)
        and not has_only_gained(case_set.by_id[key])
    }


def _require_no_stray_pin(path: Path, plan: Plan) -> None:
    """An eval file that was renamed without its pin would be held to nothing."""
    for other in path.parent.glob(f"*.{PIN_SUFFIX}"):
        stem = other.name.removesuffix(f".{PIN_SUFFIX}")
        if any((path.parent / f"{stem}.{suffix}").exists() for suffix in ("yaml", "yml", "json")):
            continue
        pin = read_pin(other)
        is_alike = pin and pin.set_version == plan.set.version and set(pin.systems) == set(plan.systems)
        if pin and plan.path and (pin.eval == plan.eval or is_alike):
            raise InputError(
                f"{other.name} seems to be this eval's baseline, but its name no longer fits the eval file. "
                f"Rename it to {path.name}, or run with --no-baseline."
            )


def _amendment(reason: str, cases: dict[str, str | None]) -> Amendment:
    register_environment()
    return Amendment(reason=mask(reason), by=current_user(), at=datetime.now(UTC), cases=cases)


def _frozen(why: str, edited: Mapping[str, str | None], frozen: Mapping[str, str]) -> InputError:
    changes = listed(f"{case_id} ({'changed' if content else 'removed'})" for case_id, content in edited.items())
    return InputError(
        f"{why}, and {len(edited):,} of its {len(frozen):,} cases differ now: {changes}. New cases are welcome, "
        'but an edit needs a reason: add --amend "why", and the unchanged cases are compared.'
    )


def _amend(store: Store, pin: Pin, path: Path, amendment: Amendment, plan: Plan) -> None:
    row = {"eval": plan.eval, "set_version": plan.set.version, "baseline": pin.run_id, "case_ids": [*amendment.cases]}
    store.add(AMENDMENTS, plan.eval, new_id(), [row | amendment.model_dump(exclude={"cases"})])
    pin.amendments.append(amendment)
    pin.write(path)


def _require_fit(baseline: Baseline, file: EvalFile, plan: Plan, name: str) -> None:
    remedy = "Run with --no-baseline, then pin that run with `assay baseline latest`."
    side = next(iter(baseline.sides.values()))
    changed = [
        name
        for name in side.scorers | plan.scorers
        if side.scorers.get(name) != plan.scorers.get(name)
        or changed_files(side.scorer_files.get(name, {}), plan.opened.get(scorer_part(name), {}), file.sources.folder)
    ]
    if changed:
        raise InputError(
            f"The baseline in {name} was scored differently ({listed(changed)}), so it can't be compared. Score its "
            f"answers anew with --rescore {baseline.run_id}{' --no-baseline' if plan.baseline else ''} "
            f"and pin the result. Or: {remedy}"
        )
    if gone := [system for system in baseline.sides if system not in file.eval.systems]:
        raise InputError(f"The baseline in {name} has the system {listed(gone)}, and the eval has not. {remedy}")
    if not baseline.sides.keys() & plan.systems.keys():
        raise InputError(f"The baseline in {name} has no system {listed(plan.systems)}. {remedy}")
