"""The errors that users see. Each message names the place, the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class AssayError(Exception):
    """Work could not be finished, so nothing can be said about it."""

    exit_code = 3


class InputError(AssayError):
    """Bad usage, config or input, found before anything was spent."""

    exit_code = 2


class StoreError(AssayError):
    """The store could not be read or written. Tasks retry on it."""

    def __init__(self, message: str, outage: float = 0) -> None:
        super().__init__(message)
        # For how many seconds the store has been failing.
        self.outage = outage


def suggest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, or the list of them."""
    names = list(known)
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Use one of: {listed(names, 30)}." if names else "There are none to choose from."


def listed(names: Iterable[str], most: int = 5) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
