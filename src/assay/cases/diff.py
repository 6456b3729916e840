"""What changed between two versions of a set."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from assay.cases.case import Case
from assay.cases.sets import CaseSet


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
