"""Streamed replies, as server-sent events or a JSON object a line, joined into one reported row."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from assay.core.files.cells import as_text
from assay.core.files.paths import value_at
from assay.core.masking import excerpt
from assay.evals.calls.http import Received
from assay.evals.systems.reported import failure_in, read_failure

# Whatever content type they come under.
_EVENTS = re.compile(rb"\s*+(?::.*+\s++)*+(?:(?:event|id|retry):.*+\s++)*+data:.*+\r?\n(?:\r?\n|data:)")
_LINES = re.compile(rb"\s*+\{.*\}\r?\n\s*+\{")
_VERCEL = re.compile(rb'(?:f:\{|0:").*+\n[0-9a-z]:')
_LINE = re.compile(rb"([^\r\n]*+)(\r\n|\r|\n|\Z)")
# Events of these names hold no text of the answer.
_SILENT = {"ping", "keepalive", "keep-alive", "heartbeat", "open", "start", "done", "end", "close"}
_USUAL_OUTPUTS = ("choices.0.delta.content", "output")
# How a stream says that it has ended. Where one of these keys occurs, some event must fill it.
_ENDINGS = (
    *("choices.0.finish_reason", "finish_reason", "finishReason", "candidates.0.finishReason"),
    *("delta.stop_reason", "message.stop_reason", "stop_reason", "done_reason"),
)
# Where the first kind of event has come, the second must too.
_PAIRS = {
    "message_start": "message_stop",
    "response.created": "response.completed",
    "run_started": "run_finished",
    "text-start": "text-end",
    "workflow_started": "workflow_finished",
}
_FAILURE = re.compile(r"(?!.*tool).*(?:error|failed|abort|cancel)")
# Kinds of event whose text is no part of the answer, though it may stand at the same path.
_ASIDE = re.compile(r"reasoning|thinking|thought|tool|function_call")
_LISTS = ("context", "tool_calls", "messages")
_ABSENT = object()


@dataclass(slots=True)
class _Event:
    name: str
    text: str
    # The length of the reply up to its end.
    end: int
    data: Any = _ABSENT

    @property
    def kind(self) -> str:
        data = self.data if isinstance(self.data, dict) else {}
        return as_text(data.get("type") or data.get("event") or self.name).lower()

    def at(self, path: str) -> Any:
        try:
            return value_at(path, self.data) if isinstance(self.data, dict | list) else _ABSENT
        except LookupError:
            return _ABSENT


def is_stream(reply: Received) -> bool:
    start = bytes(reply.content[:100_000]).removeprefix(b"\xef\xbb\xbf")
    return reply.is_stream or any(form.match(start) for form in (_EVENTS, _LINES, _VERCEL))


def _events(reply: Received) -> Iterator[_Event]:
    content = bytes(reply.content).removeprefix(b"\xef\xbb\xbf")
    is_events = reply.content_type == "text/event-stream" or _EVENTS.match(content[:100_000])
    name, lines = "", list[str]()
    for line in _LINE.finditer(content):
        text = line[1].decode(errors="replace")
        field, _, value = text.partition(":")
        if not is_events:
            yield from [_Event("", text, line.end())] if text.strip() else ()
        elif field == "data":
            lines.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip().lower()
        elif not text:
            yield from [_Event(name, "\n".join(lines), line.end())] if lines or name else ()
            name, lines = "", []
        elif field not in ("", "id", "retry"):
            # A browser would drop it, and with it whatever text the service failed to mark as data.
            yield _Event("error", f"it has a line that belongs to no event: {text}", line.end())


def read_stream(reply: Received, paths: Mapping[str, str]) -> tuple[dict[str, Any], float | None]:
    """The row, and the seconds until its first text. A stream that is not whole gives a row with an `error`."""
    if _VERCEL.match(reply.content[:100_000]):
        return {"error": "the reply is in Vercel's older data stream format. Ask for server-sent events."}, None
    every = list(_events(reply))
    events = [event for event in every if event.text.strip() != "[DONE]"]
    for event in events:
        with suppress(orjson.JSONDecodeError):
            event.data = orjson.loads(event.text)
    row: dict[str, Any] = {}
    for name, path in {"tool_calls": "choices.0.delta.tool_calls", **paths}.items():
        found = [value for event in events if name != "output" and (value := event.at(path)) not in (_ABSENT, None)]
        if found:
            row[name] = _joined_lists(found) if name in _LISTS else found[-1]
    pieces, fault = _pieces(events, paths.get("output"))
    row |= {"output": "".join(text for _, text in pieces)} if pieces else {}
    ending, cut = _ending(events, is_closed=len(events) < len(every))
    row |= {"finish_reason": row.get("finish_reason", ending)}
    fault = next(filter(None, map(_error_in, events)), None) or cut or fault
    if not pieces and not fault and not row.get("tool_calls") and not row.get("messages"):
        where = f'has text at "{paths["output"]}"' if "output" in paths else "has text where it is looked for"
        fault = f"no event {where}. Set `output` to its path in an event such as {excerpt(_typical(events), 160)}"
    first = next((event for event, text in pieces if text), None)
    return row | ({"error": fault} if fault else {}), reply.seconds_until(first.end) if first else None


def _typical(events: list[_Event]) -> str:
    return events[len(events) // 2].text if events else "(there were none)"


def _pieces(events: list[_Event], path: str | None) -> tuple[list[tuple[_Event, str]], str | None]:
    """The events that hold text, each with its text, and what is wrong with them."""
    events = [event for event in events if not _ASIDE.search(event.kind)]
    said = [event for event in events if event.name not in _SILENT and not _FAILURE.match(event.name)]
    if not path and not any(isinstance(event.data, dict) and event.data for event in said):
        if len({event.name or "message" for event in said}) > 1:
            return [], "its events have several names and plain text, so the answer can't be told from the rest"
        is_quoted = all(isinstance(event.data, str) for event in said)
        return [(event, event.data if is_quoted else event.text) for event in said], None
    usual = (each for each in _USUAL_OUTPUTS if any(event.at(each) is not _ABSENT for event in events))
    path = path or next(usual, _USUAL_OUTPUTS[0])
    found = [(event, value) for event in events if (value := event.at(path)) not in (_ABSENT, None)]
    pieces = [(event, as_text(value)) for event, value in found if not isinstance(value, dict | list)]
    if unread := next((event for event in said if event.data is _ABSENT and event.text.strip()), None):
        return pieces, f"an event is not whole JSON: {excerpt(unread.text, 160)}"
    # One object is a structured answer. Beside other pieces, it shows that the path stops short of the text.
    if len(found) == 1:
        return [(found[0][0], as_text(found[0][1]))], None
    return pieces, None if len(pieces) == len(found) else f'"{path}" holds no text in some events. Lengthen that path'


def _error_in(event: _Event) -> str | None:
    data = event.data if isinstance(event.data, dict) else {}
    kind = event.kind
    # Some wrap the outcome of the whole run in their last event.
    outcome = data["data"] if kind in _PAIRS.values() and isinstance(data.get("data"), dict) else None
    has_failed = (
        _FAILURE.match(kind)
        or _FAILURE.match(event.name)
        or (failure_in(data) and "tool" not in kind)
        or (outcome and read_failure(outcome))
        or event.text.startswith("[ERROR]")
    )
    return (
        f"the stream reports an error: {excerpt(as_text(data.get('error') or event.text), 300)}" if has_failed else None
    )


def _ending(events: list[_Event], *, is_closed: bool) -> tuple[str | None, str | None]:
    """How it says that it ended, and else whether it should have said so."""
    objects = [event for event in events if isinstance(event.data, dict)]
    kinds = {event.kind for event in objects}
    marked = (event for event in objects if "eason" in event.text)
    reasons = [reason for event in marked for path in _ENDINGS if (reason := event.at(path)) is not _ABSENT]
    if ending := next(filter(None, reversed(reasons)), "incomplete" if "response.incomplete" in kinds else None):
        return as_text(ending), None
    done = [event.data["done"] for event in objects if isinstance(event.data.get("done"), bool)]
    is_open = reasons or (done and not any(done)) or any(_PAIRS[k] not in kinds for k in kinds & _PAIRS.keys())
    return None, "the stream broke off before its last event" if is_open and not is_closed else None


def how_it_ended(reply: Any) -> dict[str, Any]:
    """The error or the finish reason of a whole reply, which no path need name."""
    whole = _Event("", "", 0, reply)
    reasons = (reason for path in _ENDINGS if (reason := whole.at(path)) not in (_ABSENT, None))
    found = {"error": whole.at("error"), "finish_reason": next(reasons, _ABSENT)}
    if not isinstance(reply, dict):
        return {}
    return {name: value for name, value in found.items() if value is not _ABSENT} | failure_in(reply)


def _joined_lists(parts: list[Any]) -> list[Any]:
    """OpenAI sends a tool call in fragments that share an `index`."""
    items: list[Any] = []
    begun: dict[int, dict[str, Any]] = {}
    for item in (item for part in parts for item in (part if isinstance(part, list) else [part])):
        if not (isinstance(item, dict) and "index" in item and isinstance(item.get("function"), dict)):
            items.append(item)
            continue
        if item["index"] not in begun or (item.get("id") and item["id"] != begun[item["index"]]["id"]):
            begun[item["index"]] = {"id": item.get("id"), "name": "", "arguments": ""}
            items.append(begun[item["index"]])
        for key in ("name", "arguments"):
            begun[item["index"]][key] += item["function"].get(key) or ""
    return items
