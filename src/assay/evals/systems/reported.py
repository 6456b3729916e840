"""An answer as a user's function, service or file reports it."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from assay.core.answers import Answer, Ending, Passage, declining, ending_of
from assay.core.envelopes import is_error
from assay.core.errors import listed
from assay.core.files.cells import as_bool, as_structure, as_text, says_nothing
from assay.core.files.numbers import Notation, read_number
from assay.core.files.yaml_text import typed
from assay.core.hashing import digest
from assay.core.masking import excerpt
from assay.core.messages import (
    Message,
    RawMessage,
    Thinking,
    ToolCall,
    ToolUse,
    Unread,
    assistant_texts,
    split_thinking,
    tool_calls_in,
)
from assay.core.transcript import read_tool_call, read_transcript, require_known
from assay.evals.calls.prices import Usage, listed_cost
from assay.evals.cases.case import Case
from assay.evals.systems.frameworks import as_row

NO_OUTPUT = "the system gave no output"
_NUMBERS = {"cost": float, "latency": float, "input_tokens": int, "cached_tokens": int, "output_tokens": int}


def _context(value: Any) -> list[Passage]:
    passages = as_structure(value)
    return [_passage(passage) for passage in (passages if isinstance(passages, list) else [passages])]


def _passage(passage: Any) -> Passage:
    text = as_text(passage.get("text") if isinstance(passage, dict) else passage)
    if isinstance(passage, dict) and not passage.keys() & {"id", "text"}:
        raise TypeError
    given_id = as_text(passage.get("id")).strip() if isinstance(passage, dict) else ""
    return {"id": given_id or digest(text, length=8), "text": text}


def _list(value: Any) -> list[Any]:
    if not isinstance(items := as_structure(value), list):
        raise TypeError
    return list(typed(items))


def _messages(value: Any) -> list[RawMessage]:
    if not all(isinstance(message, dict) for message in _list(value)):
        raise TypeError
    return _list(value)


def _tool_calls(value: Any) -> list[ToolCall]:
    return [read_tool_call(call) for call in _list(value)]


# Each with the shape that an error message asks for.
_STRUCTURES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "context": (_context, "a list of {id, text}"),
    "tool_calls": (_tool_calls, "a list of {name, arguments}"),
    "messages": (_messages, "a list of {role, content}"),
    "state": (lambda value: typed(as_structure(value)), "JSON"),
    "confidence": (lambda value: typed(as_structure(value)), "a number, or one per field"),
    "thinking": (as_text, "text"),
    "served_model": (as_text, "text"),
}
_ENDINGS = ("status", "finish_reason", "stop_reason")
REPORTED_FIELDS = ("output", "error", *_ENDINGS, *_STRUCTURES, *_NUMBERS)
_OF_ROW = {*REPORTED_FIELDS, "trace_id"} - {"output"}
# Most JSON answers have none of these keys, and need not be parsed.
_MAY_BE_WRAPPED = re.compile(r"""\s*+[\[{].*?["'](?:role|type|kind|message|parts|object|thought)["']""", re.DOTALL)
_MAY_BE_OUTPUT = re.compile(
    r"(?i)(?!.*(?:expect|truth|gold|reference|_id$|_ms$|_time$))"
    r".*(?:output|answer|response|reply|text|content|result|completion|prediction|generation|message)"
)


def failure_in(reply: Mapping[str, Any]) -> dict[str, Any]:
    """The `error`, where an app says in any way that it failed or has not finished.

    Not for files, in which a column such as `success` is more often a verdict on the answer.
    """
    for name in ("error", "errors"):
        if is_error(reply.get(name)):
            return {"error": reply[name]}
    if reply.get("__interrupt__"):
        return {"error": "the agent was interrupted, and waits for a person."}
    flag = next((flag for flag in ("ok", "success") if as_bool(reply.get(flag)) is False), None)
    return {"error": f'the reply has "{flag}": false.'} if flag else {}


def read_failure(row: Mapping[str, Any]) -> Answer | None:
    """The failed answer, where a row has an error or a status that means one."""
    if is_error(error := row.get("error")):
        return Answer.failed(excerpt(as_text(error), 400), _said(row))
    for name in _ENDINGS:
        if name in row and ending_of(word := as_text(row[name])) == "error":
            return Answer.failed(f"the system reported an error ({name} {word})", _said(row))
    return None


def read_reported(row: Mapping[str, Any], notation: Notation | None = None, case: Case | None = None) -> Answer:
    """Raises ValueError, naming the field, for one of the wrong shape."""
    row = _unwrapped(row, case)
    if failure := read_failure(row):
        return failure
    endings = [_ending(name, row[name]) for name in _ENDINGS if name in row]
    answer = Answer(status="truncated" if "truncated" in endings else "ok")
    for name, value in row.items():
        if value is None:
            continue
        if name in _NUMBERS:
            setattr(answer, name, None if says_nothing(value) else _NUMBERS[name](_amount(name, value, notation)))
        elif name in _STRUCTURES:
            read, shape = _STRUCTURES[name]
            try:
                setattr(answer, name, read(value))
            except TypeError, LookupError, AttributeError, ValueError:
                raise ValueError(f"{name} must be {shape}, not {excerpt(as_text(value))}") from None
    if row.get("cost") is None:
        answer.cost = listed_cost(
            Usage(answer.served_model, answer.input_tokens, answer.output_tokens, answer.cached_tokens)
        )
    answer.trace_id = as_text(row.get("trace_id")).strip()[:64] or None
    output = row.get("output")
    if answer.messages is not None:
        require_known(transcript := answer.transcript)
        if answer.tool_calls is None:
            answer.tool_calls = tool_calls_in(transcript)
        if output is None:
            output = transcript[-1].text if answer.is_declined else _final_text(transcript)
    if "declined" in endings:
        answer.messages, output = [*(answer.messages or ()), declining(as_text(output))], ""
    for name, value in row.items() if output is None else ():
        if name not in REPORTED_FIELDS and isinstance(value, str | dict) and _MAY_BE_OUTPUT.match(name):
            raise ValueError(f'it has no output, but "{name}" may be one. Name it "output", or map it with `fields`')
    if output is None and (answer.context, answer.tool_calls, answer.state) == (None, None, None):
        return Answer.failed(f"{NO_OUTPUT} (only: {listed(row) or 'nothing'}).", answer)
    if output is not None:
        answer.output, thinking = split_thinking(as_text(output))
        answer.thinking = answer.thinking or thinking
    return answer


def _unwrapped(row: Mapping[str, Any], case: Case | None) -> Mapping[str, Any]:
    """Where the output is a provider's whole reply or a conversation, what that says.

    As JSON it would hide a cut, and the user's words or the model's thinking would pass for the answer.
    """
    output = row.get("output", row if "candidates" in row else None)
    if isinstance(output, str) and not _MAY_BE_WRAPPED.match(output):
        return row
    match reply := as_structure(output):
        case {"choices": [{"message": dict()}, *_]}:
            said = as_row(reply | {"object": "chat.completion"}, None)
        case {"object": "response", "output": list()} | {"role": "assistant", "content": _}:
            said = {"messages": [reply]} | as_row(reply, None)
        case {"candidates": [{"content": {"parts": list()} as message} as candidate, *_]}:
            ending = candidate.get("finishReason") or candidate.get("finish_reason")
            said = {"messages": [{"role": "model"} | message], "finish_reason": ending}
        case [dict(), *_] if _is_conversation(reply, case, is_text=isinstance(output, str)):
            said = {"messages": reply}
        case _:
            return row
    stated = {name: value for name, value in row.items() if name in _OF_ROW and value is not None}
    earlier = as_structure(row.get("messages"))
    if isinstance(earlier, list):
        # The row's messages may be only what was asked, or overlap with those of the output.
        shared = (n for n in range(len(earlier), 0, -1) if earlier[-n:] == said["messages"][:n])
        stated["messages"] = [*earlier, *said["messages"][next(shared, 0) :]]
    # The row's own status may speak only of the HTTP call.
    endings = {name: said[name] for name in _ENDINGS if said.get(name) and ending_of(as_text(said[name])) != "ok"}
    return {name: value for name, value in said.items() if name in _OF_ROW} | stated | endings


def _is_conversation(items: list[Any], case: Case | None, *, is_text: bool) -> bool:
    """Messages, or a reply's blocks. JSON text may be a dialogue that the system was asked to write."""
    if not all(isinstance(item, dict) for item in items):
        return False
    said = read_transcript(items)
    if any(each.has(Thinking) or each.has(ToolUse) for each in said):
        return True
    if is_text:
        return any(_asks(case, each) for each in said)
    return any(
        "role" in item and (not each.has(Unread) or (each.role == "assistant" and "content" in item))
        for item, each in zip(items, said, strict=True)
    )


def _asks(case: Case | None, message: Message) -> bool:
    return bool(case and message.role == "user" and message.text.strip() == case.question.strip())


def _final_text(transcript: list[Message]) -> str | None:
    """What an agent said before a tool's result is no answer, since it had not seen that result yet."""
    last_result = max((index for index, message in enumerate(transcript) if message.role == "tool"), default=-1)
    texts = assistant_texts(transcript[last_result + 1 :])
    return texts[-1] if texts else "" if assistant_texts(transcript) else None


def _ending(name: str, word: Any) -> Ending:
    if ending := "ok" if says_nothing(word) else ending_of(as_text(word)):
        return ending
    raise ValueError(
        f'the {name} "{excerpt(as_text(word), 40)}" is unknown, so the answer may not be whole. '
        "Write ok, error or truncated, or give that field another name"
    )


def _said(row: Mapping[str, Any]) -> Answer:
    """As much as can be read of a row that is no whole answer."""
    for names in (
        ("output", "messages", "tool_calls", "trace_id", *_NUMBERS),
        ("output", "messages", "tool_calls"),
        ("output", "messages"),
        ("output",),
    ):
        with suppress(ValueError):
            return read_reported({name: row.get(name) for name in names})
    return Answer()


def _amount(name: str, value: Any, notation: Notation | None) -> float:
    try:
        is_in_ms = name == "latency" and isinstance(value, str) and value.strip().lower().endswith("ms")
        amount = float(read_number(value, notation)) / (1000 if is_in_ms else 1)
    except (ValueError, ArithmeticError) as error:
        raise ValueError(f"{name}: {error}") from None
    if not 0 <= amount < 2**53:
        raise ValueError(f"{name} can't be {value}")
    return amount


def read_returned(returned: Any, case: Case | None = None) -> Answer:
    """Read JSON from a function, command or service: text, a mapping like a recorded row, or a framework's result."""
    row = as_row(returned, case)
    try:
        answer = read_reported(row | failure_in(row), "point", case)
        last = answer.transcript[-1] if answer.messages and row.get("output") is None else None
        if last and _asks(case, last):
            return Answer.failed("the conversation ends in the user's message, without a reply.", answer)
        return answer
    except (ValueError, TypeError) as error:
        cause = str(error).removesuffix(", or map it with `fields`")
        return Answer.failed(f"the answer can't be read: {cause}.", _said(row))
