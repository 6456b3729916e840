"""All that is settled before a run's first call. It is stored, and workers and resumes start from it."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Stored as JSON. A later release may add fields, each with a default."""

    model_config = ConfigDict(defer_build=True)


class SetFacts(Record):
    version: str
    number: int
    cases: int


class SystemPlan(Record):
    fingerprint: str
    trials: int
    # What the fingerprint is made of: config, and the text of templates or the hash of code and data.
    config: dict[str, Any]
    files: dict[str, str]


class Trust(Record):
    """Whether the judge may judge. `people` means that labels take its place."""

    state: Literal["no_judge", "calibrated", "uncalibrated", "refused", "people"] = "no_judge"
    # For a refusal: why, and how to go on.
    reason: str = ""
    # What to do first where criteria are left unscored.
    next_command: str = ""
    calibration: str | None = None
    served_models: list[str] = []


class Plan(Record):
    run_id: str
    eval: str
    path: str | None
    folder: str
    started_at: datetime
    trigger: str
    git_commit: str | None
    config: dict[str, Any]
    texts: dict[str, str]
    set: SetFacts
    systems: dict[str, SystemPlan]
    scorers: dict[str, str]
    tags: list[str]
    holdout: bool
    baseline: str | None = None
    no_baseline: bool = False
    cases_per_shard: int
    # Shuffles the cases of a run that may stop early.
    seed: int | None = None
    reused_from: str | None = None
    is_rescore: bool = False
    trust: Trust = Trust()

    def file_prefix(self, system: str) -> str:
        """A system's files are named by its position, since its name could be anything."""
        return f"s{list(self.systems).index(system):03}-"
