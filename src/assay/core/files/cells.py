"""A cell's value in the shape that its column needs, whichever format it came from."""

import json
import math
import re
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from assay.core.files.json_text import parse_json
from assay.core.files.yaml_text import typed

_YES = ("yes", "y", "true", "1", "1.0", "ja", "wahr", "sand", "pass")
_NO = ("no", "n", "false", "0", "0.0", "nein", "nej", "falsch", "falsk", "fail")
_BOOLEANS = dict.fromkeys(_YES, True) | dict.fromkeys(_NO, False)
_NOTHING = ("", "none", "null", "nan", "na", "n/a", "<na>", "#n/a", "-", "–")
_PYTHON_WORDS = {"None": "null", "nan": "null", "True": "true", "False": "false"}
_PYTHON_TOKEN = re.compile(
    r"""(?:array|np\.\w++)\( | (?:,\s*+dtype=[^()]++)?\)
    | (?P<value>'(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+" | None|nan|True|False | -?\d[\d.e+-]*+ | [\]}])
      (?P<gap>(?=\s++[^\s,:\]})]))?
    | (?P<other>[^\s,:\[{])""",
    re.VERBOSE,
)


def as_text(value: Any) -> str:
    """Text as it is, numbers without an exponent or a needless `.0`, and lists and mappings as JSON."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return "true" if value else "false"
        case int() | float() | Decimal():
            digits = format(Decimal(str(value or 0)), "f")
            return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    return json.dumps(typed(value), ensure_ascii=False)


def as_structure(value: Any) -> Any:
    """The array or object that a text cell holds as JSON, or as pandas writes it. Any other value stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return parse_json(str(value))
        with suppress(ValueError):
            return parse_json(_PYTHON_TOKEN.sub(_as_json_token, value))
    return value


def _as_json_token(token: re.Match[str]) -> str:
    if token["other"]:
        raise ValueError("it is no Python literal")
    if not (written := token["value"]):
        return ""
    if written[0] in "'\"":
        written = json.dumps(written[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape"))
    # NumPy puts only spaces between the items of an array.
    return _PYTHON_WORDS.get(written, written) + "," * (token["gap"] is not None)


def as_list(value: Any) -> list[str]:
    """Tags or ids: a list, a JSON array in a cell, or text split at `,`, `;`, `|` and line ends."""
    items = as_structure(value)
    if not isinstance(items, list):
        items = re.split(r"[,;|\r\n]", as_text(value))
    return [text for item in items if (text := as_text(item).strip())]


def as_bool(value: Any) -> bool | None:
    """Yes or no as it is typed in English, German or Danish. None where it is neither."""
    return _BOOLEANS.get(as_text(value).strip().lower())


def says_nothing(cell: Any) -> bool:
    """As exports write a value that is missing."""
    return as_text(cell).strip().lower() in _NOTHING


def as_json(value: Any) -> Any:
    """A value from Parquet or from Python, in the types that JSON has."""
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else None
        case list() | tuple():
            return [as_json(item) for item in value]
        case dict():
            return {str(key): as_json(item) for key, item in value.items()}
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes():
            return value.decode()
    # NumPy's numbers and arrays.
    return as_json(value.tolist()) if hasattr(value, "tolist") else str(value)
