"""A conversation as typed messages. Systems report theirs as JSON, and all who read one read it through this."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypedDict

import orjson

# A message as JSON, in the shape that it was reported in or is sent in.
RawMessage = dict[str, Any]

_THINKING = re.compile(r"\s*<(think|thinking|reasoning)>(.*?)(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)


class ToolCall(TypedDict):
    """As the `tool_calls` column holds it."""

    name: str
    arguments: Any


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Thinking:
    text: str


@dataclass(frozen=True, slots=True)
class ToolUse:
    call: ToolCall
    id: str | None = None


@dataclass(frozen=True, slots=True)
class ToolResult:
    text: str
    call_id: str | None = None


@dataclass(frozen=True, slots=True)
class File:
    """An image, a document or a sound."""

    kind: str


Part = Text | Thinking | ToolUse | ToolResult | File


@dataclass(frozen=True, slots=True)
class Message:
    role: str
    parts: tuple[Part, ...]

    @property
    def text(self) -> str:
        """What was said, or what a tool gave back."""
        return "".join(part.text for part in self.parts if isinstance(part, Text | ToolResult))

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part.call for part in self.parts if isinstance(part, ToolUse)]


def read_transcript(messages: Iterable[RawMessage]) -> list[Message]:
    return [read_message(message) for message in messages]


def read_message(message: RawMessage) -> Message:
    """Raises TypeError, LookupError or AttributeError for a tool call of another shape than OpenAI's."""
    role = message.get("role", "assistant")
    calls = (ToolUse(read_tool_call(call), _id_of(call)) for call in message.get("tool_calls") or ())
    return Message(role, (*_content(message, role), *calls))


def _content(message: RawMessage, role: str) -> Iterator[Part]:
    content = message.get("content") or ""
    parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    text = "".join(part.get("text") or "" for part in parts) if isinstance(content, list) else str(content)
    yield from (File(part["type"]) for part in parts if part.get("type") in ("image_url", "file", "input_audio"))
    if role == "tool":
        yield ToolResult(text, message.get("tool_call_id"))
        return
    text, thinking = split_thinking(text) if role == "assistant" else (text, None)
    if thinking is not None:
        yield Thinking(thinking)
    yield Text(text)


def _id_of(call: Any) -> str | None:
    return call.get("id") if isinstance(call, dict) else None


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


def assistant_texts(transcript: Iterable[Message], *, replies_only: bool = False) -> list[str]:
    """What the assistant said. `replies_only` keeps just the last text of each turn."""
    turns: list[list[str]] = [[]]
    for message in transcript:
        if message.role == "user":
            turns.append([])
        elif message.role == "assistant" and message.text:
            turns[-1].append(message.text)
    return [text for turn in turns for text in (turn[-1:] if replies_only else turn)]


def tool_calls_in(transcript: Iterable[Message]) -> list[ToolCall]:
    return [call for message in transcript if message.role == "assistant" for call in message.tool_calls]


def transcript_text(transcript: Iterable[Message]) -> str:
    """A line for each message, for a person or a judge to read."""
    return "\n".join(f"{message.role}: {message.text}" for message in transcript)
