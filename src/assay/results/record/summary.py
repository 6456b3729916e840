"""A run's verdict with all that explains it: the `--json` document, and the `summary` column of `runs`."""

from datetime import datetime
from typing import Any, Literal

from assay.core.metrics import ALL, Figure, Metrics, known_sum
from assay.core.models import Record
from assay.results.record.plan import SetFacts, Trust

Verdict = Literal["pass", "ungated", "fail", "incomplete"]
EXIT_CODES: dict[str, int] = {"pass": 0, "ungated": 0, "fail": 1, "incomplete": 3}
# The kind of finding that labels given since a run would have failed it.
OVERTURNED = "overturned"


class Difference(Record):
    """Over the `n` cases that have a result on both sides. `delta` is B − A."""

    before: float | None
    after: float | None
    delta: float | None
    n: int


class Change(Record):
    """Something that differs between the two, other than their results."""

    kind: str
    text: str
    diff: str = ""


class SideFacts(Record):
    run_id: str
    system: str
    cost_per_case: float | None
    latency_p50: float | None
    unstable: float | None
    duration: float


class Comparison(Difference):
    """Of `pass_rate`. A case broke if it passes less often in B, and the largest falls come first."""

    verdict: Literal["worse", "better", "inconclusive"]
    low: float
    high: float
    p: float
    broke: list[str]
    fixed: list[str]
    # The tag that most of the broken cases share, with their number.
    broke_mostly: tuple[str, int] | None = None
    # By tag, and by `kind:x`.
    slices: dict[str, Difference]
    metrics: dict[str, Difference]
    declared: Metrics = Metrics()
    # Of each mean on a scorer's own scale: the 95% interval of its change.
    mean_changes: dict[str, tuple[float, float]] = {}
    # Why a figure may not mean what it seems to.
    notes: list[str] = []
    smallest_visible: float | None
    missing: int
    # Were the missing results to go against B, it would be worse.
    may_be_worse: bool
    # Cases that only one side has, or that changed.
    left_out: int
    a: SideFacts
    b: SideFacts
    changes: list[Change]
    # What can't be known to be the same.
    unseen: str | None = None
    # Of a drop that a rerun of these same cases would not give, where that test shows one.
    rerun_p: float | None = None
    # The tags that fell by more than a rerun explains.
    worse_tags: list[str] = []
    uncalibrated: bool = False


class Ruling(Record):
    """One thing that the gate held a system to."""

    rule: Literal["boundary", "min", "max", "max_drop", "max_ratio", "regression", "old_fault", "judge", "complete"]
    metric: str
    slice: str = ALL
    verdict: Literal["pass", "fail", "incomplete", "untested"]
    # The demand in a few signs, such as "≥ 90%", and the outcome as a clause.
    needs: str = ""
    reason: str
    # Of a `min` or a `max`.
    limit: float | None = None
    within_noise: bool = False
    # A pass whose reason every output must show, such as a drop that is not ruled out.
    is_caution: bool = False


class FailedCase(Record):
    case_id: str
    scorer: str
    reason: str
    boundary: bool = False


class Cause(Record):
    """Why so many results are missing."""

    message: str
    count: int


# The kind of finding that stands beside the verdict wherever that is shown.
HOLDOUT_FAILED = "holdout_failed"


class Finding(Record):
    """Something worth a reader's notice. Every output shows it from these fields alone."""

    kind: str
    level: Literal["warning", "insight"] = "warning"
    system: str | None = None
    message: str
    # The first row is the header.
    table: list[list[str]] = []
    data: dict[str, Any] = {}
    # Advice that an earlier run gave for this version of the set. Only the full summary and the report repeat it.
    is_repeat: bool = False


class Reused(Record):
    """What a run took from earlier ones, and when the oldest of it was paid for."""

    answers: int
    judgements: int
    oldest: datetime | None


class SystemSummary(Record):
    verdict: Verdict
    reason: str
    metrics: dict[str, Figure]
    # What kind of figure each metric is.
    declared: Metrics = Metrics()
    # `tag:x`, `kind:x` and `split:holdout`. Holdout cases count in no other.
    slices: dict[str, dict[str, Figure]]
    # By metric: the estimate of what people would say. `n` counts the labels that it rests on.
    corrected: dict[str, Figure] = {}
    rulings: list[Ruling]
    trials: int
    answers: int
    scored: int
    # No more results are missing than `allow_errors` permits.
    complete: bool
    # Why a race dropped it. Its figures are then of a part of the set.
    dropped: str | None = None
    partial: bool = False
    served_models: list[str]
    # USD paid in this run, so without reused answers. Null where unknown.
    cost: float | None
    judge_cost: float | None
    user_cost: float | None = None
    baseline: dict[str, float | None] = {}
    comparison: Comparison | None = None
    worst: list[FailedCase]
    causes: list[Cause]


class Summary(Record):
    run_id: str
    eval: str
    verdict: Verdict
    reason: str
    set: SetFacts
    systems: dict[str, SystemSummary]
    alerts: list[dict[str, Any]] = []
    findings: list[Finding] = []
    judge: Trust
    uncalibrated: bool
    # The metrics that rest on the judge's or people's verdicts.
    judged_metrics: list[str]
    partial: bool
    tags: list[str]
    # The winner of a race.
    best: str | None = None
    reused: Reused | None = None
    stopped_early: bool
    cases_run: int
    baseline: str | None
    reused_from: str | None
    started_at: datetime
    duration: float

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def spent(self) -> float | None:
        return known_sum(
            [self.judge.cost, *(cost for s in self.systems.values() for cost in (s.cost, s.judge_cost, s.user_cost))]
        )

    @property
    def overturned(self) -> str | None:
        return next((finding.message for finding in self.findings if finding.kind == OVERTURNED), None)

    @property
    def proviso(self) -> str:
        """What a reader of the verdict alone must also know. Mostly empty."""
        message = next((finding.message for finding in self.findings if finding.kind == HOLDOUT_FAILED), "")
        return message[:1].upper() + message[1:]

    @property
    def whole_systems(self) -> frozenset[str]:
        """Those whose figures are of the whole set."""
        is_whole = not (self.partial or self.stopped_early or self.judge.state == "refused")
        return frozenset(name for name, system in self.systems.items() if is_whole and system.complete)

    @property
    def is_whole(self) -> bool:
        """Fit to be a baseline or a point in drift history."""
        return len(self.whole_systems) == len(self.systems)
