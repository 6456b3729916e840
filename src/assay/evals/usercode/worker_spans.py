"""Collects the OpenTelemetry spans that each call of an app makes. Like the worker, it needs only the standard library.

An app need not make its tracer provider the global one, so spans are noticed where the SDK starts them.
"""

from __future__ import annotations

import contextvars
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import wraps
from typing import Any

_AI = ("gen_ai.", "openinference.")
_current: contextvars.ContextVar[Capture | None] = contextvars.ContextVar("assay_capture", default=None)
# By trace id.
_open: dict[int, Capture] = {}
_is_hooked = False


class Capture:
    def __init__(self) -> None:
        self.trace_id = random.SystemRandom().getrandbits(128) | 1
        self.context = contextvars.copy_context()
        self.spans: list[Any] = []
        # Those that began during this call and another, and name neither.
        self.strays: list[Any] = []

    def enter(self) -> tuple[Any, Any]:
        """A sampled parent gives the call one trace, of which a sampler that follows parents drops nothing."""
        api, context = sys.modules["opentelemetry.trace"], sys.modules["opentelemetry.context"]
        parent = api.SpanContext(self.trace_id, self.trace_id >> 64 | 1, True, api.TraceFlags(api.TraceFlags.SAMPLED))
        return context.attach(api.set_span_in_context(api.NonRecordingSpan(parent))), _current.set(self)

    def run(self, function: Any, /, *arguments: Any, **options: Any) -> Any:
        """In a pool's thread, which goes on to work for other calls."""
        attached, token = self.enter()
        try:
            return function(*arguments, **options)
        finally:
            _current.reset(token)
            sys.modules["opentelemetry.context"].detach(attached)

    def end(self) -> dict[str, Any]:
        """What a reply gains."""
        _open.pop(self.trace_id, None)
        if any(map(_is_of_ai, self.strays)):
            return {"has_strays": True}
        return {"spans": list(map(_plain, self.spans))} if any(map(_is_of_ai, self.spans)) else {}


def begin() -> Capture | None:
    """None where the app has not loaded the SDK."""
    sdk = sys.modules.get("opentelemetry.sdk.trace")
    if not hasattr(sdk, "TracerProvider"):
        return None
    _hook(sdk)
    capture = Capture()
    _open[capture.trace_id] = capture
    capture.context.run(capture.enter)
    return capture


def _hook(sdk: Any) -> None:
    global _is_hooked
    if _is_hooked:
        return
    _is_hooked, start, submit = True, sdk.Span.start, ThreadPoolExecutor.submit

    @wraps(start)
    def noticed(span: Any, *arguments: Any, **options: Any) -> Any:
        owner, others = _open.get(span.get_span_context().trace_id) or _current.get(), list(_open.values())
        if owner in others or len(others) == 1:
            (owner if owner and owner in others else others[0]).spans.append(span)
        else:
            for capture in others:
                capture.strays.append(span)
        return start(span, *arguments, **options)

    def submitted(pool: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
        if capture := _current.get():
            return submit(pool, capture.run, function, *arguments, **options)
        return submit(pool, function, *arguments, **options)

    sdk.Span.start, ThreadPoolExecutor.submit = noticed, submitted  # type: ignore[method-assign]


def _is_of_ai(span: Any) -> bool:
    return any(name.startswith(_AI) for name in span.attributes or ())


def _plain(span: Any) -> dict[str, Any]:
    context = span.get_span_context()
    attributes = dict(span.attributes or ()) if _is_of_ai(span) else {}
    return {
        "trace_id": f"{context.trace_id:032x}",
        "id": f"{context.span_id:016x}",
        "parent": span.parent and f"{span.parent.span_id:016x}",
        "name": span.name,
        "scope": getattr(span.instrumentation_scope, "name", ""),
        "start": span.start_time,
        "end": span.end_time,
        "attributes": {name: value for name, value in attributes.items() if not isinstance(value, bytes)},
        "is_cut": bool(span.dropped_attributes),
    }
