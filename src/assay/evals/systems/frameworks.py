"""What frameworks and providers' clients return, as a reported row."""

from collections.abc import Sequence
from typing import Any

from assay.core.files.paths import value_at
from assay.core.messages import Message, RawMessage, Unread
from assay.core.transcript import read_message, read_transcript
from assay.evals.calls.prices import Usage, totals
from assay.evals.cases.case import Case

# Where LangChain, pydantic-ai, OpenAI and Anthropic keep each fact in a message or a reply.
_PATHS = {
    "model": ("response_metadata.model_name", "response_metadata.model", "model_name", "model"),
    "input": ("usage_metadata.input_tokens", "usage.input_tokens", "usage.prompt_tokens"),
    "output": ("usage_metadata.output_tokens", "usage.output_tokens", "usage.completion_tokens"),
    "cached": (
        *("usage_metadata.input_token_details.cache_read", "usage.cache_read_tokens"),
        *("usage.input_tokens_details.cached_tokens", "usage.prompt_tokens_details.cached_tokens"),
    ),
    "written": ("usage_metadata.input_token_details.cache_creation", "usage.cache_write_tokens"),
    "ending": (
        *("response_metadata.finish_reason", "response_metadata.stop_reason", "response_metadata.status"),
        *("finish_reason", "stop_reason", "choices.0.finish_reason"),
    ),
}


def turn_start(said: Sequence[Message], case: Case | None) -> int:
    """Where the reply to the case's last message starts. An app may add user messages of its own, as to reflect."""
    asked = [index + 1 for index, message in enumerate(said) if message.role == "user"]
    own = [index for index in asked if case and said[index - 1].text.strip() == case.question.strip()]
    return own[-1] if own else 0 if not asked else asked[0] if case and len(case.messages) == 1 else asked[-1]


def as_row(returned: Any, case: Case | None) -> dict[str, Any]:
    stated, implied = stated_and_implied(returned, case)
    return implied | stated if implied else stated


def stated_and_implied(returned: Any, case: Case | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields that are given outright, and those that follow from the messages."""
    if isinstance(returned, list) and returned and all(map(_is_message, returned)):
        returned = {"messages": returned}
    if not isinstance(returned, dict):
        return {"output": returned}, {}
    if returned.get("object") == "chat.completion" and returned.get("choices"):
        return {"messages": [returned["choices"][0].get("message")]}, _facts([returned])
    if returned.get("object") == "response" and isinstance(returned.get("output"), list):
        return {"messages": returned["output"], "status": returned.get("status")}, _facts([returned])
    if "output" not in returned and _is_message(returned):
        returned = {"messages": [returned]}
    if not isinstance(messages := returned.get("messages"), list) or not all(isinstance(m, dict) for m in messages):
        return returned, {}
    # A framework may return the whole conversation, whose earlier turns were paid for then.
    said = read_transcript(messages)
    start = turn_start(said, case)
    replies = [raw for raw, message in zip(messages[start:], said[start:], strict=True) if message.role == "assistant"]
    structured = {"output": returned["structured_response"]} if returned.get("structured_response") else {}
    implied = _facts(returned.get("model_calls") or replies)
    # The run's own count also has the agents that ran inside tools, whose models are not known.
    if (whole := _usage({"usage": returned.get("run_usage")})).input_tokens and whole.input_tokens > (
        sum(_usage(each).input_tokens or 0 for each in returned.get("model_calls") or replies)
    ):
        implied |= totals([whole])
    return structured | returned, {} if "input_tokens" in returned else implied


def _is_message(item: Any) -> bool:
    if (
        not isinstance(item, dict)
        or not item.keys() & {"role", "type", "kind"}
        or not item.keys() & {"content", "parts", "call_id"}
    ):
        return False
    message = read_message(item)
    return not message.has(Unread) and ("role" in item or len(item) > 2)


def _fact(message: RawMessage, name: str) -> Any:
    for path in _PATHS[name]:
        try:
            if (value := value_at(path, message)) is not None:
                return value
        except LookupError:
            continue
    return None


def _usage(message: RawMessage) -> Usage:
    tokens = [
        count if type(count := _fact(message, name)) is int else None
        for name in ("input", "output", "cached", "written")
    ]
    usage = message.get("usage")
    # Anthropic alone leaves the cache's tokens out of the input.
    if isinstance(usage, dict) and "cache_read_input_tokens" in usage and tokens[0] is not None:
        tokens[2:] = usage["cache_read_input_tokens"] or 0, usage.get("cache_creation_input_tokens") or 0
        tokens[0] += sum(filter(None, tokens[2:]))
    return Usage(_fact(message, "model") or message.get("asked_model"), *tokens)


def _facts(replies: list[RawMessage]) -> dict[str, Any]:
    calls = list(map(_usage, replies))
    facts: dict[str, Any] = totals(calls) if any(call.input_tokens for call in calls) else {}
    last = (
        {"served_model": _fact(replies[-1], "model"), "finish_reason": _fact(replies[-1], "ending")} if replies else {}
    )
    return facts | {name: value for name, value in last.items() if value is not None}
