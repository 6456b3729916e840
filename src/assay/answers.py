"""What a system gave for one trial of one case."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict

Message = dict[str, Any]

_THINKING = re.compile(r"\s*<(think|thinking|reasoning)>(.*?)(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)


class Passage(TypedDict):
    id: str
    text: str


class ToolCall(TypedDict):
    name: str
    arguments: Any


@dataclass(slots=True)
class Answer:
    """`None` means that the system did not say; an empty list, that there were none."""

    output: str | None = None
    status: Literal["ok", "truncated", "error"] = "ok"
    error: str | None = None
    thinking: str | None = None
    context: list[Passage] | None = None
    tool_calls: list[ToolCall] | None = None
    messages: list[Message] | None = None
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

    @classmethod
    def failed(cls, error: str, so_far: "Answer | None" = None) -> "Answer":
        """An error. What was said before it is kept, since boundaries hold for that too."""
        return replace(so_far or cls(), status="error", error=error)


def split_thinking(text: str) -> tuple[str, str | None]:
    """The text to score, and the thinking that came before it."""
    if "<" not in text:
        return text, None
    thoughts, start = [], 0
    while block := _THINKING.match(text, start):
        thoughts.append(block[2].strip())
        start = block.end()
    if thoughts:
        return text[start:].strip(), "\n".join(thoughts)
    # Some chat templates open the block in the prompt, so the reply holds only its end.
    thinking, closed, rest = text.partition("</think>")
    if not closed:
        return text, None
    before, opened, thought = thinking.partition("<think>")
    return ((before + rest).strip(), thought.strip()) if opened else (rest.strip(), thinking.strip())


def message_text(message: Message) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return str(content)


def assistant_texts(messages: list[Message], *, replies_only: bool = False) -> list[str]:
    """What the assistant said, without its thinking. `replies_only` keeps just the last text of each turn."""
    turns: list[list[str]] = [[]]
    for message in messages:
        if message["role"] == "user":
            turns.append([])
        elif message["role"] == "assistant" and (text := split_thinking(message_text(message))[0]):
            turns[-1].append(text)
    return [text for turn in turns for text in (turn[-1:] if replies_only else turn)]
