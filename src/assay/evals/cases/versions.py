"""Versions of a set in the store."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson

from assay.core.errors import InputError, listed
from assay.core.files.cells import as_text
from assay.core.masking import unmask
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.store.store import Store
from assay.store.tables import CASES, SETS


@dataclass(frozen=True)
class SetVersion:
    number: int
    version: str
    cases: int
    first_seen: datetime


def history(store: Store, eval_name: str) -> list[SetVersion]:
    rows = store.read(SETS, eval_name).sort("first_seen", "set_version").iter_rows(named=True)
    return [SetVersion(number, r["set_version"], r["cases"], r["first_seen"]) for number, r in enumerate(rows, 1)]


def find_version(versions: list[SetVersion], name: str) -> SetVersion:
    """By its number (`v3`) or the start of its hash."""
    for version in reversed(versions):
        if name.removeprefix("v") == str(version.number) or version.version.startswith(name):
            return version
    known = listed(f"v{version.number}" for version in reversed(versions)) or "none yet"
    raise InputError(f'This eval has no set version "{name}". It has: {known}. See `assay cases history`.')


def save_version(store: Store, eval_name: str, case_set: CaseSet) -> None:
    version = case_set.version
    if not store.files(CASES, version):
        store.add(CASES, version, "cases", [_row(case, case_set) for case in case_set.cases])
    row = {"eval": eval_name, "set_version": version, "cases": len(case_set.cases), "first_seen": datetime.now(UTC)}
    store.add(SETS, eval_name, version, [row])


def load_version(store: Store, version: str) -> CaseSet:
    rows = store.read(CASES, version, ["case_id", "hash", "record"]).sort("case_id")
    if rows.is_empty():
        raise InputError(f"The store {store.uri} has no set version {version}. `assay verify` shows what is missing.")
    cases = [case_from_record(record, store) for record in rows["record"]]
    return CaseSet(cases, dict(zip(rows["case_id"], rows["hash"], strict=True)))


def case_from_record(record: str, store: Store) -> Case:
    """The case in the `record` column of the `cases` table."""
    case = Case.model_validate(orjson.loads(unmask(record)))
    for attachment in case.attachments:
        attachment.read_from(store)
    return case


def _row(case: Case, case_set: CaseSet) -> dict[str, Any]:
    return {
        "set_version": case_set.version,
        "case_id": case.id,
        "input": as_text(case.input),
        "expected": None if case.expected is None else as_text(case.expected),
        "tags": case.tags,
        "kind": case.kind,
        "split": case.split,
        "source": case.source,
        "hash": case_set.hashes[case.id],
        "record": orjson.dumps(case.record()).decode(),
    }


@dataclass(frozen=True)
class SetDiff:
    added: list[str]
    removed: list[str]
    # Each changed case with the fields that differ.
    changed: dict[str, list[str]]
    fields: dict[str, int]
    unchanged: int


def diff_sets(old: CaseSet, new: CaseSet) -> SetDiff:
    shared = sorted(old.hashes.keys() & new.hashes.keys())
    changed = {
        case_id: _differing(old.by_id[case_id], new.by_id[case_id])
        for case_id in shared
        if old.hashes[case_id] != new.hashes[case_id]
    }
    return SetDiff(
        added=sorted(new.hashes.keys() - old.hashes.keys()),
        removed=sorted(old.hashes.keys() - new.hashes.keys()),
        changed=changed,
        fields=dict(Counter(name for names in changed.values() for name in names).most_common()),
        unchanged=len(shared) - len(changed),
    )


def _differing(old: Case, new: Case) -> list[str]:
    before, after = _by_column(old), _by_column(new)
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))


def _by_column(case: Case) -> dict[str, Any]:
    content = case.content()
    variables = content.pop("variables", {})
    return {f"variables.{name}" if name in content else name: value for name, value in variables.items()} | content
