"""All that is settled before a run's first call. It is stored, and workers and resumes start from it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict

from assay.core.hashing import digest
from assay.core.metrics import Metrics
from assay.core.models import Record
from assay.evals.fingerprints import SystemPlan, scorer_part, system_part
from assay.evals.sources import ABSENT, VARIABLE, WRITTEN


class SetFacts(Record):
    version: str
    number: int
    cases: int


class Trust(Record):
    """Whether the judge may judge. `people` means that labels take its place."""

    state: Literal["no_judge", "calibrated", "uncalibrated", "refused", "people"] = "no_judge"
    # For a refusal: why, and how to go on.
    reason: str = ""
    # What to do first where criteria are left unscored.
    next_command: str = ""
    calibration: str | None = None
    served_models: list[str] = []
    # About how many more labels would decide on a refused judge.
    labels_wanted: int = 0
    # USD paid for calibration in this run.
    cost: float | None = None


class Plan(Record):
    model_config = ConfigDict(frozen=True)

    run_id: str
    eval: str
    path: str | None
    folder: str
    started_at: datetime
    # Of the run that gave the oldest of its answers, where that is another.
    first_started_at: datetime | None = None
    trigger: str
    git_commit: str | None
    config: dict[str, Any]
    texts: dict[str, str]
    set: SetFacts
    systems: dict[str, SystemPlan]
    scorers: dict[str, str]
    metrics: Metrics = Metrics()
    tags: list[str]
    # Those that were chosen by id, where any were.
    case_ids: list[str] = []
    holdout: bool
    baseline: str | None = None
    no_baseline: bool = False
    cases_per_shard: int
    # Shuffles the cases of a run that may stop early.
    seed: int | None = None
    # Whether every case is asked once before any is asked again.
    is_breadth_first: bool = False
    is_race: bool = False
    # The runs that paid for answers which this one reuses, with their times.
    paid_by: dict[str, datetime] = {}
    reuses_judgements: bool = False
    # A hash of what the environment adds to the judge's identity.
    judge_server: str | None = None
    reused_from: str | None = None
    is_rescore: bool = False
    is_resumed: bool = False
    trust: Trust = Trust()
    # By system or scorer, the further files that its code used, with their hashes. It grows as the run goes.
    opened: dict[str, dict[str, str]] = {}
    # A hash of the git repository's address, and the eval file's path in it.
    origin: tuple[str, str] | None = None

    @property
    def is_partial(self) -> bool:
        return bool(self.tags or self.case_ids)

    @property
    def oldest_answers(self) -> datetime:
        return min([self.first_started_at or self.started_at, *self.paid_by.values()])

    def used(self, part: str) -> dict[str, str]:
        """The files that a system or scorer read and didn't write.

        Variables are left out: one that differs each time, such as a job's id, would restart a monitor's history.
        """
        return {
            name: content
            for name, content in self.opened.get(part, {}).items()
            if content not in (WRITTEN, ABSENT) and not name.startswith(VARIABLE)
        }

    def system_fingerprint(self, name: str) -> str:
        """With the files that it opened, so whole only once the run has ended."""
        first, used = self.systems[name].fingerprint, self.used(system_part(name))
        return digest(first, used) if used else first

    def scorer_fingerprint(self, name: str) -> str:
        first, used = self.scorers[name], self.used(scorer_part(name))
        return digest(first, used) if used else first

    def file_prefix(self, system: str) -> str:
        """A system's files are named by its position, since its name could be anything."""
        return f"s{list(self.systems).index(system):03}-"
