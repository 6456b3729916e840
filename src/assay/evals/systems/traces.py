"""An answer from the spans of one request, in OpenTelemetry's GenAI conventions or those of OpenInference."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from assay.core.files.cells import as_structure, as_text
from assay.core.messages import Message, RawMessage, ToolResult, ToolUse
from assay.core.transcript import read_message, read_tool_call, require_known
from assay.evals.calls.prices import Usage, totals
from assay.evals.cases.case import Case
from assay.evals.systems.conversation import TRACED
from assay.evals.systems.frameworks import stated_and_implied

NO_TEXT = (
    "the trace holds no text. Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY in the app, "
    "and unset TRACELOOP_TRACE_CONTENT and any OPENINFERENCE_HIDE_ variable"
)
_CUT = "a span has dropped attributes. Raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT in the app"
_KINDS = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "llm"), "model"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("retrieval", "retriever", "reranker"), "retrieval"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow", "agent", "chain"), "agent"),
}
_TOOL_NAMES = ("gen_ai.tool.name", "tool.name")
_HIDDEN = "__REDACTED__"
_TOKENS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    ("gen_ai.usage.cache_read.input_tokens", "llm.token_count.prompt_details.cache_read"),
    (
        *("gen_ai.usage.cache_write.input_tokens", "gen_ai.usage.cache_creation.input_tokens"),
        "llm.token_count.prompt_details.cache_write",
    ),
)


@dataclass(eq=False)
class Span:
    trace_id: str
    id: str
    parent: str | None
    # The instrumentation that made it.
    scope: str
    # In nanoseconds.
    start: int
    end: int | None
    attributes: dict[str, Any]
    is_cut: bool = False
    error: str | None = None
    # Whether it is where a request entered the app.
    is_root: bool = False
    name: str = field(default="", repr=False)

    def first(self, *names: str) -> Any:
        return next((value for name in names if (value := self.attributes.get(name)) not in (None, _HIDDEN)), None)

    @cached_property
    def kind(self) -> str | None:
        return _KINDS.get(
            as_text(self.first("openinference.span.kind", "gen_ai.operation.name", "llm.request.type")).lower()
        )

    def listed(self, prefix: str) -> list[dict[str, Any]]:
        return _unflattened(self.attributes, prefix)

    @cached_property
    def inputs(self) -> list[Message]:
        return self._messages("input", "prompt")

    @cached_property
    def outputs(self) -> list[Message]:
        return self._messages("output", "completion")

    def _messages(self, side: str, old_name: str) -> list[Message]:
        given = as_structure(self.first(f"gen_ai.{side}.messages"))
        flat = self.listed(f"llm.{side}_messages") or self.listed(f"gen_ai.{old_name}")
        if any(_HIDDEN in message.values() for message in flat):
            return []
        raw = given if isinstance(given, list) else map(_from_flat, flat)
        return [read_message({"role": "assistant"} | message) for message in raw if isinstance(message, dict)]

    @property
    def served_model(self) -> str | None:
        return as_text(self.first("gen_ai.response.model", "llm.response.model_name", "llm.model_name")) or None

    @property
    def usage(self) -> Usage:
        tokens = [None if (count := self.first(*names)) is None else int(count) for names in _TOKENS]
        model, cost = self.served_model or self.first("gen_ai.request.model"), self.first("llm.cost.total")
        return Usage(model, tokens[0], tokens[1], tokens[2], tokens[3], None if cost is None else float(cost))

    @property
    def ending(self) -> str | None:
        reasons = as_structure(self.first("gen_ai.response.finish_reasons", "llm.finish_reason"))
        if not reasons and isinstance(said := as_structure(self.first("gen_ai.output.messages")), list):
            reasons = [message.get("finish_reason") for message in said]
        return (reasons[0] if reasons else None) if isinstance(reasons, list) else reasons

    def text(self, side: str) -> str | None:
        """What an agent's span got or gave. Of JSON with one text in it, that text; of messages, nothing."""
        given = as_structure(written := self.first(f"{side}.value", f"traceloop.entity.{side}"))
        if isinstance(given, dict) and len(given) == 1 and isinstance(only := next(iter(given.values())), str):
            return only
        is_messages = isinstance(given, dict | list) and any(
            key in as_text(written) for key in ('"messages"', '"role"')
        )
        return None if written is None or is_messages else as_text(written)


def _unflattened(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """`prefix.N.key` as a list of objects."""
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for name, value in attributes.items():
        if name.startswith(f"{prefix}."):
            number, _, key = name[len(prefix) + 1 :].partition(".")
            if number.isdecimal():
                items[int(number)][key.partition(".")[2] if key.startswith(_WRAPPERS) else key] = value
    return [items[number] for number in sorted(items)]


_WRAPPERS = ("message.", "message_content.", "tool_call.", "document.")


def _from_flat(flat: dict[str, Any]) -> RawMessage:
    parts = [part.get("text") for part in _unflattened(flat, "contents") if part.get("type") != "reasoning"]
    calls = [
        {key.removeprefix("function."): value for key, value in call.items()}
        for call in _unflattened(flat, "tool_calls")
    ]
    calls += (
        [{"name": flat["function_call_name"], "arguments": flat.get("function_call_arguments_json")}]
        if "function_call_name" in flat
        else []
    )
    content = flat.get("content") or "".join(filter(None, parts))
    return {"content": content, "tool_calls": calls} | {
        key: flat[key] for key in ("role", "tool_call_id") if key in flat
    }


class Trace:
    def __init__(self, spans: Iterable[Span]) -> None:
        self._by_id = {span.id: span for span in spans}
        self.spans = sorted(self._by_id.values(), key=lambda span: span.start)

    def _above(self, span: Span) -> Iterator[Span]:
        for _ in self.spans:
            if span.parent not in self._by_id:
                return
            yield (span := self._by_id[span.parent or ""])

    def _of(self, kind: str) -> list[Span]:
        return [span for span in self.spans if span.kind == kind]

    @cached_property
    def model_calls(self) -> list[Span]:
        """Where two instrumentations wrap one call, the span that says more stands for it."""
        calls = self._of("model")
        for outer in list(calls) if len(calls) > 1 else ():
            inner = [span for span in calls if span is not outer and self._repeats(span, outer)]
            if inner and outer in calls:
                says_more = all(span.outputs and span.usage.input_tokens for span in inner) or not outer.outputs
                calls = [span for span in calls if span not in ([outer] if says_more else inner)]
        return calls

    def _repeats(self, inner: Span, outer: Span) -> bool:
        if not (outer.start <= inner.start and (inner.end or 0) <= (outer.end or 0)):
            return False
        one, other = inner.usage, outer.usage
        is_alike = (one.input_tokens, one.output_tokens) == (other.input_tokens, other.output_tokens)
        return outer in self._above(inner) or (inner.scope != outer.scope and is_alike)

    @property
    def fault(self) -> str | None:
        """Why its tool calls can't be known."""
        if any(span.is_cut for span in self.model_calls):
            return _CUT
        answered = [span for span in self.model_calls if not span.error and (span.inputs or span.usage.output_tokens)]
        is_silent = any(not span.outputs and not span.inputs for span in answered) or (
            answered and not any(s.outputs for s in answered)
        )
        return NO_TEXT if is_silent else None

    def tool_messages(self) -> list[RawMessage]:
        """Each call once, though a model's span, the tool's own and every later model's span may hold it."""
        uses: list[tuple[int, ToolUse, str | None]] = []
        # A handoff has a span beside that of the tool call which made it.
        unmatched = [
            tool for tool in self._of("tool") if tool.first(*_TOOL_NAMES) or not tool.name.startswith("handoff")
        ]
        for index, span in enumerate(self.model_calls):
            require_known(span.outputs)
            for use in (part for message in span.outputs for part in message.parts if isinstance(part, ToolUse)):
                later = [
                    tool
                    for tool in unmatched
                    if tool.start >= span.start and _use_of(tool).call["name"] == use.call["name"]
                ]
                ran = min(
                    later, key=lambda tool: (_use_of(tool).id != use.id, _use_of(tool).call != use.call), default=None
                )
                unmatched = [tool for tool in unmatched if tool is not ran]
                uses.append((span.start, use, self._result(use, index) or (_result_of(ran) if ran else None)))
        uses += [(tool.start, _use_of(tool), _result_of(tool)) for tool in unmatched if not self._is_wrapped(tool)]
        messages: list[RawMessage] = []
        for number, (_, use, result) in enumerate(sorted(uses, key=lambda each: each[0]), 1):
            messages.append(
                {"role": "assistant", "content": None, "tool_calls": [{"id": f"{TRACED}{number}", **use.call}]}
            )
            messages += (
                [] if result is None else [{"role": "tool", "tool_call_id": f"{TRACED}{number}", "content": result}]
            )
        return messages

    def _is_wrapped(self, tool: Span) -> bool:
        name = _use_of(tool).call["name"]
        return any(span.kind == "tool" and _use_of(span).call["name"] == name for span in self._above(tool))

    def _result(self, use: ToolUse, index: int) -> str | None:
        for span in self.model_calls[index + 1 :] if use.id else ():
            for part in reversed([part for message in span.inputs for part in message.parts]):
                if isinstance(part, ToolResult) and part.call_id == use.id:
                    return part.text
        return None

    def passages(self) -> list[Any] | None:
        """What a reranker kept, or else all that was retrieved."""
        spans = self._of("retrieval")
        found = [document for span in spans for document in span.listed("reranker.output_documents")]
        for span in () if found else spans:
            given = as_structure(span.first("gen_ai.retrieval.documents"))
            found += given if isinstance(given, list) else span.listed("retrieval.documents")
        passages = {(each.get("id"), each.get("content") or each.get("text") or ""): None for each in found}
        is_known = passages and all(text != _HIDDEN for _, text in passages)
        return [{"id": key, "text": text} for key, text in passages] if is_known else None

    def facts(self) -> dict[str, Any]:
        """An agent's span repeats the tokens of its model calls, so it counts only where there are none."""
        agents = [span for span in self._of("agent") if span.usage.input_tokens][:1]
        calls = [span for span in self.model_calls if span.usage.input_tokens or (span.end and span.outputs)] or agents
        served = next(filter(None, (span.served_model for span in reversed(calls))), None)
        row = {"trace_id": self.spans[0].trace_id, "served_model": served, "context": self.passages()}
        return {
            name: value for name, value in (row | totals([span.usage for span in calls])).items() if value is not None
        }

    def last_reply(self) -> tuple[str | None, str | None]:
        """The last model call's text, and how it ended. Further output messages are other choices."""
        last = max((span for span in self.model_calls if span.outputs), key=lambda span: span.end or 0, default=None)
        said = next((message.text for message in last.outputs if message.text), "") if last else None
        return said, last.ending if last else None

    def request(self) -> dict[str, Any]:
        """The whole request as a reported row. Raises ValueError where the trace doesn't tell it."""
        if self.fault:
            raise ValueError(self.fault)
        outermost = [span for span in self.spans if span.kind in ("agent", None)]
        asked = [message.text for span in self.model_calls[:1] for message in span.inputs if message.role == "user"]
        top = next((span for span in outermost if span.first("input.value", "traceloop.entity.input")), None)
        if top and any(top not in self._above(span) for span in self.model_calls):
            top = None
        said, _ = self.last_reply()
        output = top.text("output") if top else None
        given = (top and top.text("input")) or next(reversed(asked), None)
        error = next((span.error for span in self.spans if span.is_root and span.error), None)
        last = self.model_calls[-1] if self.model_calls else None
        error = error or (last.error if last and output is None else None)
        if given is None or (output is None and said is None and not error):
            raise ValueError(NO_TEXT)
        output = said if output is None else output
        row = _told_by(self, output) | {"output": output}
        ends = [span.end for span in self.spans if span.end]
        row |= {"input": given, "latency": (max(ends) - self.spans[0].start) / 1e9 if ends else None}
        return {name: value for name, value in (row | {"error": error}).items() if value is not None}


def _use_of(tool: Span) -> ToolUse:
    name = tool.first(*_TOOL_NAMES) or tool.name or "(unnamed)"
    arguments = tool.first("gen_ai.tool.call.arguments", "tool_arguments", "input.value")
    return ToolUse(read_tool_call({"name": name, "arguments": arguments}), tool.first("gen_ai.tool.call.id", "tool.id"))


def _result_of(tool: Span) -> str | None:
    result = tool.first("gen_ai.tool.call.result", "tool_response", "output.value")
    return (tool.error and f"Error: {tool.error}") if result is None else as_text(result)


def _told_by(trace: Trace, output: Any) -> dict[str, Any]:
    """What spans tell of an answer. Texts between the calls are left out, since users never see them."""
    facts, (said, ending) = trace.facts(), trace.last_reply()
    if ending and said and said == output:
        facts["finish_reason"] = ending
    if not trace.fault and (trace.model_calls or any(span.kind == "tool" for span in trace.spans)):
        messages = trace.tool_messages()
        reply = [{"role": "assistant", "content": as_text(output)}] if output is not None else []
        facts["messages"] = messages + reply
        # The app's own messages may lack calls, such as those of an agent that it called as a tool.
        facts["tool_calls"] = [call for message in messages for call in read_message(message).tool_calls]
    return facts


def with_spans(returned: Any, spans: list[dict[str, Any]], case: Case) -> dict[str, Any]:
    """A function's answer as a row. What it states outranks its spans, which outrank what its messages imply."""
    stated, implied = stated_and_implied(returned, case)
    try:
        told = _told_by(Trace(Span(**span) for span in spans), stated.get("output"))
    except (ValueError, TypeError, AttributeError) as error:
        return stated | {"error": f"the app's spans can't be read: {error}"}
    # Tokens that the app counts itself are priced as it counts them.
    told = {name: value for name, value in told.items() if not (name == "cost" and "input_tokens" in stated)}
    return implied | told | {name: value for name, value in stated.items() if value is not None}
