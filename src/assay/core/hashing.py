"""Fingerprints and ids."""

import os
from hashlib import blake2b
from typing import Any

import orjson


def digest(*parts: Any, length: int = 16) -> str:
    """A hash of JSON-like values that the order of keys doesn't change."""
    encoded = orjson.dumps(parts, option=orjson.OPT_SORT_KEYS, default=str)
    return _starting_with_letter(blake2b(encoded, digest_size=length // 2).hexdigest())


def new_id() -> str:
    return _starting_with_letter(os.urandom(6).hex())


def _starting_with_letter(hexadecimal: str) -> str:
    # Spreadsheets, YAML and readers of hive partitions would take `0123` or `12e4` for a number.
    return "abcdef"[int(hexadecimal[0], 16) % 6] + hexadecimal[1:]
