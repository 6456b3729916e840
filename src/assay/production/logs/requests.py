"""A request in a log: what was asked and answered, and any feedback on it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from assay.core.answers import Answer
from assay.core.contracts import broken_expectations
from assay.core.envelopes import is_error_report
from assay.core.errors import InputError, suggest
from assay.core.files.cells import as_bool, as_structure, as_text, says_nothing
from assay.core.files.dates import read_date, read_dates
from assay.core.files.numbers import Ambiguous, notation_of
from assay.core.files.paths import steps_of, value_at
from assay.core.files.row import column_key
from assay.evals.cases.case import read_input
from assay.evals.cases.sets import ALIASES, known_columns
from assay.evals.systems.reported import REPORTED_FIELDS, read_failure, read_reported
from assay.production.logs.personal_data import Masker, mask_personal

# From the gravest down, each with the words for it. Those also name columns of yes and no.
FEEDBACK_KINDS = {
    "escalation": ("escalation", "escalated", "escalate"),
    "override": ("override", "overridden", "overrode"),
    "correction": ("correction", "corrected"),
}
# Each field with the columns that it is looked for in, in this order.
LOG_FIELDS: dict[str, tuple[str, ...]] = {name: (name,) for name in REPORTED_FIELDS} | {
    "id": ("request_id", "id", "trace_id"),
    "at": ("at", "timestamp", "time", "created_at", "ts", "date"),
    "input": ("input", *ALIASES["input"]),
    "output": ("output", "answer", "response"),
    "served_model": ("served_model", "model"),
    "variables": ("variables",),
    "feedback": ("feedback", "feedback_type", "feedback_kind"),
    "correction": ("correction", "corrected_answer", "corrected_output"),
    "comment": ("comment", "note"),
}
_FLAGS = {word: kind for kind, words in FEEDBACK_KINDS.items() for word in words if word != "correction"}
# In a file that holds nothing but feedback, plainer names can mean nothing else.
_IN_FEEDBACK_FILES = {"feedback": ("kind", "type"), "correction": ("expected",), "comment": ("reason",)}
_OF_REQUEST = ("input", "variables", "correction", "comment")
_OF_ANSWER = ("output", "error", "thinking", "context", "tool_calls", "messages", "state")
_key = lru_cache(maxsize=4096)(column_key)

EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
# Clocks differ, and a time without a zone is taken for UTC.
CLOCK_SLACK = timedelta(days=1)

_NO_FEEDBACK = f"its feedback is not one of {', '.join(FEEDBACK_KINDS)}"


def _path_key(path: str) -> str:
    """Folded like a column's name, but with the sign of `messages.-1` left alone."""
    return ".".join(step if step.removeprefix("-").isdecimal() else _key(step) for step in steps_of(path))


@dataclass(slots=True)
class Request:
    id: str | None
    at: datetime | None
    input: Any
    variables: dict[str, Any]
    # None where nothing was answered, as in a file of feedback.
    answer: Answer | None
    feedback: list[str]
    unknown_feedback: str | None
    correction: str | None
    comment: str | None


def masked_requests(requests: Sequence[Request], masker: Masker) -> list[Request]:
    parts = [getattr(request, name) for request in requests for name in _OF_REQUEST]
    parts += [getattr(request.answer, name) for request in requests if request.answer for name in _OF_ANSWER]
    masked = iter(masker.masked(parts))
    # An id that is only digits is neither a phone number nor a card's.
    copies = [
        replace(each, id=each.id and mask_personal(each.id, "ticket"), **{name: next(masked) for name in _OF_REQUEST})
        for each in requests
    ]
    for copy in copies:
        if answer := copy.answer:
            model = answer.served_model and mask_personal(answer.served_model)
            copy.answer = replace(answer, served_model=model, **{name: next(masked) for name in _OF_ANSWER})
    return copies


def case_variables(logged: Mapping[str, Any]) -> dict[str, Any]:
    """A log's column such as `expected` or `tags` was never meant as a case's, so it gets another name."""
    reserved = known_columns({})
    return {f"logged_{name}" if name in reserved else name: value for name, value in logged.items()}


def require_log_fields(fields: Mapping[str, str]) -> None:
    for name in fields.keys() - LOG_FIELDS.keys():
        raise InputError(f'A log has no field "{name}". {suggest(name, LOG_FIELDS)}')


class RequestReader:
    def __init__(self, fields: Mapping[str, str], case_input: str | None, locale: str | None, only_feedback: bool):
        """`fields` are the user's own names. `case_input` is the input's column in the cases, tried in logs too."""
        require_log_fields(fields)
        more = (_IN_FEEDBACK_FILES if only_feedback else {}) | (
            {"input": (_path_key(case_input),)} if case_input else {}
        )
        named = set(map(_path_key, fields.values()))
        self._columns = {
            name: (_path_key(fields[name]),)
            if name in fields
            else tuple(c for c in usual + more.get(name, ()) if c not in named)
            for name, usual in LOG_FIELDS.items()
        }
        self.known = frozenset(column for columns in self._columns.values() for column in columns) | _FLAGS.keys()
        self._of_feedback = {*_FLAGS, *(c for name in _IN_FEEDBACK_FILES for c in self._columns[name])}
        self._locale, self._notation = locale, notation_of(locale) if locale else None
        self._telling_dates: list[Any] = []

    def without_feedback(self, cells: Mapping[str, Any]) -> dict[str, str]:
        """What stays the same when a log is exported again, with feedback that has come in since."""
        return {key: as_text(value) for name, value in cells.items() if (key := _key(name)) not in self._of_feedback}

    def learn_dates(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Dates with one reading, such as 13/04/2026, settle those with two in the same file."""
        by_day = {}
        for cells in rows:
            if (value := self._fields(cells)[0].get("at")) is not None:
                with suppress(ValueError):
                    by_day[read_date(value, None).day] = value
        self._telling_dates = [by_day[max(by_day)]] if by_day else []

    def has_field(self, cells: Mapping[str, Any], *names: str) -> bool:
        return bool(self._fields(cells)[0].keys() & names)

    def read(self, cells: Mapping[str, Any]) -> Request:
        """Raises ValueError for a value of the wrong shape."""
        found, rest = self._fields(cells)
        reported = {name: found[name] for name in REPORTED_FIELDS if name in found}
        if is_error_report(output := as_text(reported.get("output"))):
            reported |= {"output": None, "error": output}
        answer = read_failure(reported)
        if not answer and reported.keys() & {"output", "messages", "tool_calls"}:
            others = {name: rest[name] for name in rest.keys() - REPORTED_FIELDS} if "output" not in reported else {}
            answer = read_reported(others | reported, self._notation)
        given = found.get("input")
        if given is None and answer and answer.messages:
            asked = [index for index, message in enumerate(answer.transcript) if message.role == "user"]
            given = answer.messages[: asked[-1] + 1] if asked else None
        kinds = {kind for word, kind in _FLAGS.items() if word in rest and as_bool(rest.pop(word))}
        if isinstance(nested := as_structure(found.get("feedback")), dict):
            inner = {_key(name): value for name, value in nested.items() if value not in (None, "")}
            found |= {"feedback": inner.get("kind", inner.get("type", ""))}
            found |= {name: inner[name] for name in ("correction", "comment") if name in inner}
        word = as_text(found.get("feedback")).strip().lower()
        named = {kind for kind, words in FEEDBACK_KINDS.items() if word in words}
        correction = as_text(found.get("correction")).strip() or None
        kinds = (kinds | named) or ({"correction"} if correction else set())
        variables = as_structure(found.get("variables"))
        return Request(
            id=as_text(found.get("id")).strip() or None,
            at=self._time(found["at"]) if "at" in found else None,
            input=read_input(given) if given not in (None, [], {}) and as_text(given).strip() else None,
            variables=rest | (variables if isinstance(variables, dict) else {}),
            answer=answer,
            feedback=[kind for kind in FEEDBACK_KINDS if kind in kinds],
            unknown_feedback=word if not named and not says_nothing(word) and as_bool(word) is not False else None,
            correction=correction,
            comment=as_text(found.get("comment")).strip() or None,
        )

    def _fields(self, cells: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The fields, and the other columns. A name with dots reaches into objects: `request.question`."""
        rest = {_key(name): value for name, value in cells.items()}
        found = {}
        for name, columns in self._columns.items():
            for column in columns:
                value = rest.pop(column) if column in rest else _within(rest, column) if "." in column else None
                # An empty answer is an answer, and fails.
                if value is not None and (value != "" or name == "output"):
                    found[name] = value
                    break
        return found, {name: value for name, value in rest.items() if value != ""}

    def _time(self, value: Any) -> datetime:
        try:
            return read_date(value, self._locale)
        except Ambiguous:
            return read_dates([*self._telling_dates, value], self._locale)[-1]


def _within(cells: dict[str, Any], path: str) -> Any:
    try:
        return value_at(path, cells)
    except LookupError:
        return None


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
