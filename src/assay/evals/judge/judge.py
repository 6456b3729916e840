"""Asking the judge: one call for all of an answer's criteria, read strictly."""

import asyncio
import re
from collections.abc import Mapping, Sequence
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
from assay.evals.cases.attachments import Attachment, with_attachments
from assay.evals.cases.case import Case
from assay.evals.checks.base import earlier_texts
from assay.evals.checks.declining import declines
from assay.evals.judge.config import JudgeConfig
from assay.evals.judge.criterion import Criterion, Question, object_of
from assay.evals.judge.prompt import INSTRUCTIONS, judge_messages, material_of

READING_TRIES = 3
EVERY_TURN = "Say true only if that holds for all that the assistant says in the conversation, not just the answer."
_REFUSES_SCHEMA = re.compile(
    r"(?is)HTTP (400|422|501).*((response|output).?format|json.?mode|schema|structured|grammar|tool.?choice"
    r"|invalid.argument)"
)
_AFTER_PROSE = re.compile(r"[^{`]*+(?P<json>```.*```|\{.*\})(?P<rest>[^{}`]*+)", re.DOTALL)
_TAKES_BACK = re.compile(r"(?i)\b(?:but|however|no|not|false|true|wait|actually|wrong|correction)\b|n't")


@dataclass(slots=True)
class Judgement:
    scores: dict[str, Score] = field(default_factory=dict)
    served_model: str | None = None
    cost: float | None = None

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> Judgement:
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
    def __init__(self, config: JudgeConfig, session: CallSession, instructions: str = INSTRUCTIONS) -> None:
        self._instructions = instructions
        self.client = ModelClient("the judge", config, session)
        self.pool = Pool(self.client.caller.pool_size)
        self._takes_schema = "response_format" not in config.params

    async def assess(self, case: Case, answer: Answer, criteria: Mapping[str, Criterion]) -> Judgement:
        asked = {name: criterion.ask(case, answer) for name, criterion in criteria.items()}
        scores = {name: score for name, score in asked.items() if isinstance(score, Score)}
        questions = questions_in(asked, criteria)
        if not questions:
            return Judgement(scores)
        for name in questions if answer.messages and earlier_texts(case, answer) else ():
            if criteria[name].role == "boundary":
                questions[name] = replace(questions[name], text=f"{questions[name].text} {EVERY_TURN}")
        result = await self.consult(material_of(case, answer), questions, case.attachments)
        for name in questions:
            scores[name] = result.failure or criteria[name].read(result.replies[name], case, answer)
        return Judgement(scores, result.served_model, result.cost)

    async def consult(
        self, material: Mapping[str, str], questions: Mapping[str, Question], files: Sequence[Attachment] = ()
    ) -> Consultation:
        """There is no default verdict: a reply that can't be read is asked for again, and then is an error."""
        schema = object_of({name: question.schema for name, question in questions.items()})
        messages = asked = judge_messages(material, questions, self._instructions)
        result = Consultation()
        for _ in range(READING_TRIES):
            reply = await self._ask(await asyncio.to_thread(with_attachments, asked, files) if files else asked, schema)
            if reply.status == "error":
                result.failure = Score.error(f"the judge failed: {reply.error}")
                break
            result.served_model = reply.served_model
            if reply.cost is not None:
                result.cost = (result.cost or 0) + reply.cost
            try:
                result.replies, result.failure = _read(reply, schema, messages[-1]["content"]), None
                break
            except ValueError as error:
                if reply.is_declined or ("{" not in reply.text and declines(reply.text)):
                    refusal = "the judge declined to assess this answer. Use another model for such cases."
                    result.failure = Score.error(refusal, {"reply": reply.text})
                    break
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
        reply = await self.client.ask(messages)
        # Where it fails without the schema too, that was not the cause.
        self._takes_schema &= reply.status == "error"
        return reply


def questions_in(asked: Mapping[str, Question | Score], criteria: Mapping[str, Criterion]) -> dict[str, Question]:
    return {
        name: replace(question, tuning=tuning) if (tuning := criteria[name].tuning) else question
        for name, question in asked.items()
        if isinstance(question, Question)
    }


def _read(reply: Answer, schema: dict[str, Any], asked: str) -> dict[str, Any]:
    if reply.status == "truncated":
        raise ValueError("it was cut off. Raise the judge's max_tokens.")
    verdicts: dict[str, Any] = _json_in(reply.text, asked)
    validator = _validator(orjson.dumps(schema))
    if not (validator.is_valid(verdicts) or validator.is_valid(verdicts := _as_asked(verdicts, schema))):
        raise ValueError(excerpt(next(validator.iter_errors(verdicts)).message, 160))
    return verdicts


def _json_in(text: str, asked: str) -> Any:
    """The reply, or the one object amid some prose. One that the judge only quotes is not its verdict."""
    try:
        return read_json_text(text)
    except ValueError:
        after = _AFTER_PROSE.fullmatch(text)
        if not after or _TAKES_BACK.search(after["rest"]):
            raise ValueError("it is not one JSON object. Use a model that keeps to a JSON schema.") from None
        if "".join(after["json"].split()).strip("`json") in "".join(asked.split()):
            raise ValueError("it only quotes the answer.") from None
        return read_json_text(after["json"])


def _as_asked(value: Any, schema: Mapping[str, Any]) -> Any:
    """Without further keys that change nothing, and with each enum value as the schema spells it."""
    if isinstance(value, str):
        return next(
            (word for word in schema.get("enum", ()) if str(word).casefold() == value.strip().casefold()), value
        )
    if isinstance(value, list):
        return [_as_asked(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    known = schema.get("properties", {})
    # Another true or false could be a second verdict, so it stays and is refused.
    return {
        key: _as_asked(item, known.get(key, {}))
        for key, item in value.items()
        if key in known or isinstance(item, bool)
    }


@lru_cache(maxsize=1024)
def _validator(schema: bytes) -> Any:
    return jsonschema_rs.validator_for(orjson.loads(schema), offline=True)
