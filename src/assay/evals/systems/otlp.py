"""Files of traces in OTLP JSON, as rows: one for each request."""

import re
from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import UTC, datetime
from itertools import chain
from pathlib import PurePath
from typing import Any

from assay.core.errors import InputError
from assay.core.files.row import Row
from assay.evals.systems.traces import NO_TEXT, Span, Trace

_HEX = re.compile(r"(?i)[0-9a-f]{16}|[0-9a-f]{32}")
_KEPT = (
    "gen_ai.",
    "openinference.",
    "llm.",
    "input.",
    "output.",
    "tool",
    "retrieval.",
    "reranker.",
    "traceloop.entity.",
)
# In a span's flags: its parent is in another process.
_REMOTE_PARENT = 0x200
_UNFINISHED = "the trace lacks its root span. If it is still being written, it is read once it is whole"

Spans = Callable[[Collection[str]], Iterable[Span]]


def holds_traces(row: Row) -> bool:
    return bool(row.cells.keys() & {"resourceSpans", "scopeSpans", "resourceLogs", "scopeLogs"})


def requests_in(rows: Iterator[Row], location: str, elsewhere: Spans = lambda _: ()) -> Iterator[Row]:
    """Rows of any other table pass as they are. `elsewhere` finds further spans of these traces in other files."""
    if (first := next(rows, None)) is None or not holds_traces(first):
        yield from chain([first] if first else [], rows)
        return
    name, traces = PurePath(location).name, defaultdict[str, list[Span]](list)
    for row in chain([first], rows):
        if row.fault:
            yield row
        for span in spans_in(row):
            traces[span.trace_id].append(span)
    if not traces:
        raise InputError(f"{name} holds events and no spans, so {NO_TEXT}.")
    # The file with a trace's root reads all of it.
    own = {key for key, spans in traces.items() if any(span.is_root for span in spans)}
    for span in elsewhere(traces.keys()):
        traces[span.trace_id].append(span)
    for key, spans in sorted(traces.items(), key=lambda item: min(span.start for span in item[1])):
        is_whole = any(span.is_root for span in spans)
        if any(span.kind for span in spans) and (key in own or not is_whole):
            yield _request(
                Trace(spans), Row({}, f"{name}, trace {key}", f"trace {key}", fault="" if is_whole else _UNFINISHED)
            )


def _request(trace: Trace, row: Row) -> Row:
    try:
        at = datetime.fromtimestamp(trace.spans[0].start / 1e9, UTC).isoformat()
        row.cells = {} if row.fault else trace.request() | {"at": at}
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        row.fault = str(error)
    row.text = row.spot if row.fault else ""
    return row


def spans_in(row: Row) -> Iterator[Span]:
    try:
        for resource in row.cells.get("resourceSpans") or [row.cells]:
            for scope in resource.get("scopeSpans") or ():
                for span in scope.get("spans") or ():
                    yield _span(span, (scope.get("scope") or {}).get("name", ""))
    except LookupError, TypeError, AttributeError, ValueError:
        raise InputError(f"{row.place}: a span is not as OTLP JSON has it. Export the traces again.") from None


def _span(raw: dict[str, Any], scope: str) -> Span:
    status, parent = raw.get("status") or {}, _id(raw.get("parentSpanId") or "")
    has_failed = status.get("code") in (2, "2", "STATUS_CODE_ERROR")
    is_entry = raw.get("kind") in (2, "SPAN_KIND_SERVER") or int(raw.get("flags") or 0) & _REMOTE_PARENT
    return Span(
        trace_id=_id(raw["traceId"]),
        id=_id(raw["spanId"]),
        parent=parent or None,
        scope=scope,
        start=int(raw["startTimeUnixNano"]),
        end=int(raw.get("endTimeUnixNano") or 0) or None,
        attributes=_pairs(pair for pair in raw.get("attributes") or () if pair["key"].startswith(_KEPT)),
        is_cut=bool(int(raw.get("droppedAttributesCount") or 0)),
        error=(status.get("message") or "its span ended in an error") if has_failed else None,
        is_root=bool(not parent or is_entry),
        name=raw.get("name", ""),
    )


def _id(text: str) -> str:
    """Protobuf's generic printer writes ids in base64."""
    return text.lower() if _HEX.fullmatch(text) else b64decode(text, validate=True).hex()


def _pairs(pairs: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return {pair["key"]: _value(pair.get("value") or {}) for pair in pairs}


def _value(value: dict[str, Any]) -> Any:
    if "arrayValue" in value:
        return [_value(item) for item in value["arrayValue"].get("values") or ()]
    if "kvlistValue" in value:
        return _pairs(value["kvlistValue"].get("values") or ())
    return int(value["intValue"]) if "intValue" in value else next(iter(value.values()), None)
