"""What checks and criteria have in common, and how their scores add up to an answer's outcome."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from assay.core.answers import Answer
from assay.core.metrics import ANY_OTHER, OWN_RATE, RATE, Metric, Metrics
from assay.core.models import Config
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.sources import Sources

Outcome = Literal["pass", "fail", "missing", "not_applicable"]
Role = Annotated[Literal["hard", "boundary", "measure"], BeforeValidator(lambda role: str(role).strip().lower())]

_FIXES = {
    "output": "Return its text as `output`.",
    "context": "Return `context` as a list of {id, text}, or [] where nothing was found.",
    "tool_calls": "Return `tool_calls` or `messages`, or [] where no tool was called. Spans tell them only "
    "with their text (OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY).",
    "state": "Return the end state as `state`.",
}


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
    role: Role = Field(
        "hard",
        description="`hard` must pass, `boundary` fails the run if it fails once, and `measure` is only reported.",
    )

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

    def understands_json(self, case: Case) -> bool:
        """Whether its pass still counts where the output is an error report or a conversation as JSON."""
        return False

    def metrics(self) -> Mapping[str, Metric]:
        """Declare the figures in its scores' `metrics`. Each becomes the run's metric `scorer.name`."""
        return {}

    def skipped(self, case: Case, reason: str) -> Score:
        """The score of an answer that had already failed. It earns nothing, and whether it had a fault is unknown."""
        figures = {name: metric for name, metric in self.metrics().items() if name not in (OWN_RATE, ANY_OTHER)}
        worst = {
            name: 0.0 if metric.is_rate and not metric.lower_is_better else None for name, metric in figures.items()
        }
        return Score("skipped", reason, metrics=worst or None)


def metrics_of(scorers: Mapping[str, Scorer]) -> Metrics:
    return Metrics(
        {
            f"{name}.{part}".rstrip("."): metric
            for name, scorer in scorers.items()
            for part, metric in scorer.metrics().items()
            if metric != RATE
        }
    )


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


def unreported(part: Literal["output", "context", "tool_calls", "state"]) -> Score:
    """What a system keeps to itself is neither right nor wrong: it is missing."""
    return Score.error(f"the system reports no {part}. {_FIXES[part]}")
