"""The result of comparing B with A."""

from typing import Literal

from assay.runs.plan import Record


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
