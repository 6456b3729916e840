"""Reading a chat completion, in the OpenAI format that endpoints send and LiteLLM translates to."""

from typing import Any

from assay.core.answers import Answer
from assay.core.masking import excerpt
from assay.core.transcript import RawMessage, Thinking, read_message
from assay.evals.calls.http import Fault, http_fault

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
        said = read_message(message | {"role": "assistant"})
        thinking = next((part.text for part in said.parts if isinstance(part, Thinking)), None)
        answer = Answer(
            output=said.text or _refusal(message),
            status="truncated" if ending in _CUT_OFF else "ok",
            thinking=_text(message.get("reasoning_content") or message.get("reasoning") or thinking),
            tool_calls=said.tool_calls,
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


def _refusal(message: RawMessage) -> str:
    content = message.get("content")
    parts = [message, *content] if isinstance(content, list) else [message]
    return "".join(part.get("refusal") or "" for part in parts)


def _no_completion(reply: Any) -> Fault:
    match reply:
        # A gateway that has sent its 200 already can only put the real status in the body.
        case {"error": {"code": int(status), "message": str(message)}} if 400 <= status < 600:
            return http_fault(status, message)
    return Fault("transient", f"the reply is no chat completion: {excerpt(str(reply), 200)}")


def _text(value: Any) -> str | None:
    return str(value) if value else None


def _count(value: Any) -> int | None:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**53 else None


class SignedThinking:
    """Of one conversation. It is kept apart from the transcript, which is stored and shown to the judge."""

    def __init__(self) -> None:
        self._replies: dict[int, RawMessage] = {}

    def keep(self, position: int, reply: RawMessage) -> None:
        """`position` is where the reply will stand among the messages."""
        if reply.get("tool_calls"):
            self._replies[position] = reply

    def restore(self, messages: list[RawMessage]) -> None:
        for position, reply in self._replies.items():
            message = messages[position]
            if blocks := reply.get("thinking_blocks"):
                message["thinking_blocks"] = blocks
            for call, given in zip(message.get("tool_calls") or (), reply["tool_calls"], strict=False):
                if signature := given.get("provider_specific_fields"):
                    call["provider_specific_fields"] = signature
