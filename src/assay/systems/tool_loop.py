"""A model's conversation: for each turn, it is asked until it stops calling tools."""

import orjson

from assay.answers import Answer, Message, ToolCall
from assay.calls.model import ModelClient
from assay.calls.signed_thinking import SignedThinking
from assay.cases.case import Case
from assay.systems.conversation import combined
from assay.systems.toolbox import Toolbox
from assay.usercode.functions import CodeChanged, FunctionError


class ToolLoop:
    """One trial."""

    def __init__(self, client: ModelClient, toolbox: Toolbox | None, max_rounds: int, timeout: float) -> None:
        self._client, self._toolbox, self._max_rounds, self._timeout = client, toolbox, max_rounds, timeout
        self._transcript: list[Message] = []
        self._replies: list[Answer] = []
        self._signed = SignedThinking()

    async def answer(self, case: Case, opening: list[Message]) -> Answer:
        state = self._toolbox.first_state(case) if self._toolbox else None
        for said in [opening, *([{"role": "user", "content": turn}] for turn in case.turns)]:
            self._transcript += said
            await self._take_turn(state)
            if self._replies[-1].status != "ok":
                break
        # The prompt's own examples are nothing that the model said.
        asked = [message for message in opening[:-1] if isinstance(case.input, list) and message in case.input]
        answer = combined(self._replies, [*asked, *self._transcript[len(opening) - 1 :]])
        answer.state = state
        return answer

    async def _take_turn(self, state: dict[str, object] | None) -> None:
        toolbox = self._toolbox
        offered = {"tools": toolbox.definitions} if toolbox else {}
        for _ in range(self._max_rounds):
            reply = await self._client.ask(self._transcript, self._signed, **offered)
            self._replies.append(reply)
            if reply.status == "error":
                return
            if not (toolbox and reply.tool_calls):
                self._transcript.append({"role": "assistant", "content": reply.text})
                return
            # Ids of our own, since models repeat theirs. Nine letters and digits is the strictest form in use.
            calls = {f"c{len(self._transcript):04}{n:04}": call for n, call in enumerate(reply.tool_calls)}
            written = [_written(call_id, call) for call_id, call in calls.items()]
            self._transcript.append({"role": "assistant", "content": reply.text or None, "tool_calls": written})
            if reply.status == "truncated" or not toolbox.can_answer(reply.tool_calls):
                return
            for call_id, call in calls.items():
                try:
                    result = await toolbox.result(call, state, self._timeout)
                except (FunctionError, CodeChanged, TimeoutError) as error:
                    cause = error.report if isinstance(error, FunctionError) else str(error) or "it ran out of time."
                    self._replies.append(Answer.failed(f"the tool {call['name']} failed: {cause}"))
                    return
                self._transcript.append({"role": "tool", "tool_call_id": call_id, "content": result})
        # It never came to an answer, which is the model's failure and no missing result.
        self._replies[-1].status = "truncated"


def _written(call_id: str, call: ToolCall) -> Message:
    # Servers refuse a history with arguments that aren't a JSON object. The answer's `tool_calls` keeps them.
    arguments = orjson.dumps(call["arguments"] if isinstance(call["arguments"], dict) else {}).decode()
    return {"id": call_id, "type": "function", "function": {"name": call["name"], "arguments": arguments}}
