"""Reading a chat completion, in the OpenAI format that endpoints send and LiteLLM translates to."""

from contextlib import suppress
from typing import Any

import orjson

from assay.answers import Answer, Message, ToolCall, message_text, split_thinking
from assay.calls.faults import Fault
from assay.masking import excerpt

_CUT_OFF = ("length", "max_tokens", "content_filter", "model_length")


def read_completion(reply: Any) -> Answer:
    try:
        choice = reply["choices"][0]
        message, ending = choice["message"], choice.get("finish_reason")
        usage = reply.get("usage") or {}
        text, thinking = split_thinking(message_text(message) or message.get("refusal") or "")
        answer = Answer(
            output=text,
            status="truncated" if ending in _CUT_OFF else "ok",
            thinking=_text(message.get("reasoning_content") or message.get("reasoning") or thinking),
            tool_calls=tool_calls_in(message),
            served_model=_text(reply.get("model")),
            input_tokens=_count(usage.get("prompt_tokens")),
            cached_tokens=_count((usage.get("prompt_tokens_details") or {}).get("cached_tokens")),
            output_tokens=_count(usage.get("completion_tokens")),
        )
    except (LookupError, TypeError, AttributeError):
        raise Fault("transient", f"the reply is no chat completion: {excerpt(str(reply), 200)}") from None
    if ending in ("error", "abort"):
        raise Fault("transient", f'the model stopped with the finish reason "{ending}".')
    return answer


def tool_calls_in(message: Message) -> list[ToolCall]:
    return [read_tool_call(call) for call in message.get("tool_calls") or ()]


def read_tool_call(call: Any) -> ToolCall:
    """A bare name, `{name, arguments}`, or OpenAI's `{function: {name, arguments}}`. Absent arguments are None."""
    if isinstance(call, str):
        return {"name": call, "arguments": None}
    named = call.get("function") or call
    arguments = next((named[key] for key in ("arguments", "args", "kwargs", "input") if key in named), None)
    if isinstance(arguments, str):
        # Arguments that are not JSON stay as the model wrote them, and match no expectation.
        with suppress(orjson.JSONDecodeError):
            arguments = orjson.loads(arguments or "{}")
    return {"name": str(named["name"]), "arguments": arguments}


def _text(value: Any) -> str | None:
    return str(value) if value else None


def _count(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**53 else None
