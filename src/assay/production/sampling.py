"""Scoring a sample of logged answers with the scorers that need no expected answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from assay.answers import Answer
from assay.cases.case import Case
from assay.checks.base import Check
from assay.checks.python import Python
from assay.checks.unreported import unreported
from assay.concurrency import Crew
from assay.judge.criterion import Criterion
from assay.judge.judge import Assessor, Judgement
from assay.production.batches import Batch, Logged
from assay.production.ledger import mark
from assay.production.personal_data import mask_personal
from assay.runs.checking import Checker
from assay.scoring import Score, Scorer, outcome_of
from assay.store.production_tables import TRAFFIC_SCORES

_EXPECTATIONS = {"accepted", "key_points", "relevant", "expected_tools", "expected_state"}
_UNREPORTED = {unreported(name).reason: name for name in ("context", "tool_calls", "state")}


class _NotLogged(KeyError):
    pass


class _LoggedVariables(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise _NotLogged(name)


class _LoggedCase(Case):
    def __getattribute__(self, name: str) -> Any:
        if name in _EXPECTATIONS:
            raise _NotLogged("expected answer")
        return super().__getattribute__(name)


class _OnLogs(Check):
    """A user's function doesn't say what it needs, so it stops applying when it asks for what a log lacks."""

    function: Python

    def run(self, case: Case, answer: Answer) -> Score:
        logged = _LoggedCase.model_construct(id=case.id, input=case.input, variables=_LoggedVariables(case.variables))
        try:
            return self.function.run(logged, answer)
        except _NotLogged as lacking:
            return Score.not_applicable(f"the log has no {lacking.args[0]}")


@dataclass
class Sampled:
    logged: Logged
    case: Case
    answer: Answer
    scores: dict[str, Score] = field(default_factory=dict)
    judgements: list[Judgement] = field(default_factory=list)


class Sampler:
    def __init__(self, scorers: Mapping[str, Scorer], fingerprints: Mapping[str, str], share: float, seed: int) -> None:
        self.share, self.seed = share, seed
        self._fingerprints = fingerprints
        self._scorers = {
            name: _OnLogs(type=s.type, role=s.role, function=s) if isinstance(s, Python) else s
            for name, s in scorers.items()
        }
        self._checker = Checker(self._scorers)

    def check(self, batch: Batch) -> list[Sampled]:
        """Whether a request is drawn depends only on it and the seed, so not on where an ingest was cut off."""
        sample = []
        for logged in batch.answers:
            answer = logged.masked.answer
            if answer and answer.status != "error" and mark(self.seed, logged.identity) / 2**64 + 0.5 <= self.share:
                sample.append(sampled := Sampled(logged, logged.masked.case, answer))
                sampled.scores = self._checked(sampled)
        return sample

    def _checked(self, sampled: Sampled) -> dict[str, Score]:
        scores = self._checker.scores(sampled.case, sampled.answer)
        original = sampled.logged.original
        # A check that forbids CPR numbers must see them. Its reason may quote them, so that comes from the masked text.
        if original.answer and original != sampled.logged.masked:
            scores = {
                name: scores[name]
                if name in scores and scores[name].status == score.status
                else replace(score, reason="the result rests on text that is masked")
                for name, score in self._checker.scores(original.case, original.answer).items()
            }
        for name, scorer in self._scorers.items():
            if isinstance(scorer, Criterion) and scorer.applies(sampled.case):
                try:
                    asked = scorer.ask(sampled.case, sampled.answer)
                except ValueError:
                    asked = scores[name] = Score.not_applicable("the log lacks a variable that the question names")
                if isinstance(asked, Score) and asked.reason in _UNREPORTED:
                    scores[name] = asked
        return {
            name: Score.not_applicable(f"the log has no {_UNREPORTED[score.reason]}")
            if score.reason in _UNREPORTED
            else score
            for name, score in scores.items()
        }

    async def judge(self, sample: list[Sampled], assessor: Assessor) -> list[Judgement]:
        """Asks about each answer that has no full verdict yet, and gives what came back."""
        judgements = []

        async def assess(sampled: Sampled) -> None:
            criteria = self._checker.still_to_judge(sampled.scores)
            if criteria and (not sampled.judgements or has_failed(sampled.judgements[-1])):
                judgements.append(judgement := await assessor.assess(sampled.case, sampled.answer, criteria))
                sampled.judgements.append(judgement)

        await Crew(assessor.crew_size).each(sample, assess)
        return judgements

    def record(self, batch: Batch, sample: list[Sampled]) -> None:
        costs = [each.cost for sampled in sample for each in sampled.judgements if each.cost is not None]
        batch.scoring |= {"sample": self.share, "seed": self.seed, "judge_cost": sum(costs) if costs else None}
        for sampled in sample:
            row = sampled.logged.row
            scores = sampled.scores | (sampled.judgements[-1].scores if sampled.judgements else {})
            row["outcome"] = outcome_of(sampled.answer, ((self._scorers[name].role, s) for name, s in scores.items()))
            for name, score in scores.items():
                about = {
                    "scorer": name,
                    "role": self._scorers[name].role,
                    "scorer_fingerprint": self._fingerprints[name],
                }
                result = {"status": score.status, "value": score.value, "reason": mask_personal(score.reason)}
                batch.add(TRAFFIC_SCORES, {"request_key": row["request_key"]} | about | result)


def has_failed(judgement: Judgement) -> bool:
    return any(score.status == "error" for score in judgement.scores.values())
