"""JSON that stands in place of an answer or around one, in a shape that can't be unwrapped.

The words in it are a service's, the user's or the model's thinking, so a check on text learns nothing from them.
"""

import re
from typing import Any

from assay.core.files.cells import as_bool, as_structure, says_nothing
from assay.core.files.row import column_key

MOST_DEPTH, MOST_ITEMS = 5, 20

# Most JSON answers have none of these keys, and need not be parsed.
_MAY_BE_ENVELOPE = re.compile(
    r"""(?is)\s*+[\[{].*?["'](?:error|exception|detail|status|success|ok|role|choices|candidates|done|promptfeedback"""
    r"|prompt_feedback|finish_?reason|stop_?reason)"
)
_ERRORS = ("error", "errormessage", "error_message", "exception")
_ANSWERS = ("output", "answer", "result", "data", "text", "content", "response", "reply")
_OF_PROVIDERS = {"finish_reason", "finishreason", "stop_reason", "stopreason", "done_reason"}
_OF_PROVIDERS |= {"promptfeedback", "prompt_feedback"}
_ROLES = ("user", "assistant", "system", "model")


def is_error(value: Any) -> bool:
    """Whether a field for errors holds one."""
    return bool(value) and not says_nothing(value) and as_bool(value) is not False


def envelope_in(text: str) -> str | None:
    """What the text is, if it is no answer of its own."""
    if not _MAY_BE_ENVELOPE.match(text):
        return None
    data = as_structure(text)
    return "an error report" if _reports_error(data) else _wrapping(data, MOST_DEPTH)


def is_error_report(text: str) -> bool:
    return envelope_in(text) == "an error report"


def _members(data: Any) -> dict[str, Any]:
    return {column_key(key): value for key, value in data.items()} if isinstance(data, dict) else {}


def _reports_error(data: Any) -> bool:
    members = _members(data[0] if isinstance(data, list) and len(data) == 1 else data)
    if any(members.get(name) for name in _ANSWERS):
        return False
    errors = members.get("errors")
    return (
        any(is_error(members.get(name)) for name in _ERRORS)
        or (isinstance(errors, list) and any("message" in _members(error) for error in errors[:1]))
        or any(members.get(name) == "error" for name in ("status", "object", "type"))
        or ("message" in members and any(as_bool(members.get(name)) is False for name in ("ok", "success")))
        or members.keys() == {"detail"}
    )


def _wrapping(data: Any, depth: int) -> str | None:
    members = _members(data)
    is_completion = "choices" in members and str(members.get("object")).startswith("chat.completion")
    if is_completion or members.keys() & _OF_PROVIDERS or ("response" in members and members.get("done") is True):
        return "a provider's reply"
    if members.get("role") in _ROLES and members.keys() & {"content", "parts"}:
        return "a conversation"
    inner = data if isinstance(data, list) else list(members.values())
    return next(filter(None, (_wrapping(item, depth - 1) for item in inner[:MOST_ITEMS])), None) if depth else None
