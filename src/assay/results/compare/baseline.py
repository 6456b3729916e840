"""A baseline, and the file that pins it: fingerprints, case hashes and outcomes, but no case's text."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson
import polars as pl
from pydantic import ValidationError

from assay.core.errors import InputError
from assay.core.files.text import decode, read_bytes, write_whole
from assay.core.hashing import digest
from assay.core.models import Record
from assay.evals.cases.sets import CaseSet
from assay.evals.sources import noted
from assay.results.compare.side import Profile, Side, retagged
from assay.results.record.tallies import TALLY_SCHEMA, Tallies
from assay.store.schema import FORMAT_VERSION

PIN_SUFFIX = "baseline.json"


@dataclass(frozen=True)
class Baseline:
    run_id: str
    sides: dict[str, Side]
    # The cases that have lost a tag since, without a stated reason.
    moved: frozenset[str] = frozenset()

    def retagged(self, untagged: Mapping[str, str], now: CaseSet, moved: Iterable[str] = ()) -> Baseline:
        sides = {name: retagged(side, untagged, now) for name, side in self.sides.items()}
        return Baseline(self.run_id, sides, frozenset(moved))


class Amendment(Record):
    reason: str
    by: str
    at: datetime
    # Each case's new hash, or null where it was removed.
    cases: dict[str, str | None]


class PinnedSystem(Record):
    profile: Profile
    # Per case and metric: the total, the results scored, and those missing.
    outcomes: dict[str, dict[str, tuple[float, int, int]]]


class Pin(Record):
    format: int = FORMAT_VERSION
    eval: str
    run_id: str
    set_version: str
    scorers: dict[str, str]
    scorer_files: dict[str, dict[str, str]] = {}
    # Of all but the amendments, which two branches may both add to.
    checksum: str | None = None
    amendments: list[Amendment] = []
    cases: dict[str, str]
    # The hashes without tags, of the cases that have any.
    untagged: dict[str, str] = {}
    systems: dict[str, PinnedSystem]

    @classmethod
    def of(cls, eval_name: str, baseline: Baseline, case_set: CaseSet) -> Pin:
        first = next(iter(baseline.sides.values()))
        pin = cls(
            eval=eval_name,
            run_id=baseline.run_id,
            set_version=first.set_version,
            scorers=first.scorers,
            scorer_files=first.scorer_files,
            cases=dict(first.hashes.sort("case_id").iter_rows()),
            untagged={key: content for key, content in case_set.untagged.items() if content != case_set.hashes[key]},
            systems={name: _pinned(side) for name, side in baseline.sides.items()},
        )
        pin.checksum = pin._checksum()
        return pin

    def _checksum(self) -> str:
        outcomes = {name: system.outcomes for name, system in self.systems.items()}
        return digest(self.scorers, self.scorer_files, self.cases, outcomes, *[self.untagged] * bool(self.untagged))

    def is_whole(self, dev_cases: Set[str]) -> bool:
        """Whether it is as it was written. `dev_cases` are some of those that each of its systems must have run."""
        if not self.systems or digest(self.cases, length=len(self.set_version)) != self.set_version:
            return False
        return self.checksum in (None, self._checksum()) and all(
            "pass_rate" in system.outcomes.get(case_id, ()) for system in self.systems.values() for case_id in dev_cases
        )

    def baseline(self) -> Baseline:
        hashes = pl.DataFrame({"case_id": list(self.cases), "hash": list(self.cases.values())})
        sides = {
            name: Side(system.profile, self.set_version, self.scorers, hashes, _tallies(system), self.scorer_files)
            for name, system in self.systems.items()
        }
        return Baseline(self.run_id, sides)

    def frozen(self) -> dict[str, str]:
        """The hash that each case must have, after the amendments."""
        hashes: dict[str, str | None] = dict(self.cases)
        for amendment in self.amendments:
            hashes |= amendment.cases
        return {case_id: content for case_id, content in hashes.items() if content}

    def write(self, path: Path) -> None:
        write_whole(path, _a_line_per_case(self.model_dump(mode="json")).encode() + b"\n")


def read_pin(path: Path) -> Pin | None:
    if not (path.exists() or path.is_symlink()):
        return None
    try:
        pin = Pin.model_validate_json(decode(read_bytes(str(path))))
    except ValidationError:
        raise damaged(path) from None
    if pin.format > FORMAT_VERSION:
        raise InputError(f"{path.name} was written by a newer assay. Upgrade assay to read it.")
    return pin


def damaged(path: Path) -> InputError:
    return InputError(
        f"{path.name} is damaged, perhaps by a merge. Restore it from git, or delete it and pin a run with "
        "`assay baseline RUN`."
    )


def _pinned(side: Side) -> PinnedSystem:
    outcomes: dict[str, dict[str, tuple[float, int, int]]] = {}
    said = side.tallies.measured.filter((pl.col("scored") > 0) | (pl.col("metric") == "pass_rate"))
    for metric, case_id, total, scored, missing in said.sort("case_id", "metric").iter_rows():
        outcomes.setdefault(case_id, {})[metric] = (round(total, 12), scored, missing)
    # A prompt's files may quote cases, and are in git anyway.
    files = {name: noted(text) for name, text in side.profile.files.items()}
    return PinnedSystem(profile=side.profile.model_copy(update={"files": files}), outcomes=outcomes)


def _tallies(system: PinnedSystem) -> Tallies:
    rows = [(metric, case_id, *sums) for case_id, own in system.outcomes.items() for metric, sums in own.items()]
    return Tallies(pl.DataFrame(rows, schema=TALLY_SCHEMA, orient="row"), system.profile.trials)


def _a_line_per_case(value: Any, depth: int = 0) -> str:
    """Indented only down to the cases, so that a diff in git shows which of them moved."""
    if not isinstance(value, dict) or not value or depth == 4:
        return orjson.dumps(value).decode()
    lines = [f"{' ' * (depth + 1)}{_a_line_per_case(k)}: {_a_line_per_case(v, depth + 1)}" for k, v in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{' ' * depth}}}"
