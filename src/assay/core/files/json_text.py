"""JSON, without what parsers let pass in silence: repeated keys, rounded integers and nesting without end."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import orjson

from assay.core.files.limits import MAX_NESTING, TOO_DEEP

_OPENING, _LONGEST_WITHIN = re.compile(r'\{\s*+["}]'), 100_000
_FENCED = re.compile(r"(```+|~~~+)[ \t]*+(?:json[c5]?)?\s(.*)\1", re.DOTALL | re.IGNORECASE)


def parse_json(text: str) -> Any:
    """Raises JSONDecodeError for bad syntax, and otherwise a ValueError that gives cause and fix."""
    try:
        value = _decoder.decode(text)
        # Only an escape, or a byte that could not be decoded, can be half a character.
        (json.dumps(value, ensure_ascii=False) if "\\ud" in text or "\\uD" in text else text).encode()
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except UnicodeEncodeError:
        raise ValueError("the text holds a broken character. Save the file as UTF-8") from None
    if text.count("[") + text.count("{") >= MAX_NESTING:
        _check_nesting(value)
    return value


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'an object has the key "{key}" twice. Remove one of them')
    return value


# Python and pandas write NaN for a missing number.
_decoder = json.JSONDecoder(object_pairs_hook=_object, parse_constant=_finite, parse_float=_finite, strict=False)


def _check_nesting(value: Any) -> None:
    level = [value] if isinstance(value, (dict, list)) else []
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return
    raise ValueError(TOO_DEEP)


def read_json_text(text: str) -> Any:
    """Read a model's reply: the whole text, or the one code fence that it is. Raises ValueError for anything else."""
    fenced = _FENCED.fullmatch(text.strip())
    text = fenced[2] if fenced else text
    # A model's JSON must be what every parser takes, so without NaN or a raw line break in a string.
    orjson.loads(text)
    return parse_json(text)


def objects_within(text: str) -> Iterator[Any]:
    """The JSON objects that stand in a text. What breaks off is skipped whole, so that each part is read once."""
    end = 0
    while (start := _OPENING.search(text, end)) is not None:
        try:
            value, length = _decoder.raw_decode(text[start.start() : start.start() + _LONGEST_WITHIN])
            yield value
        except json.JSONDecodeError as error:
            length = max(1, error.pos)
        except ValueError, RecursionError:
            return
        end = start.start() + length


def same_json(first: Any, second: Any) -> bool:
    """Equality as JSON means it: 1 is 1.0, but not true."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same_json(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same_json, first, second, strict=True))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)
