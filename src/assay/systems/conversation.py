"""A scripted conversation: the input, then each of the case's `turns`, as one answer."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from uuid import uuid4

from assay.answers import Answer, Message, message_text
from assay.calls.reply import tool_calls_in
from assay.cases.case import Case

Ask = Callable[[Case], Awaitable[Answer]]

TURN_VARIABLES = ("conversation_id", "last_message")
_SUMMED = ("input_tokens", "cached_tokens", "output_tokens", "cost", "latency")
_LAST_GIVEN = ("context", "state", "served_model")


def combined(replies: list[Answer], transcript: list[Message]) -> Answer:
    """The last reply, with the calls, tokens, cost and time of them all. A sum with an unknown part is unknown."""
    answer = replace(replies[-1], messages=[m for m in transcript if m["role"] not in ("system", "developer")])
    given = [reply for reply in replies if reply.status != "error"]
    for name in _SUMMED:
        parts = [getattr(reply, name) for reply in given]
        known = [part for part in parts if part is not None]
        # Providers leave the cached tokens out where there were none.
        setattr(answer, name, sum(known) if known and (known == parts or name == "cached_tokens") else None)
    for name in _LAST_GIVEN:
        setattr(answer, name, next((part for reply in given[::-1] if (part := getattr(reply, name)) is not None), None))
    if any(reply.tool_calls is not None for reply in replies):
        answer.tool_calls = [call for reply in replies for call in reply.tool_calls or ()]
    return answer


def at_turn(case: Case, so_far: str | list[Message], conversation_id: str) -> Case:
    turn = case.model_copy(update={"input": so_far})
    turn.variables = {"conversation_id": conversation_id, "last_message": turn.question, **case.variables}
    return turn


async def converse(ask: Ask, case: Case) -> Answer:
    """For a function or service. From the second turn on, its input is the conversation so far."""
    transcript = [{"role": "user", "content": case.input}] if isinstance(case.input, str) else list(case.input)
    conversation_id, replies = uuid4().hex, []
    for turn in [None, *case.turns]:
        if turn is not None:
            transcript.append({"role": "user", "content": turn})
        reply = await ask(at_turn(case, case.input if turn is None else list(transcript), conversation_id))
        replies.append(reply)
        if reply.status != "error" or reply.output or reply.messages:
            transcript += _take_new_messages(reply)
        if reply.status != "ok":
            break
    return combined(replies, transcript)


def _take_new_messages(reply: Answer) -> list[Message]:
    """A system may report the whole conversation each time, and its earlier calls must not count again."""
    messages = reply.messages or []
    start = max((index + 1 for index, message in enumerate(messages) if message["role"] == "user"), default=0)
    calls = [tool_calls_in(message) if message["role"] == "assistant" else [] for message in messages]
    if start and reply.tool_calls == [call for some in calls for call in some]:
        reply.tool_calls = [call for some in calls[start:] for call in some]
    new = messages[start:]
    ends_in_reply = bool(new) and new[-1]["role"] == "assistant" and reply.text in message_text(new[-1])
    return new if ends_in_reply else [*new, {"role": "assistant", "content": reply.text}]
