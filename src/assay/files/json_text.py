"""JSON, without what parsers let pass in silence: repeated keys, rounded integers and nesting without end."""

import json
import math
from collections import Counter
from typing import Any

import orjson

from assay.files.limits import MAX_NESTING, TOO_DEEP


def parse_json(text: str) -> Any:
    """Raises JSONDecodeError for bad syntax, and otherwise a ValueError that gives cause and fix."""
    try:
        value = orjson.loads(text)
        written = orjson.dumps(value)
        # orjson keeps the last of two equal keys, which loses a colon, and rounds integers past 64 bits to floats.
        exact = written.count(b":") == text.count(":") and b"e+" not in written
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        exact = False
    if not exact:
        value = _parse_slowly(text)
    if len(text) > 2 * MAX_NESTING:
        _check_nesting(value)
    return value


def _parse_slowly(text: str) -> Any:
    try:
        # Python and pandas write NaN for a missing number.
        value = json.loads(text, object_pairs_hook=_object, parse_constant=_finite, parse_float=_finite, strict=False)
        json.dumps(value, ensure_ascii=False).encode()
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    except UnicodeEncodeError:
        raise ValueError("the text holds a broken character. Save the file as UTF-8") from None
    return value


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'an object has the key "{key}" twice. Remove one of them')
    return value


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
