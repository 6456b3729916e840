"""What checks and criteria have in common, and how their scores add up to an answer's outcome."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator

from assay.answers import Answer
from assay.cases.case import Case
from assay.config.base import Config
from assay.score import Score
from assay.sources import Sources

Outcome = Literal["pass", "fail", "missing", "not_applicable"]
Role = Annotated[Literal["hard", "boundary", "measure"], BeforeValidator(lambda role: str(role).strip().lower())]


@dataclass(frozen=True)
class Setup:
    """What a system or scorer may look at before the run: its files, the eval's locale and the whole set."""

    sources: Sources
    locale: str | None
    cases: Sequence[Case]


class Scorer(Config):
    """Its fields are its config in the eval file."""

    # Raised when the same answer can get another score, so that no baseline is compared across the change.
    REVISION: ClassVar[int] = 0
    # False for a scorer of what was retrieved, which has its result whatever the system went on to say.
    SCORES_ANSWER: ClassVar[bool] = True

    type: str
    role: Role = "hard"

    def prepare(self, setup: Setup) -> None:
        """Get ready, before anything is spent. Raises ValueError, naming the case, for what could not be scored."""

    def applies(self, case: Case) -> bool:
        return True

    def only_forbids(self, case: Case) -> bool:
        """Whether it passes by finding nothing, which is no evidence that the answer is right."""
        return False

    def matches_expectation(self, case: Case) -> bool:
        """Whether its pass shows that the answer is the expected one, even if that is "I don't know"."""
        return False

    def coverage_of(self, metric: str) -> str | None:
        """For one of its metrics that an answer can avoid, one that none can: "" for its own rate."""
        return None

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
    """Reduce an answer's settled scores. Only a case that no hard or boundary scorer applies to is not counted."""
    statuses = {score.status for role, score in scores if role != "measure"}
    if "fail" in statuses:
        return "fail"
    if answer.status == "error":
        return "missing"
    if "skipped" in statuses:
        return "fail"
    return "missing" if "error" in statuses else "pass" if "pass" in statuses else "not_applicable"
