"""A model as a system: its prompt, and its loop of tool calls."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import orjson
from pydantic import Field, PlainValidator

from assay.core.answers import Answer
from assay.core.files.yaml_text import load_yaml, untyped
from assay.core.messages import RawMessage, ToolCall
from assay.evals.calls.caller import CallSession
from assay.evals.calls.model import ModelClient, ModelConfig
from assay.evals.cases.attachments import with_attachments
from assay.evals.cases.case import Case
from assay.evals.scorer import Setup
from assay.evals.sources import Sources
from assay.evals.systems.base import LiveSystem, Responder
from assay.evals.systems.conversation import NextTurn, converse
from assay.evals.systems.toolbox import Toolbox, Tools
from assay.evals.templates import FILE_NAME, Template, text_or_file
from assay.evals.usercode.functions import CodeChanged, FunctionError

_NEVER_SENT = ("tool_calls", "function_call", "annotations", "refusal")
_ROLES = ("system", "developer", "user", "assistant")


def _text_or_messages(prompt: Any) -> Any:
    is_messages = isinstance(prompt, list) and prompt and all(_is_message(message) for message in prompt)
    if not isinstance(prompt, str) and not is_messages:
        raise ValueError("a prompt is text, a file's name, or messages such as [{role: user, content: '{{ input }}'}].")
    return untyped(prompt)


def _is_message(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in _ROLES and isinstance(message.get("content"), str)


WrittenPrompt = Annotated[Any, PlainValidator(_text_or_messages, json_schema_input_type=str | list[dict[str, Any]])]


class Prompt:
    def __init__(self, written: str | list[RawMessage] | None, sources: Sources) -> None:
        if isinstance(written, str) and FILE_NAME.fullmatch(written) and written.endswith((".yaml", ".yml", ".json")):
            written = _text_or_messages(load_yaml(sources.text(written), written).data)
        messages = [{"role": "user", "content": written}] if isinstance(written, str) else written or []
        self._messages = [
            (message, Template(text_or_file(message["content"], sources), sources)) for message in messages
        ]
        self._asks = bool(messages) and messages[-1]["role"] not in ("system", "developer")
        if self._asks and not any(template.variables for _, template in self._messages):
            raise ValueError("the prompt uses nothing of a case, so all would be asked the same. Add {{ input }}.")

    def needs_input(self) -> bool:
        return not self._asks or any("input" in template.variables for _, template in self._messages)

    def messages(self, case: Case) -> list[RawMessage]:
        """A prompt of system messages is followed by the input. Any other takes the place of its last message."""
        given = case.messages
        rendered = [{**message, "content": template.render(case)} for message, template in self._messages]
        if not self._asks:
            return rendered + given
        leading = next(index for index, message in enumerate(rendered) if message["role"] in ("user", "assistant"))
        return rendered[:leading] + given[:-1] + rendered[leading:]


class ModelSystem(ModelConfig, LiveSystem):
    """A hosted model, or one on an OpenAI-compatible server."""

    prompt: WrittenPrompt | None = Field(None, description="A Jinja template: text, messages, or a file of either.")
    tools: Tools = Field([], description="Tools that it may call, or a file of them.")
    max_rounds: int = Field(
        10, ge=1, le=100, description="The most calls to the model in one turn, where it uses tools."
    )

    _prompt: Prompt
    _toolbox: Toolbox | None

    def prepare(self, setup: Setup) -> None:
        self._prompt = Prompt(self.prompt, setup.sources)
        for case in setup.cases if self.prompt else ():
            self._prompt.messages(case)
        has_tools = self.tools or any(case.tools for case in setup.cases)
        if has_tools and "tools" in self.params:
            raise ValueError("it has tools both in `tools` and in `params`. Move them all to `tools`.")
        self._toolbox = Toolbox(self.tools, setup) if has_tools else None

    @property
    def has_templates(self) -> bool:
        return self.prompt is not None

    def needs_input(self) -> bool:
        return self._prompt.needs_input()

    def messages(self, case: Case) -> list[RawMessage]:
        return self._prompt.messages(case)

    def connect(self, name: str, session: CallSession) -> Responder:
        client = ModelClient(name, self, session)
        return Responder(client.caller, partial(self._answer, client))

    async def _answer(self, client: ModelClient, case: Case, user: NextTurn | None) -> Answer:
        toolbox = self._toolbox.for_case(case) if self._toolbox and (self.tools or case.tools) else None
        messages = self.messages(case)
        sent = await asyncio.to_thread(with_attachments, messages, case.attachments) if case.attachments else messages
        if toolbox or case.is_conversation:
            loop = ToolLoop(self, client, toolbox, case, sent)
            return replace(await converse(loop.as_asked, loop.take_turn, user), state=loop.state)
        return await client.ask(sent)


class ToolLoop:
    """One trial of a model. In each turn it is asked until it stops calling tools."""

    def __init__(
        self, system: ModelSystem, client: ModelClient, toolbox: Toolbox | None, case: Case, sent: list[RawMessage]
    ) -> None:
        self._system, self._client, self._toolbox = system, client, toolbox
        self.state = toolbox.first_state(case) if toolbox else None
        # The transcript starts with the question as the prompt words it, without the prompt's own examples.
        self._sent = list(sent)
        question = next((m for m in reversed(system.messages(case)) if m["role"] == "user"), case.messages[-1])
        self.as_asked = case.model_copy(update={"input": [*case.messages[:-1], question]})
        self._has_begun = False
        self._call_ids: set[str] = set()

    async def take_turn(self, transcript: list[RawMessage]) -> list[Answer]:
        """The transcript is stored and judged, so it has none of the reasoning that goes back to the model."""
        toolbox, replies = self._toolbox, []
        offered = {"tools": toolbox.definitions} if toolbox else {}
        self._sent += transcript[-1:] if self._has_begun else []
        self._has_begun = True
        for _ in range(self._system.max_rounds):
            reply = await self._client.converse(self._sent, **offered)
            replies.append(answer := reply.answer)
            if answer.status == "error":
                return replies
            *remarks, said = answer.messages or [{"role": "assistant", "content": answer.text}]
            calls = answer.tool_calls if toolbox and answer.tool_calls and not answer.is_declined else []
            # Ids of our own, since models repeat theirs. Nine letters and digits is the strictest form in use.
            own_ids = [f"c{len(self._sent):04}{number:04}" for number in range(len(calls))]
            if calls:
                written = list(map(_written, own_ids, calls, strict=True))
                said = {"role": "assistant", "content": answer.text or None, "tool_calls": written}
            transcript += [*remarks, said]
            sent_ids = self._send_back(reply.message, own_ids, calls)
            if not (toolbox and calls) or answer.status == "truncated" or not toolbox.can_answer(calls):
                return replies
            for own_id, sent_id, call in zip(own_ids, sent_ids, calls, strict=True):
                try:
                    result = await toolbox.result(call, self.state, self._system.timeout)
                except (FunctionError, CodeChanged, TimeoutError) as error:
                    cause = error.report if isinstance(error, FunctionError) else str(error) or "it ran out of time."
                    return [*replies, Answer.failed(f"the tool {call['name']} failed: {cause}")]
                transcript.append({"role": "tool", "tool_call_id": own_id, "content": result})
                self._sent.append({"role": "tool", "tool_call_id": sent_id, "content": result})
        # It never came to an answer, which is the model's failure and no missing result.
        replies[-1].status = "truncated"
        return replies

    def _send_back(self, message: RawMessage, own_ids: list[str], calls: list[ToolCall]) -> list[str]:
        """Add a reply to the next request as it came, mending only what a server would refuse. Gives its calls' ids."""
        back = {key: value for key, value in message.items() if value and key not in _NEVER_SENT}
        came: list[RawMessage] = message.get("tool_calls") or []
        written = []
        for own_id, call, given in zip(own_ids, calls, [*came, *[{}] * len(calls)], strict=False):
            call_id = given["id"] if given.get("id") and given["id"] not in self._call_ids else own_id
            self._call_ids.add(call_id)
            is_whole = isinstance(call["arguments"], dict) and (given.get("function") or {}).get("arguments")
            written.append(_written(call_id, call) | {k: v for k, v in given.items() if v and k not in ("id", "index")})
            written[-1] |= {} if is_whole else _written(call_id, call)
        back |= (
            {"tool_calls": written} if written else {"content": back.get("content") or message.get("refusal") or "…"}
        )
        self._sent.append({"content": None} | back)
        return [call["id"] for call in written]


def _written(call_id: str, call: ToolCall) -> RawMessage:
    # Servers refuse a history with arguments that aren't a JSON object. The answer's `tool_calls` keeps them.
    arguments = orjson.dumps(call["arguments"] if isinstance(call["arguments"], dict) else {}).decode()
    return {"id": call_id, "type": "function", "function": {"name": call["name"], "arguments": arguments}}
