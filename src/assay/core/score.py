"""One scorer's result for one answer. Users' checks import this in their own process, so it needs no other module."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["pass", "fail", "skipped", "not_applicable", "error"]


@dataclass(slots=True)
class Score:
    """One scorer's result for one answer.

    A Python check may return one, as in `Score.of(words <= 50, f"{words} words", value=words)`.
    """

    status: Status
    reason: str = ""
    # On any scale. It is the integer 1 or 0 where a pass or a fail was given no number of its own.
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
        return cls(
            "pass" if passed else "fail", reason, int(bool(passed)) if value is None else float(value), details, metrics
        )

    @classmethod
    def error(cls, reason: str, details: Any = None) -> "Score":
        return cls("error", reason, details=details)

    @classmethod
    def not_applicable(cls, reason: str = "") -> "Score":
        """No verdict. The answer then passes only if another scorer finds it right."""
        return cls("not_applicable", reason)
