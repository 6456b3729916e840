"""Paths into a row or a reply, such as `answers.text`, `messages.-1.content` or `choices[0].text`."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from assay.core.files.cells import as_structure
from assay.core.files.row import Row, column_key

_key = lru_cache(maxsize=4096)(column_key)


@lru_cache(maxsize=256)
def steps_of(path: str) -> tuple[str, ...]:
    return tuple(step.strip("'\"") for step in re.findall(r"[^.\[\]]+", path.removeprefix("$.")) if step != "$")


def value_at(path: str, value: Any) -> Any:
    """Raises LookupError where there is nothing. JSON in a text is entered too, and a key may hold dots."""
    return _follow(steps_of(path), value)


def _follow(steps: tuple[str, ...], value: Any) -> Any:
    if not steps:
        return value
    value = as_structure(value)
    if isinstance(value, list):
        # A name in a list of objects gives that key of each.
        is_index = steps[0].removeprefix("-").isdecimal()
        return _follow(steps[1:], value[int(steps[0])]) if is_index else [_follow(steps, item) for item in value]
    if not isinstance(value, dict):
        raise LookupError
    name, rest = first_step(steps, value)
    return _follow(rest, value[name])


def first_step(steps: tuple[str, ...], members: Mapping[str, Any]) -> tuple[str, tuple[str, ...]]:
    """The key that a path enters, and the steps that are left. The longest key that fits wins."""
    for count in range(len(steps), 0, -1):
        wanted = ".".join(steps[:count])
        if wanted in members:
            return wanted, steps[count:]
        for name in members:
            if _key(name) == _key(wanted):
                return name, steps[count:]
    raise LookupError


def is_within(inner: tuple[str, ...], outer: tuple[str, ...]) -> bool:
    """Whether one path leads to a part of what another leads to, as `a.b` and `a.0.b` both do for `a`."""

    def apart(steps: tuple[str, ...]) -> list[list[str]]:
        return [[_key(s) for s in steps if s.lstrip("-").isdecimal() == is_index] for is_index in (False, True)]

    pairs = zip(apart(inner), apart(outer), strict=True)
    return len(inner) > len(outer) > 0 and all(own[: len(other)] == other for own, other in pairs)


def roots_of(paths: Iterable[str | None]) -> set[str]:
    """The columns that these paths may start in, as folded names."""
    return {_key(name) for path in paths if path for name in (path, *steps_of(path)[:1])}


def with_paths(row: Row, paths: Iterable[str | None]) -> Row:
    """Give the row a column for each path that leads to a value, named as the path."""
    for path in paths:
        if path and len(steps_of(path)) > 1 and _key(path) not in map(_key, row.cells):
            try:
                value = value_at(path, row.cells)
            except LookupError:
                continue
            if value == "":
                row.blank += (path,)
            elif value is not None:
                row.cells[path] = value
    return row
