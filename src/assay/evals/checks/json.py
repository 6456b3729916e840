"""The `json` check."""

import re
from difflib import get_close_matches
from typing import Any, Literal

import jsonschema_rs
import orjson
from pydantic import Field

from assay.core.answers import Answer
from assay.core.files.cells import as_structure, as_text
from assay.core.files.json_text import objects_within, read_json_text, same_json
from assay.core.files.yaml_text import load_yaml, typed
from assay.core.masking import excerpt
from assay.core.models import JsonData
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checks.base import Check
from assay.evals.scorer import Setup

_KEYWORDS = (
    *("type", "enum", "const", "required", "properties", "patternProperties", "additionalProperties", "propertyNames"),
    *("minProperties", "maxProperties", "items", "prefixItems", "additionalItems", "contains", "minItems", "maxItems"),
    *("minContains", "maxContains", "unevaluatedProperties", "unevaluatedItems", "uniqueItems", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "pattern", "format"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "$ref", "$defs", "definitions"),
)
_JSON_FILE = re.compile(r".+\.(json|ya?ml)")


class Json(Check):
    """The answer is JSON, in a code fence or not. It meets `schema`; without one, it equals what is expected."""

    REVISION = 1

    type: Literal["json"] = "json"
    shape: JsonData = Field(None, alias="schema", description="A JSON Schema, inline or a file; {} for any JSON.")
    value: JsonData = Field(None, description="Defaults to the case's `expected`, unless there is a schema.")

    form: Literal["fenced", "bare", "within"] = Field(
        "fenced", description="`bare` allows no code fence, and `within` takes any object in the text."
    )

    _validator: Any = None

    def understands_json(self, case: Case) -> bool:
        return True

    def prepare(self, setup: Setup) -> None:
        schema = self.shape
        if isinstance(schema, str) and _JSON_FILE.fullmatch(schema):
            schema = typed(load_yaml(setup.sources.text(schema), schema).data)
        if schema is not None:
            _require_no_typo(schema)
            try:
                self._validator = jsonschema_rs.validator_for(schema, offline=True, validate_formats=True)
            except (ValueError, jsonschema_rs.ReferencingError) as error:
                raise ValueError(f"its schema is no valid JSON Schema: {str(error).splitlines()[0]}") from None

    def is_about_last_reply(self, case: Case) -> bool:
        return self.value is None and self.shape is None and bool(case.accepted)

    def matches_expectation(self, case: Case) -> bool:
        return not self.negate and (self.value is not None or self.is_about_last_reply(case))

    def score(self, case: Case, answer: Answer) -> Score:
        if self.form == "within":
            scores = [self._score(case, given) for given in objects_within(answer.text)]
            return min(
                scores, key=lambda score: score.status != "pass", default=Score.of(False, "holds no JSON object")
            )
        try:
            if self.form == "bare":
                orjson.loads(answer.text)
            return self._score(case, read_json_text(answer.text))
        except ValueError as error:
            return Score.of(False, f"is not JSON: {error}")

    def _score(self, case: Case, given: Any) -> Score:
        if self._validator and (error_found := next(self._validator.iter_errors(given), None)):
            where = ".".join(map(str, error_found.instance_path))
            return Score.of(False, excerpt(f"{where}: {error_found.message}" if where else error_found.message, 200))
        if self.value is not None:
            wanted, is_wanted = self.value, same_json(given, as_structure(self.value))
        elif self.shape is None and case.accepted:
            wanted, is_wanted = case.expected, _is_accepted(given, case.accepted)
        else:
            return Score.of(True, "is valid JSON")
        if is_wanted:
            return Score.of(True, "is the expected JSON")
        return Score.of(False, f"expected {excerpt(as_text(wanted))}, got {excerpt(as_text(given))}")


def _is_accepted(given: Any, accepted: list[Any]) -> bool:
    """An array in `expected` is the one expected array, and not a choice of answers. One of one item may be either."""
    if isinstance(given, list) and len(given) == len(accepted) and all(map(_is_same, given, accepted, strict=True)):
        return True
    return len(accepted) == 1 and _is_same(given, accepted[0])


def _is_same(given: Any, expected: Any) -> bool:
    if isinstance(given, dict | list):
        return same_json(given, as_structure(expected))
    return as_text(given) == as_text(expected)


def _require_no_typo(schema: Any) -> None:
    """JSON Schema ignores a keyword that it doesn't know, so a misspelt one would let everything pass."""
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key not in _KEYWORDS and (close := get_close_matches(key, _KEYWORDS, 1, 0.85)):
            raise ValueError(f'its schema has the unknown keyword "{key}". Did you mean "{close[0]}"?')
        if key in _KEYWORDS and key not in ("enum", "const"):
            is_by_name = key in ("properties", "patternProperties", "$defs", "definitions") and isinstance(value, dict)
            for inner in value.values() if is_by_name else value if isinstance(value, list) else [value]:
                _require_no_typo(inner)
