"""What a system gave for one trial of one case."""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict

from assay.core.transcript import Message, RawMessage, ToolCall, read_transcript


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

    @property
    def text(self) -> str:
        return self.output or ""

    @property
    def transcript(self) -> list[Message]:
        return read_transcript(self.messages or ())

    @classmethod
    def failed(cls, error: str, so_far: "Answer | None" = None) -> "Answer":
        """An error. What was said before it is kept, since boundaries hold for that too."""
        return replace(so_far or cls(), status="error", error=error)
