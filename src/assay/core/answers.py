"""What a system gave for one trial of one case."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, TypedDict

from assay.core.messages import Message, RawMessage, Refusal, ToolCall
from assay.core.transcript import read_message, read_transcript

Ending = Literal["ok", "truncated", "declined", "error"]

# How providers and apps say that a reply ended, in lower case. Any other word might hide a cut.
_ENDINGS: dict[Ending, str] = {
    "ok": "ok stop stop_sequence end end_turn eos eos_token complete completed normal success successful succeeded "
    "done finished answered resolved passed pass true tool_calls tool_call tool_use function_call",
    "truncated": "truncated incomplete partial length max_tokens max_output_tokens model_length pause_turn repetition "
    "model_context_window_exceeded recitation malformed_function_call unexpected_tool_call too_many_tool_calls "
    "malformed_model_output malformed_tool_use schema_enforcement_failed",
    "declined": "refusal refused content_filter content_filtered safety prohibited_content blocklist spii sensitive "
    "guardrail_intervened",
    "error": "error errored failed failure fail false timeout timed_out cancelled canceled abort aborted expired "
    "in_progress queued network_error insufficient_system_resource malformed_response",
}
_ENDING_OF = {word: ending for ending, words in _ENDINGS.items() for word in words.split()}


@lru_cache(maxsize=256)
def ending_of(word: str) -> Ending | None:
    """What a status or a finish reason means. None for one that is unknown."""
    word = word.strip().lower().replace("-", "_").replace(" ", "_")
    if len(word) == 3 and word.isdecimal():
        return "ok" if word[0] == "2" else "error"
    return _ENDING_OF.get(word) if word else "ok"


def declining(said: str = "", refusal: str = "") -> RawMessage:
    """The message of a reply that the provider marks as declined. `said` is what came before it stopped."""
    parts = [{"type": "text", "text": said}] if said else []
    return {"role": "assistant", "content": [*parts, {"type": "refusal", "refusal": refusal}]}


class Passage(TypedDict):
    id: str
    text: str


@dataclass(slots=True)
class Answer:
    """`None` means that the system did not say; an empty list, that there were none."""

    output: str | None = None
    status: Literal["ok", "truncated", "error"] = "ok"
    error: str | None = None
    thinking: str | None = None
    context: list[Passage] | None = None
    tool_calls: list[ToolCall] | None = None
    messages: list[RawMessage] | None = None
    state: Any = None
    confidence: Any = None
    served_model: str | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    latency: float | None = None
    # Seconds until the first text of a streamed reply.
    first_token: float | None = None
    trace_id: str | None = None
    # Of the model that played the user.
    user_model: str | None = None
    user_cost: float | None = None
    # The run that paid for its judgement, where that is an earlier one.
    judged_in: str | None = None

    @property
    def text(self) -> str:
        return self.output or ""

    @property
    def transcript(self) -> list[Message]:
        return read_transcript(self.messages or ())

    @property
    def is_declined(self) -> bool:
        """Whether the provider marks its last reply as a refusal, whatever its words."""
        return bool(self.messages and read_message(self.messages[-1]).has(Refusal))

    @classmethod
    def failed(cls, error: str, so_far: Answer | None = None) -> Answer:
        """An error. What was said before it is kept, since boundaries hold for that too."""
        return replace(so_far or cls(), status="error", error=error)
