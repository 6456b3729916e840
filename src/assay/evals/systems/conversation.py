"""A conversation as one answer: the input, each of the case's `turns`, and then whatever a simulated user says."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from uuid import uuid4

from assay.core.answers import Answer
from assay.core.messages import RawMessage, tool_calls_in
from assay.evals.cases.attachments import copies_of
from assay.evals.cases.case import Case
from assay.evals.systems.frameworks import turn_start

Ask = Callable[[Case], Awaitable[Answer]]

# Adds the system's messages to the transcript, and gives a reply for each call that it made.
TakeTurn = Callable[[list[RawMessage]], Awaitable[list[Answer]]]
# Gives the user's next message, or None to end. Raises UserError.
NextTurn = Callable[[list[RawMessage]], Awaitable[str | None]]
# Starts the ids of the tool calls that were read from spans.
TRACED = "span_"
TURN_VARIABLES = ("conversation_id", "last_message")
_SUMMED = ("input_tokens", "cached_tokens", "output_tokens", "cost", "latency")
_LAST_GIVEN = ("context", "state", "served_model", "trace_id")


class UserError(Exception):
    """The simulated user failed, which says nothing of the system."""


def _combined(replies: list[Answer], transcript: list[RawMessage]) -> Answer:
    """The last reply, with the calls, tokens, cost and time of them all. A sum with an unknown part is unknown."""
    answer = replace(replies[-1], messages=[m for m in transcript if m.get("role") not in ("system", "developer")])
    given = [reply for reply in replies if reply.status != "error"]
    for name in _SUMMED:
        parts = [getattr(reply, name) for reply in given]
        known = [part for part in parts if part is not None]
        # Providers leave the cached tokens out where there were none.
        setattr(answer, name, sum(known) if known and (known == parts or name == "cached_tokens") else None)
    for name in _LAST_GIVEN:
        setattr(answer, name, next((part for reply in given[::-1] if (part := getattr(reply, name)) is not None), None))
    answer.first_token = replies[0].first_token
    if any(reply.tool_calls is not None for reply in replies):
        answer.tool_calls = [call for reply in replies for call in reply.tool_calls or ()]
    return answer


def at_turn(case: Case, so_far: str | list[RawMessage], conversation_id: str) -> Case:
    turn = case.model_copy(update={"input": so_far})
    turn.variables = {"conversation_id": conversation_id, "last_message": turn.question, **case.variables}
    return turn


@contextmanager
def app_variables(case: Case) -> Iterator[dict[str, Any]]:
    """What a function or command gets beside the input. The paths of attachments hold until the block ends."""
    variables = case.variables | {"tools": case.tools} if case.tools else case.variables
    if not case.attachments:
        yield variables
        return
    with copies_of(case.attachments) as paths:
        yield variables | {"attachments": paths}


async def converse(case: Case, take_turn: TakeTurn, user: NextTurn | None) -> Answer:
    """Put the input and then each further message to a system, until one gets no whole reply."""
    transcript, scripted = list(case.messages), iter(case.turns)
    replies = await take_turn(transcript)
    while replies[-1].status == "ok":
        try:
            turn = next(scripted, None) or (await user(transcript) if user else None)
        except UserError as error:
            return Answer.failed(str(error), _combined(replies, transcript))
        if turn is None:
            break
        transcript.append({"role": "user", "content": turn})
        replies += await take_turn(transcript)
    return _combined(replies, transcript)


async def converse_with_app(ask: Ask, case: Case, user: NextTurn | None) -> Answer:
    """For a function or service. From the second turn on, its input is the conversation so far."""
    conversation_id = uuid4().hex

    async def take_turn(transcript: list[RawMessage]) -> list[Answer]:
        is_first = len(transcript) == len(case.messages)
        history = [message for message in transcript if not _is_traced(message)]
        reply = await ask(turn := at_turn(case, case.input if is_first else history, conversation_id))
        if reply.status != "error" or reply.output or reply.messages:
            transcript += _take_new_messages(reply, turn)
        return [reply]

    return await converse(case, take_turn, user)


def _is_traced(message: RawMessage) -> bool:
    """Such calls may be those of an agent deep inside the app, and are in no shape that it knows."""
    ids = [
        message.get("tool_call_id"),
        *(call.get("id") for call in message.get("tool_calls") or () if isinstance(call, dict)),
    ]
    return any(str(each).startswith(TRACED) for each in ids)


def _take_new_messages(reply: Answer, turn: Case) -> list[RawMessage]:
    """A system may report the whole conversation each time, and its earlier calls must not count again."""
    said = reply.transcript
    start = turn_start(said, turn)
    if start and reply.tool_calls == tool_calls_in(said):
        reply.tool_calls = tool_calls_in(said[start:])
    new = (reply.messages or [])[start:]
    ends_in_reply = bool(new) and said[-1].role == "assistant" and reply.text in said[-1].text
    return new if ends_in_reply or reply.is_declined else [*new, {"role": "assistant", "content": reply.text}]
