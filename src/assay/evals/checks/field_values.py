"""When an extracted value is the expected one: as text, as a number or as a date."""

import re
from collections.abc import Collection
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from assay.core.files.cells import as_text
from assay.core.files.dates import read_date
from assay.core.files.numbers import Ambiguous, notation_of, read_number
from assay.core.models import Config
from assay.evals.checks.quantities import expected_quantity
from assay.evals.checks.reading import comparable
from assay.evals.checks.structures import pair_up

FieldType = Literal["text", "number", "date"]

# A leading zero marks an identifier, such as a postcode.
_NUMBER = re.compile(r"-?(?!0\d)\d+(?:[.,]\d+)*")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ].*)?|\d\d?([./-])\d\d?\1\d{4}|(?:\d\d?\.? \w+\.?|\w+\.? \d\d?,) \d{4}")
_SCALED = re.compile(r"(?i)\d\s*(?:k|bn|tsd|mio|mia|mrd|\w*illi[oa]\w+|thousand|tausend|tusinde?)\b|\dm\b|[^\W\d]-\d")


def _tolerance(value: Any) -> str:
    if not re.fullmatch(r"\d+(\.\d+)? ?%?", text := as_text(value).strip()):
        raise ValueError(f'"{text}" is no tolerance. Write an amount such as 0.01, or a share such as 1%.')
    return text


Tolerance = Annotated[str, BeforeValidator(_tolerance, json_schema_input_type=float | str)]


class FieldRule(Config):
    """How one field is compared."""

    type: FieldType | None = Field(
        None, description="How values are compared. The default follows the set's expected values."
    )
    tolerance: Tolerance | None = Field(None, description="An amount or a percentage; for a date, days.")


def _a_word_is_the_type(data: Any) -> Any:
    return {"type": data} if isinstance(data, str) else data or {}


AnyFieldRule = Annotated[FieldRule, BeforeValidator(_a_word_is_the_type, json_schema_input_type=FieldRule | FieldType)]


def type_of(values: Collection[Any], locale: str | None) -> FieldType:
    candidates: dict[FieldType, re.Pattern[str]] = {"date": _DATE, "number": _NUMBER}
    for name, form in candidates.items():
        if values and all(form.fullmatch(as_text(v)) and _is_readable(name, v, locale) for v in values):
            return name
    return "text"


def _is_readable(field_type: FieldType, value: Any, locale: str | None) -> bool:
    try:
        read_value(field_type, value, locale)
    except ValueError as error:
        return isinstance(error, Ambiguous)
    return True


@lru_cache(maxsize=4096, typed=True)
def read_value(field_type: FieldType, value: str | float, locale: str | None) -> Any:
    """Raises ValueError, or Ambiguous where only a locale could say."""
    if field_type == "date":
        return read_date(value, locale)
    if field_type == "text":
        return comparable(as_text(value))
    if isinstance(value, str) and (_SCALED.search(value) or not expected_quantity(value)):
        raise ValueError(f'"{value[:60]}" is not a plain number')
    return read_number(value, notation_of(locale) if locale else None)


class ValueComparer:
    def __init__(self, field_type: FieldType, tolerance: str, locale: str | None) -> None:
        self._type, self._locale = field_type, locale
        self._is_relative, self._tolerance = tolerance.endswith("%"), Decimal(tolerance.rstrip("% "))

    def same(self, wanted: Any, given: Any) -> bool:
        """A list is one value, in any order. Raises Ambiguous."""
        if isinstance(wanted, list) or isinstance(given, list):
            wanted, given = (value if isinstance(value, list) else [value] for value in (wanted, given))
            return len(wanted) == len(given) == len(pair_up(wanted, given, self.same))
        if isinstance(wanted, dict) and isinstance(given, dict):
            return all(self.same(wanted.get(key), given.get(key)) for key in {**wanted, **given})
        if wanted is None or given is None or isinstance(wanted, dict) or isinstance(given, dict):
            return wanted is None and given is None
        if type(wanted) is type(given) and wanted == given:
            return True
        if self._type == "number" and isinstance(wanted, str) and isinstance(given, str):
            first, second = expected_quantity(wanted), expected_quantity(given)
            if first and second and first.has_other_unit(second):
                return False
        try:
            return self._is_close(*(read_value(self._type, value, self._locale) for value in (wanted, given)))
        except Ambiguous:
            raise
        except ValueError:
            return False

    def _is_close(self, wanted: Any, given: Any) -> bool:
        if isinstance(wanted, datetime):
            gap = wanted.date() - given.date() if wanted.time() == time() else wanted - given
            return bool(abs(gap.total_seconds()) <= self._tolerance * 86400)
        if isinstance(wanted, Decimal):
            return bool(abs(wanted - given) <= self._tolerance * (abs(wanted) / 100 if self._is_relative else 1))
        return bool(wanted == given)
