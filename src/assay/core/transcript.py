"""Reading messages in the shapes of providers and frameworks.

Those are OpenAI (Chat and Responses), Anthropic, Gemini, Bedrock, LangChain, pydantic-ai and Vercel.
Keys and types are matched without letter case, `_` and `-`, since most of these come in several spellings.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson

from assay.core.messages import (
    File,
    Message,
    Part,
    RawMessage,
    Refusal,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    ToolUse,
    Unread,
    split_thinking,
)

# By a message's role, or else by its type.
_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    **dict.fromkeys(("human", "request"), "user"),
    **dict.fromkeys(("model", "ai", "response"), "assistant"),
    "function": "tool",
}
_TEXTS = {"text", "inputtext", "outputtext", "summarytext", "userprompt", "retryprompt", "textcontent"}
_THINKING = {"thinking", "redactedthinking", "reasoning", "reasoningcontent", "redactedreasoning", "compaction"}
_CALLS = {"tooluse", "toolcall", "functioncall", "customtoolcall", "invalidtoolcall", "mcpapprovalrequest"}
_CALLS |= {"servertooluse", "servertoolcall", "mcptooluse", "mcpcall", "builtintoolcall"}
# Tools that a provider runs itself have a type in place of a name.
_BUILT_IN_CALL = re.compile(
    r"(web_search|file_search|tool_search|computer|code_interpreter|image_generation|local_shell|shell|apply_patch)_call"
)
_RESULT = re.compile(
    r"\w*(?:toolresult|toolreturn|calloutput)|(?:function|tool|(?:server)?toolcall)response|codeexecutionresult"
)
_FILES = {"image", "imageurl", "inputimage", "file", "inputfile", "document", "documenturl", "inlinedata", "filedata"}
_FILES |= {"audio", "inputaudio", "audiourl", "video", "videourl", "binary", "textplain", "containerupload"}
_FILES |= {"blob", "uri"}
# These hold nothing that was said or done.
_SILENT = {"cachepoint", "stepstart", "source", "sourceurl", "sourcedocument", "mcplisttools", "mcpapprovalresponse"}
_SILENT |= {"systemprompt", "instruction"}
# Gemini and Bedrock name a part by its one key, and may put these beside it.
_BESIDE = {"thought", "thoughtsignature", "mediaresolution", "videometadata", "partmetadata"}
_CALL_LISTS = ("toolcalls", "invalidtoolcalls", "toolinvocations", "toolcallchunks")
_MAY_HOLD_CALLS = re.compile(r"tool|function|action")
_MAY_BE_SAID = re.compile(
    r"(?!reason|think|thought|error|stop|finish|status)\w*(?:text|content|message|output|answer|reply|response|html|body)"
    r"(?<!context)"
)
_ARGUMENTS = ("arguments", "args", "kwargs", "input", "inputparameters", "parameters", "params", "toolinput", "action")
_RESULTS = ("content", "output", "result", "response", "errortext")
_IDS = ("toolcallid", "tooluseid", "callid", "id")
_ABOUT_A_CALL = re.compile(r"provider|metadata|extra|cache|caller|output|result|response")


@lru_cache(maxsize=1024)
def _fold(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")


def _folded(mapping: dict[str, Any]) -> dict[str, Any]:
    return {_fold(key): value for key, value in mapping.items() if value is not None}


def _first(fields: dict[str, Any], names: Iterable[str]) -> Any:
    return next((fields[name] for name in names if name in fields), None)


def read_transcript(messages: Iterable[RawMessage]) -> list[Message]:
    return [read_message(message) for message in messages]


def require_known(transcript: Iterable[Message]) -> None:
    """Raises ValueError for what could not be read, which might have been a call or a leak."""
    for number, message in enumerate(transcript, 1):
        for part in message.parts:
            if isinstance(part, Unread):
                raise ValueError(
                    f"message {number} has {part.what}, which is unknown. Write it as {{role, content, tool_calls}}"
                )


def read_message(raw: RawMessage) -> Message:
    role, content = raw.get("role"), raw.get("content")
    # Most messages are only text, and a run reads several for each answer.
    if type(content) is str and role in ("user", "assistant") and sum(map(bool, raw.values())) == 1 + bool(content):
        text, thinking = split_thinking(content) if role == "assistant" else (content, None)
        return Message(role, (Text(text),) if thinking is None else (Thinking(thinking), Text(text)))
    try:
        return _message(raw)
    except LookupError, TypeError, AttributeError, ValueError:
        return Message(str(raw.get("role", "assistant")), (Unread("a part or a tool call of a shape"),))


def _message(raw: RawMessage) -> Message:
    # LangChain's two ways to serialise a message.
    if "lc" in raw and "kwargs" in raw:
        raw = {"type": raw["id"][-1]} | raw["kwargs"]
    elif isinstance(raw.get("data"), dict) and "content" not in raw:
        raw = {"type": raw.get("type")} | raw["data"]
    fields = _folded(raw)
    named = _first(fields, ("role", "type", "kind"))
    role = _ROLES.get(_fold(named or "").removesuffix("chunk").removesuffix("message"))
    if role:
        parts = list(_body(fields, role, has_content="content" in raw))
    elif named and "role" not in fields:
        # The Responses API puts calls, results and reasoning beside the messages.
        role, parts = "assistant", list(_part(raw))
    else:
        return Message(str(named or "unknown"), (Unread(f'the role "{named}"' if named else "no role, a shape"),))
    said = [part for part in parts if not isinstance(part, ToolResult) and part != Text("")]
    if parts and not said and any(isinstance(part, ToolResult) for part in parts):
        role = "tool"
    return Message(role, tuple(_thinking_apart(parts) if role == "assistant" else parts))


def _body(fields: dict[str, Any], role: str, *, has_content: bool) -> Iterator[Part]:
    fields = _folded(fields.get("additionalkwargs") or {}) | {
        key: value for key, value in fields.items() if value != []
    }
    content = _first(fields, ("parts", "content"))
    parts = list(_content(content, is_result=role == "tool"))
    if role == "tool":
        texts = [part for part in parts if isinstance(part, Text)]
        parts = [part for part in parts if not isinstance(part, Text)]
        parts += (
            [ToolResult("".join(t.text for t in texts), fields.get("toolcallid"), fields.get("name"))]
            if texts or not parts
            else []
        )
    # LangChain and Vercel list a call both among the parts and beside them.
    seen = {part.id for part in parts if isinstance(part, ToolUse)} - {None}
    beside = [
        call
        for name in _CALL_LISTS
        if name != "toolcallchunks" or "toolcalls" not in fields
        for call in fields.get(name, ())
    ]
    beside += [fields["functioncall"]] if "functioncall" in fields and not beside else []
    parts += [use for call in beside if (use := _use(call)).id not in seen]
    parts += [Text(fields["audio"]["transcript"]), File("audio")] if "transcript" in fields.get("audio", ()) else []
    parts += [Refusal(fields["refusal"])] if fields.get("refusal") else []
    for key, value in fields.items():
        is_other = key not in (*_CALL_LISTS, "functioncall") and isinstance(value, list | dict) and value
        if is_other and _MAY_HOLD_CALLS.search(key):
            yield Unread(f'a key like "{key}"')
        elif (
            role == "assistant" and key != "content" and _MAY_BE_SAID.fullmatch(key) and _is_further_text(value, parts)
        ):
            yield Unread(f'text under a key like "{key}"')
    if not (parts or has_content or content is not None):
        yield Unread("no content, a shape")
    yield from parts


def _is_further_text(value: Any, parts: list[Part]) -> bool:
    said = "".join(part.text for part in parts if isinstance(part, Text))
    return isinstance(value, str) and value.strip() not in said


def _content(content: Any, *, is_result: bool = False) -> Iterator[Part]:
    for item in content if isinstance(content, list) else [] if content is None else [content]:
        parts = list(_part(item)) if isinstance(item, dict) else [Text(_written(item))]
        # A tool may give back any JSON.
        yield from [Text(_written(item))] if is_result and any(isinstance(p, Unread) for p in parts) else parts


def _part(raw: dict[str, Any]) -> Iterator[Part]:
    fields = _folded(raw)
    named = _first(fields, ("partkind", "type", "kind"))
    if named is None:
        keys = fields.keys() - _BESIDE
        if len(keys) != 1:
            yield from [Unread(f"a part with the keys {', '.join(sorted(keys))}")] if keys else ()
            return
        (named,) = keys
        fields = _folded(fields[named]) if isinstance(fields[named], dict) else fields
    kind = _fold(named)
    if kind in _THINKING or fields.get("thought") is True:
        yield Thinking(
            _text_within(_first(fields, ("thinking", "text", "reasoning", "reasoningtext", "summary", "content")))
        )
    elif kind in _TEXTS or kind in ("citationscontent", "guardcontent"):
        yield from _content(fields["text" if "text" in fields else "content"])
    elif kind == "refusal":
        yield Refusal(fields.get("refusal", ""))
    elif kind in _CALLS:
        yield _use(fields)
    elif built_in := _BUILT_IN_CALL.fullmatch(named):
        arguments = _first(fields, ("action", "operation", "arguments", "queries", "code"))
        yield ToolUse({"name": built_in[1], "arguments": arguments}, _first(fields, _IDS))
    elif kind == "executablecode":
        yield ToolUse({"name": "code_execution", "arguments": fields})
    elif _RESULT.fullmatch(kind) and "state" not in fields:
        yield _result(fields)
    elif kind in ("toolinvocation", "dynamictool") or (named.startswith("tool-") and "toolcallid" in fields):
        # Vercel's UI messages hold a call and its result in one part.
        fields = {"toolname": named.removeprefix("tool-")} | _folded(fields.get("toolinvocation") or fields)
        yield _use(fields)
        yield from [_result(fields)] if fields.keys() & _RESULTS else ()
    elif kind in _FILES:
        yield File(named)
    elif kind not in _SILENT and not named.startswith("data-"):
        yield Unread(f'a part of the type "{named}"')


def _result(fields: dict[str, Any]) -> ToolResult:
    return ToolResult(
        _text_within(_first(fields, _RESULTS)), _first(fields, _IDS), _first(fields, ("name", "toolname"))
    )


def _text_within(value: Any) -> str:
    if isinstance(value, list):
        return "".join(map(_text_within, value))
    if isinstance(value, dict) and value.keys() <= {"type", "text", "json", "value", "signature", "citations"}:
        return _written(_first(value, ("text", "json", "value")))
    return _written(value)


def _written(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else orjson.dumps(value).decode()


def _thinking_apart(parts: list[Part]) -> Iterator[Part]:
    for part in parts:
        text, thinking = split_thinking(part.text) if type(part) is Text else ("", None)
        yield from (part,) if thinking is None else (Thinking(thinking), Text(text))


def _use(call: Any) -> ToolUse:
    return ToolUse(read_tool_call(call), _first(_folded(call), _IDS) if isinstance(call, dict) else None)


def read_tool_call(call: Any) -> ToolCall:
    """A bare name, `{name, arguments}`, or any provider's form. Absent arguments are None.

    Raises ValueError where the name or the arguments stand under a key that is unknown.
    """
    if isinstance(call, str):
        return {"name": call, "arguments": None}
    fields = _folded(call)
    if isinstance(inner := _first(fields, ("function", "custom", "functioncall", "tooluse")), dict):
        fields = _folded(inner)
    name, arguments = _first(fields, ("name", "toolname", "tool")), _first(fields, _ARGUMENTS)
    unknown = [key for key, value in fields.items() if isinstance(value, dict) and not _ABOUT_A_CALL.search(key)]
    if not isinstance(name, str | int) or (arguments is None and unknown):
        raise ValueError("a tool call's name or arguments can't be found")
    if isinstance(arguments, str):
        # Arguments that are not JSON stay as the model wrote them, and match no expectation.
        with suppress(orjson.JSONDecodeError):
            arguments = orjson.loads(arguments or "{}")
    return {"name": str(name), "arguments": arguments}
