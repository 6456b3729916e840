"""A model that plays the user, in cases that have a goal."""

import re
from dataclasses import replace
from typing import Any

from pydantic import Field

from assay.core.answers import Answer
from assay.core.files.cells import as_text
from assay.core.masking import mask
from assay.core.messages import RawMessage
from assay.core.metrics import known_sum
from assay.core.transcript import read_transcript
from assay.evals.calls.limits import CallLimits
from assay.evals.calls.model import ModelClient, ModelConfig, without_secrets
from assay.evals.cases.case import Case
from assay.evals.systems.base import Responder
from assay.evals.systems.conversation import UserError

INSTRUCTIONS = """\
You play a person who is writing to an AI assistant. Write only that person's next message, briefly and naturally.
Pursue the goal below. Give its details when they are asked for, and invent none that it doesn't have.
Once the goal is reached, or plainly can't be, reply with [DONE] and nothing else."""
_GREETING = "(The conversation begins. Write your first message.)"
_DONE = re.compile(r"(?i)\[\s*DONE\s*\]|#+\s*STOP\s*#+|\A\W*(?-i:DONE)\W*\Z")


class SimulatedUser(ModelConfig):
    """A model that plays the user."""

    max_turns: int = Field(8, ge=1, le=100, description="The most messages that the user sends, with the first.")

    def identity(self) -> dict[str, Any]:
        """What shapes its messages."""
        config = self.model_dump(mode="json", exclude_defaults=True, exclude=CallLimits.OPERATIONAL)
        return dict(without_secrets(config), instructions=INSTRUCTIONS)


class Role:
    """The user of one trial."""

    def __init__(self, config: SimulatedUser, client: ModelClient, case: Case) -> None:
        self._client, self._case = client, case
        self._turns_left = config.max_turns - 1 - len(case.turns)
        self._replies: list[Answer] = []

    async def talk_to(self, system: Responder) -> Answer:
        case = self._case
        try:
            if case.input == case.goal:
                if not (opening := await self._say([])):
                    raise UserError("the simulated user ended the conversation before it began.")
                case = case.model_copy(update={"input": opening})
            answer = await system.answer(case, self._next_turn)
        except UserError as error:
            answer = Answer.failed(str(error))
        served = self._replies[-1].served_model if self._replies else None
        return replace(answer, user_model=served, user_cost=known_sum(reply.cost for reply in self._replies))

    async def _next_turn(self, transcript: list[RawMessage]) -> str | None:
        self._turns_left -= 1
        return await self._say(transcript) if self._turns_left >= 0 else None

    async def _say(self, transcript: list[RawMessage]) -> str | None:
        """It sees what a person would: the texts, with the roles swapped, and no tool call."""
        messages = [{"role": "system", "content": f"{INSTRUCTIONS}\n\nGoal:\n{as_text(self._case.goal)}"}]
        messages.append({"role": "user", "content": _GREETING})
        for said in read_transcript(transcript):
            role = {"user": "assistant", "assistant": "user"}.get(said.role)
            if role and said.text and messages[-1]["role"] == role:
                messages[-1]["content"] += f"\n\n{mask(said.text)}"
            elif role and said.text:
                messages.append({"role": role, "content": mask(said.text)})
        if messages[-1]["role"] != "user":
            messages.append({"role": "user", "content": "(The assistant says nothing.)"})
        self._replies.append(reply := await self._client.ask(messages))
        if reply.status != "ok" or reply.is_declined or not reply.text.strip():
            cause = reply.error or "its reply was empty, cut off or declined."
            raise UserError(f"the simulated user failed: {cause}")
        # Words before the mark, such as a last "yes", are still said.
        text, marks = _DONE.subn("", reply.text)
        self._turns_left = 0 if marks else self._turns_left
        return text.strip() or None
