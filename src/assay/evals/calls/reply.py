"""Reading a model's reply, in the chat format that endpoints send and LiteLLM translates to."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from assay.core.answers import Answer, declining, ending_of
from assay.core.masking import excerpt
from assay.core.messages import Message, RawMessage, Refusal, Text, Thinking
from assay.core.transcript import read_message, read_transcript, require_known
from assay.evals.calls.http import Fault, http_fault

# Ollama's and Bedrock's own keys for how a reply ended.
_NATIVE_ENDINGS = ("done_reason", "stopReason")


@dataclass(slots=True)
class Reply:
    answer: Answer
    # As it came, reasoning and signatures included, since providers want that back in a later request.
    message: RawMessage


@dataclass(frozen=True)
class Exchange:
    """A call as LiteLLM made it."""

    url: str
    headers: dict[str, str]
    request: bytes
    reply: Any
    # What LiteLLM would charge for this reply, or for another.
    cost_of: Callable[[Any], float | None]

    @property
    def is_signed(self) -> bool:
        """A signature holds for one request only."""
        written = (f"{name}:{value}".lower() for name, value in self.headers.items())
        return any(header.startswith("x-amz-") or "signature" in header for header in written)


def declined_reply() -> Reply:
    return Reply(Answer("", messages=[declining()], tool_calls=[]), {"role": "assistant"})


def read_completion(reply: Any, native: Any = None) -> Reply:
    """`native` is the provider's own reply, where LiteLLM has translated one. It has facts that are lost on the way."""
    native = native if isinstance(native, dict) else {}
    try:
        choice = reply["choices"][0]
        message, word = {"content": None} | choice["message"] | {"role": "assistant"}, _ending(choice, native)
        said = read_message(message)
        remarks: list[RawMessage] = []
        if native.get("object") == "response":
            said, remarks = _without_commentary(said, native["output"])
        kinds, thinking = set(map(type, said.parts)), None
        if kinds != {Text}:
            require_known([said])
            thinking = next((part.text for part in said.parts if isinstance(part, Thinking)), None)
        answer = Answer(
            output=said.text,
            status="truncated" if ending_of(word) == "truncated" else "ok",
            thinking=_text(message.get("reasoning_content") or message.get("reasoning") or thinking),
            tool_calls=said.tool_calls,
            messages=[*remarks, {"role": "assistant", "content": said.text}] if remarks else None,
            served_model=_text(native["model"] if native.get("object") == "response" else reply.get("model")),
        )
        own_usage = native.get("usage") or {}
        _count_usage(answer, own_usage if "prompt_tokens" in own_usage else reply.get("usage") or {})
    except LookupError, TypeError, AttributeError:
        raise _no_completion(reply) from None
    except ValueError as error:
        raise Fault("refused", f"the reply can't be read: {str(error).partition('. Write')[0]}.") from None
    if Refusal in kinds or ending_of(word) == "declined":
        words = "".join(part.text for part in said.parts if isinstance(part, Refusal))
        before = "".join(part.text for part in said.parts if type(part) is Text)
        answer.output, answer.messages = words, [*remarks, declining(before, words)]
    if ending_of(word) == "error":
        raise Fault("transient", f'the model stopped with the finish reason "{word}".', so_far=answer)
    if not ending_of(word):
        unknown = f'the finish reason "{excerpt(word)}" is unknown, so the answer may not be whole.'
        raise Fault("refused", unknown, so_far=answer)
    return Reply(answer, message)


def _ending(choice: dict[str, Any], native: dict[str, Any]) -> str:
    if choice.get("error"):
        return "error"
    word = str(choice.get("finish_reason") or "")
    if ending_of(word) in ("ok", "declined"):
        # LiteLLM turns failures, and reasons that it doesn't know, into "stop" or "content_filter".
        kept = (choice.get("provider_specific_fields") or {}).get("native_finish_reason")
        word = str(kept or next((native[key] for key in _NATIVE_ENDINGS if native.get(key)), word))
    return word.lower()


def _without_commentary(translated: Message, items: list[RawMessage]) -> tuple[Message, list[RawMessage]]:
    """The final answer of a Responses reply, and the remarks before it. LiteLLM joins the two, and drops a refusal."""
    messages = [item for item in items if item.get("type") == "message"]
    remarks = [
        {"role": "assistant", "content": read_message(m).text} for m in messages if m.get("phase") == "commentary"
    ]
    final = read_transcript(item for item in messages if item.get("phase") != "commentary")
    calls = [part for part in translated.parts if not isinstance(part, Text)]
    return Message("assistant", (*(part for message in final for part in message.parts), *calls)), remarks


def _count_usage(answer: Answer, usage: dict[str, Any]) -> None:
    answer.input_tokens, answer.output_tokens = (
        _count(usage.get("prompt_tokens")),
        _count(usage.get("completion_tokens")),
    )
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    answer.cached_tokens = _count(cached or usage.get("prompt_cache_hit_tokens", cached))
    # Some providers count reasoning only in the total, and charge for it as output.
    if answer.input_tokens is not None and (total := _count(usage.get("total_tokens"))):
        answer.output_tokens = max(answer.output_tokens or 0, total - answer.input_tokens)
    # OpenRouter says what it charged. With the user's own key, the provider charges its part beside that.
    if isinstance(cost := usage.get("cost"), int | float) and cost >= 0:
        upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
        answer.cost = cost + upstream if isinstance(upstream, int | float) else None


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
