"""Asking the judge which of two answers is better, once in each order."""

from dataclasses import dataclass
from typing import Literal

from assay.answers import Answer
from assay.cases.case import Case
from assay.concurrency import together
from assay.judge.criterion import Question, object_of
from assay.judge.judge import Consultation, Judge
from assay.judge.prompt import case_material, material_of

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


async def prefer(judge: Judge, question: str, case: Case, a: Answer, b: Answer) -> Preference:
    orders = pair_material(case, a, b), pair_material(case, b, a)
    if orders[0] == orders[1]:
        return Preference("tie", "the answers are the same")
    questions = {PAIRWISE: Question(WORDING.format(question=question), _CHOICE)}
    one, other = await together(judge.consult(material, questions) for material in orders)
    costs = [result.cost for result in (one, other) if result.cost is not None]
    cost, served = sum(costs) if costs else None, one.served_model or other.served_model
    if failure := one.failure or other.failure:
        return Preference("error", failure.reason, served_model=served, cost=cost)
    if one.served_model != other.served_model:
        return Preference("error", "the two orders were judged by different served models", cost=cost)
    a_first, b_first = _choice(one, "a", "b"), _choice(other, "b", "a")
    reason = f"A first: {one.replies[PAIRWISE]['reason']} B first: {other.replies[PAIRWISE]['reason']}"
    return Preference(a_first if a_first == b_first else "flipped", reason, a_first, b_first, served, cost)


def _choice(result: Consultation, first: PairOutcome, second: PairOutcome) -> PairOutcome:
    choices: dict[str, PairOutcome] = {"first": first, "second": second, "tie": "tie"}
    return choices[result.replies[PAIRWISE]["better"]]
