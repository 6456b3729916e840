"""Asking the judge which of two answers is better, once in each order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from assay.core.answers import Answer
from assay.core.metrics import known_sum
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.judge.criterion import Question, object_of
from assay.evals.judge.jobs import Job
from assay.evals.judge.judge import Judge, Judgement
from assay.evals.judge.prompt import case_material, material_of

PAIRWISE = "pairwise"
# `flipped` means that the judge's choice changed with the order.
PairOutcome = Literal["a", "b", "tie", "flipped", "error"]

WORDING = (
    "{question} Compare the first answer with the second; their order means nothing. "
    'In place of true or false, name the better one, or say "tie".'
)
_CHOICE = object_of({"reason": {"type": "string"}, "better": {"type": "string", "enum": ["first", "second", "tie"]}})


@dataclass(frozen=True)
class Preference:
    outcome: PairOutcome
    reason: str
    # The choice (a, b or tie) in each order.
    a_first: str | None = None
    b_first: str | None = None
    served_model: str | None = None
    cost: float | None = None


def pair_material(case: Case, first: Answer, second: Answer) -> dict[str, str]:
    shared = case_material(case)
    return shared | {
        f"{position}_{tag}": text
        for position, answer in (("first", first), ("second", second))
        for tag, text in material_of(case, answer).items()
        if tag not in shared
    }


def pair_jobs(key: dict[str, Any], question: str, case: Case, a: Answer, b: Answer) -> list[Job]:
    """A job for each order, or none where the answers are the same."""
    orders = pair_material(case, a, b), pair_material(case, b, a)
    if orders[0] == orders[1]:
        return []
    questions = {PAIRWISE: Question(WORDING.format(question=question), _CHOICE)}

    async def ask(material: dict[str, str], judge: Judge) -> Judgement:
        result = await judge.consult(material, questions, case.attachments)
        reply = result.replies.get(PAIRWISE, {})
        score = result.failure or Score("pass", reply["reason"], details=reply["better"])
        return Judgement({PAIRWISE: score}, result.served_model, result.cost)

    return [Job(key | {"order": order}, partial(ask, material)) for order, material in enumerate(orders)]


def preference_of(jobs: Sequence[Job]) -> Preference:
    """The outcome of a pair, once its jobs have been run."""
    if not jobs:
        return Preference("tie", "the answers are the same")
    one, other = (job.judgement for job in jobs)
    assert one and other
    cost, served = known_sum([one.cost, other.cost]), one.served_model or other.served_model
    if error := one.error or other.error:
        return Preference("error", error.reason, served_model=served, cost=cost)
    if one.served_model != other.served_model:
        return Preference("error", "the two orders were judged by different served models", cost=cost)
    first, second = one.scores[PAIRWISE], other.scores[PAIRWISE]
    a_first, b_first = _choice(first, "a", "b"), _choice(second, "b", "a")
    reason = f"A first: {first.reason} B first: {second.reason}"
    return Preference(a_first if a_first == b_first else "flipped", reason, a_first, b_first, served, cost)


def _choice(score: Score, first: PairOutcome, second: PairOutcome) -> PairOutcome:
    choices: dict[str, PairOutcome] = {"first": first, "second": second, "tie": "tie"}
    return choices[score.details]
