"""JSON in a model's reply."""

import json
import re
from typing import Any

import orjson

_FENCED = re.compile(r"```(?:json)?\s(.*)```", re.DOTALL | re.IGNORECASE)


def read_json_text(text: str) -> Any:
    """The whole text, or the one code fence that it is. Raises ValueError for anything else, or a repeated key."""
    fenced = _FENCED.fullmatch(text.strip())
    text = fenced[1] if fenced else text
    # orjson refuses what could not be stored, such as NaN or half a surrogate pair, but lets a repeated key by.
    orjson.loads(text)
    try:
        return _decoder.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return members


_decoder = json.JSONDecoder(object_pairs_hook=_object)


def same_json(first: Any, second: Any) -> bool:
    """Equality as JSON means it: 1 is 1.0, but not true."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same_json(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same_json, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)
