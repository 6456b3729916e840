"""The `fields` check, for extracted data."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any, Literal

from pydantic import Field

from assay.core.answers import Answer
from assay.core.errors import listed, suggest
from assay.core.files.cells import as_structure
from assay.core.files.json_text import read_json_text
from assay.core.files.numbers import Ambiguous
from assay.core.metrics import RATE, Metric
from assay.core.models import Share, Texts
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checks.base import Check
from assay.evals.checks.field_values import AnyFieldRule, FieldRule, Tolerance, ValueComparer, read_value, type_of
from assay.evals.checks.structures import names_a_label, shown
from assay.evals.scorer import Setup

DEFAULT_PRECISION = 0.95
MOST_FIELDS = 500

# `invented` is a value where there should be none, and `empty` rightly none. `unread` is in an answer that isn't JSON.
Result = Literal["right", "wrong", "invented", "abstained", "empty", "unread"]
GIVEN, EXPECTED = ("right", "wrong", "invented"), ("right", "wrong", "abstained", "unread")
_VERDICTS = {"right": True, "empty": True, "wrong": False, "invented": False, "abstained": None}


class Fields(Check):
    """The answer is a JSON object with the expected values. An abstention doesn't pass, but costs no precision."""

    REVISION = 4

    type: Literal["fields"] = "fields"
    fields: dict[str, AnyFieldRule] = Field({}, description="A type or tolerance by field. Others are checked too.")
    ignore: Texts = Field([], description="Fields that are not checked.")
    tolerance: Tolerance = Field("0", description="The tolerance of each number field that has none of its own.")
    abstentions: Texts = Field(["unknown", "n/a", "unbekannt", "ukendt"], description="Values that mean null.")
    require_all: bool = Field(False, description="As a boundary, an abstention crosses it too.")
    target_precision: Share = Field(DEFAULT_PRECISION, gt=0, description="What the confidence cut-off should reach.")

    _comparers: dict[str, ValueComparer]

    def applies(self, case: Case) -> bool:
        return case.kind != "refusal" and bool(case.accepted)

    def understands_json(self, case: Case) -> bool:
        return True

    def prepare(self, setup: Setup) -> None:
        values: dict[str, dict[Any, str]] = defaultdict(dict)
        for case in filter(self.applies, setup.cases):
            for expected in self._expected(case):
                if not expected:
                    raise ValueError(f'case "{case.id}" expects no field. Name one, with null if it should be empty.')
                for name, value in expected.items():
                    values[name].update(dict.fromkeys(_leaves(value), case.id))
        if len(values) > MOST_FIELDS:
            raise ValueError(f"the cases expect {len(values):,} different fields; the limit is {MOST_FIELDS}.")
        for name in self.fields.keys() - values.keys():
            raise ValueError(f'no case expects a field "{name}". {suggest(name, values)}')
        self._comparers = {name: self._comparer(name, seen, setup.locale) for name, seen in values.items()}

    def _comparer(self, name: str, values: dict[Any, str], locale: str | None) -> ValueComparer:
        rule = self.fields.get(name) or FieldRule()
        field_type = rule.type or type_of(values, locale)
        if field_type == "number" and rule == FieldRule() and names_a_label(name):
            field_type = "text"
        if rule.tolerance and (field_type == "text" or (field_type == "date" and rule.tolerance.endswith("%"))):
            raise ValueError(
                f'"{name}" is a {field_type} field, which can\'t be off by {rule.tolerance}. Set its type.'
            )
        for value, case_id in values.items() if field_type != "text" else ():
            try:
                read_value(field_type, value, locale)
            except ValueError as error:
                raise ValueError(f'case "{case_id}", field "{name}": {error}.') from None
        return ValueComparer(field_type, rule.tolerance or (self.tolerance if field_type == "number" else "0"), locale)

    def metrics(self) -> Mapping[str, Metric]:
        metrics = {"abstained": Metric(lower_is_better=True, covered_by="recall")}
        for prefix in ("", *(f"{name}." for name in self._comparers)):
            metrics |= {f"{prefix}precision": Metric(covered_by=f"{prefix}recall"), f"{prefix}recall": RATE}
        return metrics

    def is_about_last_reply(self, case: Case) -> bool:
        return True

    def matches_expectation(self, case: Case) -> bool:
        return not self.negate

    def skipped(self, case: Case, reason: str) -> Score:
        return Score("skipped", reason, metrics=self._unreadable(case, reason).metrics)

    def score(self, case: Case, answer: Answer) -> Score:
        try:
            given = read_json_text(answer.text)
        except ValueError as error:
            return self._unreadable(case, f"is not JSON: {error}")
        if not isinstance(given, dict):
            return self._unreadable(case, f"is no JSON object: {shown(given)}")
        confidence = answer.confidence
        if confidence is None and "confidence" not in self._comparers:
            confidence = given.get("confidence")
        try:
            readings = [self._compare(expected, given, confidence) for expected in self._expected(case)]
        except Ambiguous as error:
            return Score.error(f"{error}.")
        details = min(readings, key=lambda items: sum(item["verdict"] is False for item in items))
        metrics = _metrics(details)
        wrong = [f"{item['field']}: {item['reason']}" for item in details if item["verdict"] is False]
        abstained = listed(item["field"] for item in details if item["verdict"] is None)
        reason = listed(wrong, 3) or (f"abstained on {abstained}" if abstained else "every field is right")
        if abstained and not wrong and not self.require_all:
            return Score("not_applicable", reason, details=details, metrics=metrics)
        return Score.of(not (wrong or abstained), reason, details=details, metrics=metrics)

    def _expected(self, case: Case) -> Iterator[dict[str, Any]]:
        for accepted in case.accepted:
            if not isinstance(expected := as_structure(accepted), dict):
                raise ValueError(
                    f'case "{case.id}" expects {shown(accepted)}, which is no JSON object. Write it as {{"field": …}}.'
                )
            yield {
                name: None if self._is_blank(value) else value
                for name, value in _flat(expected)
                if name not in self.ignore and name.partition(".")[0] not in self.ignore
            }

    def _compare(self, expected: dict[str, Any], given: dict[str, Any], confidence: Any) -> list[dict[str, Any]]:
        details = []
        for name, comparer in self._comparers.items():
            wanted, value = expected.get(name), _at(name, given)
            result: Result
            if name not in expected and any(other.startswith(f"{name}.") for other in expected):
                continue
            if self._is_blank(value):
                result = "empty" if wanted is None else "abstained"
            else:
                result = "invented" if wanted is None else "right" if comparer.same(wanted, value) else "wrong"
            if result == "empty" and name not in expected:
                continue
            verdict = _VERDICTS[result]
            details.append(
                {
                    "field": name,
                    "verdict": verdict,
                    "reason": f"is {shown(value)}" if verdict else f"expected {shown(wanted)}, got {shown(value)}",
                    "result": result,
                    "confidence": _number(_at(name, confidence) if isinstance(confidence, dict) else confidence),
                }
            )
        return details

    def _is_blank(self, value: Any) -> bool:
        if isinstance(value, str):
            return (word := value.strip().casefold()) == "" or word in map(str.casefold, self.abstentions)
        return value is None or value == [] or value == {}

    def _unreadable(self, case: Case, reason: str) -> Score:
        """No value was given, so none is right; but that is a fault, not an abstention."""
        wanted = [name for name, value in next(self._expected(case)).items() if value is not None]
        details = [{"field": name, "verdict": False, "reason": reason, "result": "unread"} for name in wanted]
        metrics = dict.fromkeys(["recall", *(f"{name}.recall" for name in wanted)], 0.0)
        return Score.of(False, reason, details=details, metrics=metrics)


def _metrics(details: list[dict[str, Any]]) -> dict[str, float]:
    metrics: dict[str, float] = {}
    counts = Counter(item["result"] for item in details)
    for figure, results in (("precision", GIVEN), ("recall", EXPECTED)):
        counted = [item for item in details if item["result"] in results]
        metrics |= {f"{item['field']}.{figure}": float(item["result"] == "right") for item in counted}
        if counted:
            metrics[figure] = counts["right"] / len(counted)
    if expected := sum(counts[result] for result in EXPECTED):
        metrics["abstained"] = counts["abstained"] / expected
    return metrics


def _flat(members: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested fields as `address.city`. The object that holds them is not a field itself."""
    for key, value in members.items():
        if isinstance(value, dict) and value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _at(name: str, members: dict[str, Any]) -> Any:
    if name in members or "." not in name:
        return members.get(name)
    outer, _, inner = name.partition(".")
    return _at(inner, members[outer]) if isinstance(members.get(outer), dict) else None


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield value


def _number(value: Any) -> float | None:
    try:
        return number if isfinite(number := float(value)) else None
    except TypeError, ValueError:
        return None
