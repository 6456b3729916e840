"""The Great Expectations suite that logged rows must meet."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from assay.contracts import broken_expectations
from assay.production.requests import FEEDBACK_KINDS, Request

EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
# Clocks differ, and a time without a zone is taken for UTC.
CLOCK_SLACK = timedelta(days=1)

_NO_FEEDBACK = f"its feedback is not one of {', '.join(FEEDBACK_KINDS)}"


def _filled(column: str) -> dict[str, Any]:
    return {"type": "expect_column_values_to_not_be_null", "column": column}


def contract_faults(requests: Sequence[Request], *, only_feedback: bool) -> dict[int, str]:
    """Why each row that breaks the contract does, by its position."""
    if not requests:
        return {}
    columns: dict[str, list[Any]] = {
        "input": [None if request.input is None else True for request in requests],
        "subject": [None if request.input is None and request.id is None else True for request in requests],
        "output": [request.answer and True for request in requests],
        "feedback": [request.feedback[0] if request.feedback else None for request in requests],
        "at": [request.at and round(request.at.timestamp()) for request in requests],
    }
    if only_feedback:
        suite = {"it has neither a request's id nor an input": _filled("subject"), _NO_FEEDBACK: _filled("feedback")}
    else:
        suite = {"it has no input": _filled("input"), "it has neither an output nor an error": _filled("output")}
    if any(request.at for request in requests):
        bounds = {"min_value": EARLIEST.timestamp(), "max_value": (datetime.now(UTC) + CLOCK_SLACK).timestamp()}
        suite[f"its time is before {EARLIEST.year} or in the future"] = bounds | {
            "type": "expect_column_values_to_be_between",
            "column": "at",
        }
    reasons = list(suite)
    breaches = broken_expectations(columns, list(suite.values()))
    return {row: reasons[breach.expectation] for breach in reversed(breaches) for row in breach.rows}
