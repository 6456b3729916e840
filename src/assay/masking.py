"""Keeps secrets out of all that is stored, sent to a judge or shown.

A masked secret keeps its name, so that a resumed run can check the answer as it really was.
"""

import json
import os
import re

SECRET_NAME = re.compile(
    r"(?i)(^|[_-])((api_?key|key|token|secret|password|authorization|credentials?|cookie)$|bearer_token_)"
)
# Shorter values are placeholders such as `dummy`, and masking them would mangle ordinary words.
SHORTEST_SECRET = 8
SHORTEST_GUESSED_SECRET = 12

_marks: dict[str, str] = {}


def register(name: str, value: str) -> None:
    if len(value) >= SHORTEST_SECRET and value not in _marks:
        # Journals and some columns are masked as JSON, where a quote, a backslash or a line end is spelt otherwise.
        if (in_json := json.dumps(value, ensure_ascii=False)[1:-1]) != value:
            _marks[in_json] = f"[secret:{name}, as JSON]"
        _marks[value] = f"[secret:{name}]"


def register_environment() -> None:
    """Providers' clients read their keys from the environment without the eval file naming them."""
    for name, value in os.environ.items():
        if SECRET_NAME.search(name) and len(value) >= SHORTEST_GUESSED_SECRET:
            register(name, value)


def marks() -> dict[str, str]:
    """Each secret with the text that stands in for it."""
    return _marks


def mask(text: str) -> str:
    for secret, mark in _marks.items():
        text = text.replace(secret, mark)
    return text


def unmask(text: str) -> str:
    if "[secret:" in text:
        for secret, mark in _marks.items():
            text = text.replace(mark, secret)
    return text


def describe(error: BaseException) -> str:
    """Someone else's exception as one safe line."""
    return excerpt(f"{type(error).__name__}: {error}".removesuffix(": "), 400)


def excerpt(text: str, length: int = 80) -> str:
    # Masked before it is cut, since half a key would no longer be recognised.
    line = " ".join(mask(text)[: length * 4].split())
    return line if len(line) <= length else line[: length - 1] + "…"
