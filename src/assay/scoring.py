"""What checks and criteria have in common: a scorer, and the score that it gives an answer."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from assay.answers import Answer
from assay.cases.case import Case
from assay.config.base import Config
from assay.sources import Sources

Status = Literal["pass", "fail", "skipped", "not_applicable", "error"]
Outcome = Literal["pass", "fail", "missing", "not_applicable"]
Role = Annotated[Literal["hard", "boundary", "measure"], BeforeValidator(lambda role: str(role).strip().lower())]


@dataclass(slots=True)
class Score:
    """One scorer's result for one answer. A Python check may return `Score.of(passed, reason)`."""

    status: Status
    reason: str = ""
    value: float | None = None
    details: Any = None
    # Further figures from 0 to 1, each averaged into the metric `scorer.name`. None is a missing one.
    metrics: Mapping[str, float | None] | None = None

    @classmethod
    def of(
        cls,
        passed: bool,
        reason: str = "",
        *,
        value: float | None = None,
        details: Any = None,
        metrics: Mapping[str, float | None] | None = None,
    ) -> "Score":
        return cls("pass" if passed else "fail", reason, float(passed) if value is None else value, details, metrics)

    @classmethod
    def error(cls, reason: str, details: Any = None) -> "Score":
        return cls("error", reason, details=details)

    @classmethod
    def not_applicable(cls, reason: str = "") -> "Score":
        """With a reason where it is this answer that leaves nothing to score, and not its case."""
        return cls("not_applicable", reason)


@dataclass(frozen=True)
class Setup:
    """What a system or scorer may look at before the run: its files, the eval's locale and the whole set."""

    sources: Sources
    locale: str | None
    cases: Sequence[Case]


class Scorer(Config):
    """Its fields are its config in the eval file."""

    type: str
    role: Role = "hard"

    def prepare(self, setup: Setup) -> None:
        """Get ready, before anything is spent. Raises ValueError, naming the case, for what could not be scored."""

    def applies(self, case: Case) -> bool:
        return True

    def metric_names(self) -> Iterable[str] | None:
        """The keys that its scores' `metrics` can have, or None where only a run can tell."""
        return ()

    def lower_is_better(self, metric: str) -> bool:
        return False

    def skipped(self, case: Case, reason: str) -> Score:
        """The score of an answer that had already failed. It earns nothing, and whether it had a fault is unknown."""
        worst = {name: None if self.lower_is_better(name) else 0.0 for name in self.metric_names() or ()}
        return Score("skipped", reason, metrics=worst or None)


def outcome_of(answer: Answer, scores: Iterable[tuple[Role, Score]]) -> Outcome:
    """An answer to which no hard or boundary scorer applied has not passed: it leaves the denominator."""
    if answer.status != "ok":
        return "fail" if answer.status == "truncated" else "missing"
    deciding = [(role, score) for role, score in scores if role != "measure"]
    statuses = {score.status for _, score in deciding}
    if "fail" in statuses or "skipped" in statuses:
        return "fail"
    if "error" in statuses:
        return "missing"
    if "not_applicable" in statuses:
        # "I don't know" crosses no boundary, but must not pass for that alone where a hard scorer had nothing to score.
        hard = [score for role, score in deciding if role == "hard"]
        if any(score.reason for score in hard) and all(score.status == "not_applicable" for score in hard):
            return "not_applicable"
    return "pass" if "pass" in statuses else "not_applicable"
