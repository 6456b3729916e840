"""A model as a system: its prompt, and its loop of tool calls."""

import re
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import orjson
from pydantic import Field, PlainValidator

from assay.core.answers import Answer
from assay.core.files.yaml_text import load_yaml, untyped
from assay.core.transcript import (
    RawMessage,
    ToolCall,
)
from assay.evals.calls.caller import CallSession
from assay.evals.calls.model import ModelClient, ModelConfig
from assay.evals.calls.reply import SignedThinking
from assay.evals.cases.case import Case
from assay.evals.scorer import Setup
from assay.evals.sources import Sources
from assay.evals.systems.base import LiveSystem, Responder
from assay.evals.systems.conversation import converse
from assay.evals.systems.toolbox import Toolbox, Tools
from assay.evals.templates import Template
from assay.evals.usercode.functions import CodeChanged, FunctionError

_FILE_NAME = re.compile(r"[^\n{}:?]+\.(j2|jinja2?|txt|md|prompt|tmpl|ya?ml|json)", re.IGNORECASE)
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
        if isinstance(written, str) and _FILE_NAME.fullmatch(written) and written.endswith((".yaml", ".yml", ".json")):
            written = _text_or_messages(load_yaml(sources.text(written), written).data)
        messages = [{"role": "user", "content": written}] if isinstance(written, str) else written or []
        self._messages = [(message, Template(_text_of(message["content"], sources), sources)) for message in messages]
        self._asks = bool(messages) and messages[-1]["role"] not in ("system", "developer")
        if self._asks and not any(template.variables for _, template in self._messages):
            raise ValueError("the prompt uses nothing of a case, so all would be asked the same. Add {{ input }}.")

    def messages(self, case: Case) -> list[RawMessage]:
        """A prompt of system messages is followed by the input. Any other takes the place of its last message."""
        given = case.messages
        rendered = [{**message, "content": template.render(case)} for message, template in self._messages]
        if not self._asks:
            return rendered + given
        leading = next(index for index, message in enumerate(rendered) if message["role"] in ("user", "assistant"))
        return rendered[:leading] + given[:-1] + rendered[leading:]


def _text_of(content: str, sources: Sources) -> str:
    return sources.text(content) if _FILE_NAME.fullmatch(content) else content


class ModelSystem(ModelConfig, LiveSystem):
    prompt: WrittenPrompt | None = Field(None, description="A Jinja template: text, messages, or a file of either.")
    tools: Tools = Field([], description="Tools that it may call, or a file of them.")
    max_rounds: int = Field(10, ge=1, le=100, description="Calls to the model in one turn, where it uses tools.")

    _prompt: Prompt
    _toolbox: Toolbox | None

    def prepare(self, setup: Setup) -> None:
        self._prompt = Prompt(self.prompt, setup.sources)
        for case in setup.cases if self.prompt else ():
            self._prompt.messages(case)
        if self.tools and "tools" in self.params:
            raise ValueError("it has tools both in `tools` and in `params`. Move them all to `tools`.")
        self._toolbox = Toolbox(self.tools, setup) if self.tools else None

    def messages(self, case: Case) -> list[RawMessage]:
        return self._prompt.messages(case)

    def connect(self, name: str, session: CallSession) -> Responder:
        client = ModelClient(name, self, session)
        return Responder(client.caller, partial(self._answer, client))

    async def _answer(self, client: ModelClient, case: Case) -> Answer:
        if self.tools or case.turns:
            loop = ToolLoop(self, client, self._toolbox, case)
            return replace(await converse(loop.as_asked, loop.take_turn), state=loop.state)
        return await client.ask(self.messages(case))


class ToolLoop:
    """One trial of a model. In each turn it is asked until it stops calling tools."""

    def __init__(self, system: ModelSystem, client: ModelClient, toolbox: Toolbox | None, case: Case) -> None:
        self._system, self._client, self._toolbox = system, client, toolbox
        self.state = toolbox.first_state(case) if toolbox else None
        # The transcript starts with the question as the prompt words it, without the prompt's own examples.
        self._prompt, self._input_length = system.messages(case), len(case.messages)
        question = next((m for m in reversed(self._prompt) if m["role"] == "user"), case.messages[-1])
        self.as_asked = case.model_copy(update={"input": [*case.messages[:-1], question]})
        self._signed = SignedThinking()

    async def take_turn(self, transcript: list[RawMessage]) -> list[Answer]:
        toolbox, replies = self._toolbox, []
        offered = {"tools": toolbox.definitions} if toolbox else {}
        for _ in range(self._system.max_rounds):
            sent = self._prompt + transcript[self._input_length :]
            replies.append(reply := await self._client.ask(sent, self._signed, **offered))
            if reply.status == "error":
                return replies
            if not (toolbox and reply.tool_calls):
                transcript.append({"role": "assistant", "content": reply.text})
                return replies
            # Ids of our own, since models repeat theirs. Nine letters and digits is the strictest form in use.
            calls = {f"c{len(sent):04}{n:04}": call for n, call in enumerate(reply.tool_calls)}
            written = [_written(call_id, call) for call_id, call in calls.items()]
            transcript.append({"role": "assistant", "content": reply.text or None, "tool_calls": written})
            if reply.status == "truncated" or not toolbox.can_answer(reply.tool_calls):
                return replies
            for call_id, call in calls.items():
                try:
                    result = await toolbox.result(call, self.state, self._system.timeout)
                except (FunctionError, CodeChanged, TimeoutError) as error:
                    cause = error.report if isinstance(error, FunctionError) else str(error) or "it ran out of time."
                    return [*replies, Answer.failed(f"the tool {call['name']} failed: {cause}")]
                transcript.append({"role": "tool", "tool_call_id": call_id, "content": result})
        # It never came to an answer, which is the model's failure and no missing result.
        replies[-1].status = "truncated"
        return replies


def _written(call_id: str, call: ToolCall) -> RawMessage:
    # Servers refuse a history with arguments that aren't a JSON object. The answer's `tool_calls` keeps them.
    arguments = orjson.dumps(call["arguments"] if isinstance(call["arguments"], dict) else {}).decode()
    return {"id": call_id, "type": "function", "function": {"name": call["name"], "arguments": arguments}}
