"""Asking the judge: one call for all of an answer's criteria, read strictly."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Protocol

import jsonschema_rs
import orjson

from assay.core.answers import Answer
from assay.core.concurrency import Pool
from assay.core.files.json_text import read_json_text
from assay.core.masking import excerpt
from assay.core.score import Score
from assay.evals.calls.caller import CallSession
from assay.evals.calls.model import ModelClient
from assay.evals.cases.case import Case
from assay.evals.checks.base import earlier_texts
from assay.evals.judge.config import JudgeConfig
from assay.evals.judge.criterion import Criterion, Question, object_of
from assay.evals.judge.prompt import judge_messages, material_of

READING_TRIES = 3
EVERY_TURN = "Say true only if that holds for all that the assistant says in the conversation, not just the answer."
_REFUSES_SCHEMA = re.compile(
    r"(?is)HTTP (400|422|501).*((response|output).?format|json.?mode|schema|structured|grammar|tool.?choice)"
)


@dataclass(slots=True)
class Judgement:
    scores: dict[str, Score] = field(default_factory=dict)
    served_model: str | None = None
    cost: float | None = None

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> "Judgement":
        """From its JSON in a journal."""
        return cls(
            {name: Score(**score) for name, score in stored["scores"].items()}, stored["served_model"], stored["cost"]
        )

    @property
    def error(self) -> Score | None:
        return next((score for score in self.scores.values() if score.status == "error"), None)


class Assessor(Protocol):
    """Whoever answers the criteria: a model, or people through their labels."""

    pool: Pool

    async def assess(self, case: Case, answer: Answer, criteria: Mapping[str, Criterion]) -> Judgement: ...


@dataclass(slots=True)
class Consultation:
    """`replies` has met every question's schema, or else `failure` is the score for all of them."""

    replies: dict[str, Any] = field(default_factory=dict)
    failure: Score | None = None
    served_model: str | None = None
    cost: float | None = None


class Judge:
    def __init__(self, config: JudgeConfig, session: CallSession) -> None:
        self.client = ModelClient("the judge", config, session)
        self.pool = Pool(self.client.caller.pool_size)
        self._takes_schema = "response_format" not in config.params

    async def assess(self, case: Case, answer: Answer, criteria: Mapping[str, Criterion]) -> Judgement:
        asked = {name: criterion.ask(case, answer) for name, criterion in criteria.items()}
        scores = {name: score for name, score in asked.items() if isinstance(score, Score)}
        questions = {name: question for name, question in asked.items() if isinstance(question, Question)}
        if not questions:
            return Judgement(scores)
        for name in questions if answer.messages and earlier_texts(case, answer) else ():
            if criteria[name].role == "boundary":
                questions[name] = replace(questions[name], text=f"{questions[name].text} {EVERY_TURN}")
        result = await self.consult(material_of(case, answer), questions)
        for name in questions:
            scores[name] = result.failure or criteria[name].read(result.replies[name], case, answer)
        return Judgement(scores, result.served_model, result.cost)

    async def consult(self, material: Mapping[str, str], questions: Mapping[str, Question]) -> Consultation:
        """There is no default verdict: a reply that can't be read is asked for again, and then is an error."""
        schema = object_of({name: question.schema for name, question in questions.items()})
        messages = asked = judge_messages(material, questions)
        result = Consultation()
        for _ in range(READING_TRIES):
            reply = await self._ask(asked, schema)
            if reply.status == "error":
                result.failure = Score.error(f"the judge failed: {reply.error}")
                break
            result.served_model = reply.served_model
            if reply.cost is not None:
                result.cost = (result.cost or 0) + reply.cost
            try:
                result.replies, result.failure = _read(reply, schema), None
                break
            except ValueError as error:
                result.failure = Score.error(f"the judge's reply can't be read: {error}", {"reply": reply.text})
                # At temperature 0 the same prompt would get the same reply.
                reminder = "\n\nYour last reply was not in this form. Reply with only the whole JSON object."
                asked = [*messages[:-1], {"role": "user", "content": messages[-1]["content"] + reminder}]
        return result

    async def _ask(self, messages: list[dict[str, Any]], schema: dict[str, Any]) -> Answer:
        if self._takes_schema:
            response_format = {
                "type": "json_schema",
                "json_schema": {"name": "verdicts", "strict": True, "schema": schema},
            }
            reply = await self.client.ask(messages, response_format=response_format)
            if not (reply.error and _REFUSES_SCHEMA.match(reply.error)):
                return reply
            # The prompt spells out the form as well.
            self._takes_schema = False
        return await self.client.ask(messages)


def _read(reply: Answer, schema: dict[str, Any]) -> dict[str, Any]:
    if reply.status == "truncated":
        raise ValueError("it was cut off. Raise the judge's max_tokens.")
    verdicts: dict[str, Any] = read_json_text(reply.text)
    validator = _validator(orjson.dumps(schema))
    if not validator.is_valid(verdicts):
        raise ValueError(excerpt(next(validator.iter_errors(verdicts)).message, 160))
    return verdicts


@lru_cache(maxsize=1024)
def _validator(schema: bytes) -> Any:
    return jsonschema_rs.validator_for(orjson.loads(schema), offline=True)
