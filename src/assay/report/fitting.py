"""Cutting a structure's texts so that together they fit a given room."""

from collections.abc import Iterator
from typing import Any

MOST_ITEMS = 40
SHORTEST_CUT = 160


def fitted(value: Any, room: int) -> tuple[Any, bool]:
    """The value with about `room` characters of text, and whether any was cut. Short texts stay whole."""
    lengths = sorted(_lengths(value))
    longest = room
    for index, length in enumerate(lengths):
        longest = room // (len(lengths) - index)
        if length > longest:
            break
        room -= length
    cut = _cut(value, max(longest, SHORTEST_CUT))
    return cut, cut != value


def _lengths(value: Any) -> Iterator[int]:
    if isinstance(value, str):
        yield len(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value[:MOST_ITEMS]:
            yield from _lengths(item)


def _cut(value: Any, longest: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut(item, longest) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item, longest) for item in value[:MOST_ITEMS]]
    if isinstance(value, str) and len(value) > longest:
        # The end stays, since that is where an answer gives its result.
        end = longest // 3
        return f"{value[: longest - end]}\n[… {len(value) - longest:,} characters left out …]\n{value[-end:]}"
    return value
