from typing import Literal

from assay.score import Score

_FIXES = {
    "output": "Return its text as `output`.",
    "context": "Return `context` as a list of {id, text}, or [] where nothing was found.",
    "tool_calls": "Return `tool_calls` or `messages`, or [] where no tool was called.",
    "state": "Return the end state as `state`.",
}


def unreported(part: Literal["output", "context", "tool_calls", "state"]) -> Score:
    """What a system keeps to itself is neither right nor wrong: it is missing."""
    return Score.error(f"the system reports no {part}. {_FIXES[part]}")
