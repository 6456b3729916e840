"""Masks personal data and secrets in what a log holds, before it is stored or sent to a judge."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from assay.core.errors import AssayError
from assay.core.files.cells import as_structure, as_text
from assay.core.masking import WITHHELD, excerpt, is_secret, withhold
from assay.evals.config import Eval
from assay.evals.loading import EvalFile
from assay.evals.usercode.functions import FunctionError, Functions
from assay.production.logs.identifiers import has_long_number, without_addresses, without_identifiers
from assay.production.logs.phones import without_phones

SECONDS_FOR_A_TEXT = 120

_EMAIL = re.compile(
    r"(?<![\w.%+-])[\w.%+-]+(?:['’][\w.%+-]++)?(?:@|%40|&#64;|&#x40;)"
    # Not an image's name, nor a repository's address.
    r"(?!\dx\.)(?:[\w-]++\.)+[^\W\d_]{2,}+(?!:[\w-]+/)"
)
_DIGIT = re.compile(r"\d")
# Keys and short values repeat from row to row.
_LONGEST_REMEMBERED = 40
# JSON's escapes would join a letter to a number, or split an address. White space stands in while a text is searched.
_STAND_INS = {r"\n": "\x1c", r"\r": "\x1d", r"\t": "\x1e"}
_ESCAPE = re.compile(r"\\[nrt]|\\u(?![dD][89a-fA-F]|00[01]|0022|005[cC])([0-9a-fA-F]{4})")
_ESCAPES_BACK = str.maketrans({stand_in: escape for escape, stand_in in _STAND_INS.items()})
# These say what kind of message or part something is.
_STRUCTURAL = ("role", "type")
_FIELD_NAME = re.compile(r"[a-z_][A-Za-z_\d]*")


def mask_personal(text: str, label: str = "") -> str:
    """`label` is the name of the text's column or key, which may say what its digits are."""
    return _remembered(text, label) if len(text) <= _LONGEST_REMEMBERED else _masked(text, label)


def _masked(text: str, label: str) -> str:
    plain = _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else _STAND_INS[m[0]], text) if "\\" in text else text
    masked = withhold(plain)
    if "@" in masked or "%40" in masked or "&#" in masked:
        masked = _EMAIL.sub("[email]", masked)
    if _DIGIT.search(masked):
        masked = without_identifiers(re.sub(r"[\d:]", "", label) + ": " + without_addresses(masked))
        masked = (without_phones(masked) if has_long_number(masked) else masked).partition(": ")[2]
    return text if masked == plain else masked if plain is text else masked.translate(_ESCAPES_BACK)


_remembered = lru_cache(maxsize=4096)(_masked)


def mask_within(value: Any, label: str = "") -> Any:
    """Every text, key and whole number in a JSON value, and all that stands under a secret's name."""
    if value is None:
        return None
    if label and label.lower() != "key" and is_secret(label, value):
        return WITHHELD
    match value:
        case str():
            if value[:1] in "[{" and (inner := as_structure(value)) is not value:
                masked = mask_within(inner, label)
                return value if masked == inner else as_text(masked)
            return mask_personal(value, label)
        case {"name": str(name), "value": inner} | {"key": str(name), "value": inner} if len(value) == 2:
            return {key: mask_within(inner, name) if key == "value" else mask_personal(name) for key in value}
        case dict():
            return {mask_personal(key): mask_within(item, key) for key, item in value.items()}
        # A header as a pair.
        case [str(name), str(inner)] if " " not in name and name.lower() != "key" and is_secret(name, inner):
            return [name, WITHHELD]
        case list():
            return [mask_within(item, label) for item in value]
        case int() | float() if abs(value) >= 10**6 and value == int(value):
            masked = mask_personal(str(int(value)), label)
            return masked if "[" in masked else value
    return value


def masking_notice(config: Eval) -> str:
    masked = "E-mail and IP addresses, secrets, and phone, card, IBAN and identity numbers are masked."
    rest = f"{masked} Names, street addresses, birth dates and all other text are NOT masked"
    if config.mask:
        return f"{rest}, unless your function {config.mask.function} masks them."
    return f"{rest}. To mask more, name a function in the eval, as in `mask: names.py:mask`."


class Masker:
    """The built-in masking, and after it the user's own function, where the eval names one under `mask`."""

    def __init__(self, file: EvalFile) -> None:
        self._step = step = file.eval.mask
        with file.at("mask"):
            self._functions = step and Functions(
                "mask", [step.function], file.sources.for_part("mask"), step.interpreter
            )

    def masked(self, values: Sequence[Any]) -> list[Any]:
        """Raises AssayError where the user's function fails, since nothing that it has not seen may be stored."""
        values = [value and mask_within(value) for value in values]
        if not (self._step and self._functions):
            return values
        texts: dict[str, str] = {}
        _with_texts(values, lambda text: texts.setdefault(text, text))
        replies = self._functions.call_in_order(self._step.function, [[text] for text in texts], SECONDS_FOR_A_TEXT)
        for text, reply in zip(list(texts), replies, strict=False):
            if isinstance(reply, Exception) or not isinstance(reply["value"], str):
                raise AssayError(
                    f"mask: {self._step.function} {_fault(reply)}, so these rows were not stored. "
                    "Mend it to return the masked text, and read the log again."
                )
            texts[text] = reply["value"]
        return list(_with_texts(values, texts.__getitem__))


def _fault(reply: dict[str, Any] | Exception) -> str:
    # Never its message, which may quote the very text that it was to mask.
    if isinstance(reply, FunctionError):
        error = reply.reply.get("error", {})
        return f"raised {reply.types[0]} at {error.get('place') or 'an unknown place'}" if error else "crashed"
    if isinstance(reply, Exception):
        return f"took over {SECONDS_FOR_A_TEXT} s"
    return f"returned a {excerpt(type(reply['value']).__name__)} and no text"


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    match value:
        case str() if value.strip():
            return change(value)
        case dict():
            return {
                key if _FIELD_NAME.fullmatch(key) else change(key): item
                if key in _STRUCTURAL
                else _with_texts(item, change)
                for key, item in value.items()
            }
        case list():
            return [_with_texts(item, change) for item in value]
    return value
