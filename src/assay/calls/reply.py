"""Reading a chat completion, in the OpenAI format that endpoints send and LiteLLM translates to."""

from contextlib import suppress
from typing import Any

import orjson

from assay.answers import Answer, Message, ToolCall, message_text, split_thinking
from assay.calls.faults import Fault, http_fault
from assay.masking import excerpt

# Finish reasons, in lower case. Any other might hide a cut, so its text is never scored.
_WHOLE = {
    *("", "stop", "stop_sequence", "end", "end_turn", "eos", "eos_token", "complete", "completed", "normal"),
    *("tool_calls", "tool_call", "tool_use", "function_call"),
}
_CUT_OFF = {
    *("length", "max_tokens", "model_length", "model_context_window_exceeded", "pause_turn", "repetition"),
    *("content_filter", "refusal", "safety", "recitation"),
    *("malformed_function_call", "unexpected_tool_call", "too_many_tool_calls"),
}
_FAILED = {"error", "abort", "network_error", "insufficient_system_resource", "malformed_response"}


def read_completion(reply: Any) -> Answer:
    try:
        choice = reply["choices"][0]
        message, ending = choice["message"], _ending(choice)
        usage = reply.get("usage") or {}
        text, thinking = split_thinking(message_text(message) or _refusal(message))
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
        raise _no_completion(reply) from None
    if ending in _WHOLE or ending in _CUT_OFF:
        return answer
    if ending in _FAILED:
        raise Fault("transient", f'the model stopped with the finish reason "{ending}".', so_far=answer)
    unknown = f'the finish reason "{excerpt(ending)}" is unknown, so the answer may not be whole.'
    raise Fault("refused", unknown, so_far=answer)


def _ending(choice: dict[str, Any]) -> str:
    if choice.get("error"):
        return "error"
    ending = str(choice.get("finish_reason") or "").lower()
    # LiteLLM turns failures, and reasons that it doesn't know, into "stop", and keeps the provider's own word here.
    if ending in _WHOLE and (more := choice.get("provider_specific_fields")):
        return str(more.get("native_finish_reason") or ending).lower()
    return ending


def _refusal(message: Message) -> str:
    content = message.get("content")
    parts = [message, *content] if isinstance(content, list) else [message]
    return "".join(part.get("refusal") or "" for part in parts)


def _no_completion(reply: Any) -> Fault:
    match reply:
        # A gateway that has sent its 200 already can only put the real status in the body.
        case {"error": {"code": int(status), "message": str(message)}} if 400 <= status < 600:
            return http_fault(status, message)
    return Fault("transient", f"the reply is no chat completion: {excerpt(str(reply), 200)}")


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
