"""Users' regular expressions, with a limit on their time."""

from collections import deque
from functools import lru_cache
from typing import Annotated
from unicodedata import normalize

import regex
from pydantic import AfterValidator

REGEX_SECONDS = 2


@lru_cache(maxsize=4096)
def compiled(pattern: str) -> regex.Pattern[str]:
    try:
        return regex.compile(normalize("NFC", pattern))
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"{pattern} is not a regular expression ({error}). Escape a literal sign with \\.") from None


def _valid(pattern: str) -> str:
    compiled(pattern)
    return pattern


Pattern = Annotated[str, AfterValidator(_valid)]


def matches(pattern: str, text: str) -> list[regex.Match[str]]:
    """Raises TimeoutError for a pattern that backtracks without end."""
    return list(compiled(pattern).finditer(normalize("NFC", text), timeout=REGEX_SECONDS))


def last_capture(pattern: str, text: str) -> str | None:
    """The first group of the last match, or the whole match where no group took part."""
    found = deque(compiled(pattern).finditer(normalize("NFC", text), timeout=REGEX_SECONDS), maxlen=1)
    if not found:
        return None
    return next((group for group in found[0].groups() if group is not None), found[0][0])
