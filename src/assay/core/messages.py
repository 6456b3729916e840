"""A conversation as typed messages. `transcript` makes them of what systems report."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypedDict

from assay.core.files.cells import as_text

# A message as JSON, in the shape that it was reported in or is sent in.
RawMessage = dict[str, Any]

# The marks that models put around their thinking. Some chat templates open it in the prompt, so only its end shows.
_THINKING_MARKS = {
    "<think>": "</think>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
}
# These are ordinary words too, so they count only at the start.
_LEADING_MARKS = _THINKING_MARKS | {f"<{tag}>": f"</{tag}>" for tag in ("thinking", "reasoning", "thought")}
_LEADING = re.compile(
    r"\s*+(?:"
    + "|".join(rf"{re.escape(start)}(.*?)(?:{re.escape(end)}|\Z)" for start, end in _LEADING_MARKS.items())
    + ")",
    re.DOTALL | re.IGNORECASE,
)
# OpenAI's open models write channels, of which only the final one is meant for the user.
_CHANNEL, _FINAL_CHANNEL = "<|channel|>", re.compile(r"<\|channel\|>final[^\n]{0,40}?<\|message\|>")
_CHANNEL_MARKS = re.compile(r"<\|channel\|>\w*|<\|start\|>\w*|<\|(?:message|end|return)\|>")


class ToolCall(TypedDict):
    """As the `tool_calls` column holds it."""

    name: str
    arguments: Any


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Refusal(Text):
    """The provider marks the reply as declined, with or without words."""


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
    name: str | None = None


@dataclass(frozen=True, slots=True)
class File:
    """An image, a document or a sound."""

    kind: str


@dataclass(frozen=True, slots=True)
class Unread:
    """Something of an unknown shape. A new answer that has one is an error, but a stored one must still be shown."""

    what: str


Part = Text | Thinking | ToolUse | ToolResult | File | Unread


@dataclass(frozen=True, slots=True)
class Message:
    """`role` is system, developer, user, assistant or tool."""

    role: str
    parts: tuple[Part, ...]

    @property
    def texts(self) -> list[str]:
        """What was said. A result within the message, as of a provider's own search, starts a new text."""
        texts = [""]
        for part in self.parts:
            if isinstance(part, ToolResult | Refusal):
                texts.append("")
            if isinstance(part, Text):
                texts[-1] += part.text
        return [text for text in texts if text]

    @property
    def text(self) -> str:
        """What was said, or what a tool gave back."""
        if len(self.parts) == 1 and isinstance(self.parts[0], Text):
            return self.parts[0].text
        if self.role == "tool":
            return "\n".join(part.text for part in self.parts if isinstance(part, ToolResult))
        return "\n".join(self.texts)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part.call for part in self.parts if isinstance(part, ToolUse)]

    def has(self, kind: type[Part]) -> bool:
        return any(isinstance(part, kind) for part in self.parts)


def split_thinking(text: str) -> tuple[str, str | None]:
    """The text to score, and the thinking that came before it."""
    if not ("<" in text or "[" in text or "◁" in text):
        return text, None
    if _CHANNEL in text:
        thinking, *final = _FINAL_CHANNEL.split(text, maxsplit=1)
        return _CHANNEL_MARKS.sub("", "".join(final)).strip(), _CHANNEL_MARKS.sub("", thinking).strip()
    thoughts, start = [], 0
    while block := _LEADING.match(text, start):
        thoughts.append(block[block.lastindex or 0].strip())
        start = block.end()
    if thoughts:
        return text[start:].strip(), "\n".join(thoughts)
    for opening, closing in _THINKING_MARKS.items():
        # Between two spaces, a lone mark is only being talked about.
        if closing in text and (opening in text or f" {closing} " not in text):
            thinking, _, rest = text.partition(closing)
            before, opened, thought = thinking.partition(opening)
            return ((before + rest).strip(), thought.strip()) if opened else (rest.strip(), thinking.strip())
    return text, None


def assistant_texts(transcript: Iterable[Message], *, replies_only: bool = False) -> list[str]:
    """What the assistant said. `replies_only` keeps just the last text of each turn."""
    turns: list[list[str]] = [[]]
    for message in transcript:
        if message.role == "user":
            turns.append([])
        elif message.role == "assistant":
            turns[-1] += message.texts
    return [text for turn in turns for text in (turn[-1:] if replies_only else turn)]


def tool_calls_in(transcript: Iterable[Message]) -> list[ToolCall]:
    return [call for message in transcript for call in message.tool_calls]


def call_text(call: ToolCall) -> str:
    return f"{call['name']}({as_text(call['arguments'])})"


@dataclass(slots=True)
class Step:
    """Something that was said, a call with its result, or a result whose call is not known."""

    role: str
    text: str = ""
    call: ToolCall | None = None
    result: str | None = None


def transcript_steps(transcript: Iterable[Message]) -> list[Step]:
    steps: list[Step] = []
    waiting: list[tuple[ToolUse, Step]] = []
    for message in transcript:
        if message.role != "tool" and message.text:
            steps.append(Step(message.role, message.text))
        for part in message.parts:
            if isinstance(part, ToolUse):
                steps.append(Step(message.role, call=part.call))
                waiting.append((part, steps[-1]))
            elif isinstance(part, ToolResult):
                if (index := _call_of(part, [use for use, _ in waiting])) is None:
                    steps.append(Step("tool", result=part.text))
                else:
                    waiting.pop(index)[1].result = part.text
        if message.role == "user" and not message.has(ToolResult):
            waiting.clear()
    return steps


def transcript_text(transcript: Iterable[Message]) -> str:
    """A line for each message, for a person or a judge to read. Each tool result stands under its call."""
    messages = list(transcript)
    if not any(message.has(ToolUse) for message in messages):
        return "\n".join(f"{message.role}: {message.text}" for message in messages)
    lines = []
    for step in transcript_steps(messages):
        if step.call:
            lines += [
                f"{step.role} calls {call_text(step.call)}",
                f"→ {'(no result)' if step.result is None else step.result}",
            ]
        else:
            lines.append(
                f"{step.role}: {step.text}" if step.text else f"tool, to a call that is not known: {step.result}"
            )
    # Indented, so that no text can pass for a call or a result.
    return "\n".join("\n    ".join(line.splitlines()) for line in lines)


def _call_of(result: ToolResult, calls: list[ToolUse]) -> int | None:
    """By id, else by name, and among equals in their order."""
    by_id = result.call_id and any(use.id for use in calls)
    fits = (use.id == result.call_id if by_id else result.name in (None, use.call["name"]) for use in calls)
    return next((index for index, fit in enumerate(fits) if fit), None)
