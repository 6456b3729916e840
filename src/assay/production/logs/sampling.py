"""Scoring a sample of logged answers with the scorers that need no expected answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from operator import methodcaller

from assay.core.answers import Answer
from assay.core.hashing import digest
from assay.core.metrics import known_sum
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checking import Checker, settle
from assay.evals.checks.python import NOT_LOGGED, LoggedCase
from assay.evals.judge.criterion import Criterion
from assay.evals.judge.jobs import Job
from assay.evals.scorer import Scorer, outcome_of, unreported
from assay.production.logs.batches import Batch, Logged
from assay.production.logs.ledger import mark
from assay.production.logs.personal_data import mask_personal
from assay.store.tables import TRAFFIC_SCORES

_UNREPORTED = {unreported(name).reason: name for name in ("context", "tool_calls", "state")}


@dataclass
class Sampled:
    logged: Logged
    case: Case
    answer: Answer
    scores: dict[str, Score] = field(default_factory=dict)
    job: Job | None = None


class Sample:
    """No list or dataclass, since Prefect would walk through every answer of one that is passed to a task."""

    def __init__(self, answers: list[Sampled]) -> None:
        self.answers = answers


class Sampler:
    def __init__(self, scorers: Mapping[str, Scorer], fingerprints: Mapping[str, str], share: float, seed: int) -> None:
        self.share, self.seed = share, seed
        self._fingerprints = fingerprints
        self._scorers = scorers
        self._checker = Checker(self._scorers)

    def check(self, batch: Batch) -> Sample:
        """Whether a request is drawn depends only on it and the seed, so not on where an ingest was cut off."""
        sample = []
        for logged in batch.answers:
            answer = logged.masked.answer
            if answer and answer.status != "error" and mark(self.seed, logged.identity) / 2**64 + 0.5 <= self.share:
                sample.append(Sampled(logged, _logged(logged.masked.case), answer))
        for sampled, scores in zip(sample, self._checker.scores_of([(s.case, s.answer) for s in sample]), strict=True):
            sampled.scores = self._checked(sampled, scores)
        return Sample(sample)

    def _checked(self, sampled: Sampled, scores: dict[str, Score]) -> dict[str, Score]:
        original = sampled.logged.original
        # A check that forbids CPR numbers must see them. Its reason may quote them, so that comes from the masked text.
        if original.answer and original != sampled.logged.masked:
            scores = {
                name: scores[name]
                if name in scores and scores[name].status == score.status
                else replace(score, reason="the result rests on text that is masked")
                for name, score in self._checker.scores(_logged(original.case), original.answer).items()
            }
        for name, scorer in self._scorers.items():
            if isinstance(scorer, Criterion) and scorer.applies(sampled.case):
                try:
                    asked = scorer.ask(sampled.case, sampled.answer)
                except ValueError:
                    asked = scores[name] = Score.not_applicable(NOT_LOGGED + "variable that the question names")
                if isinstance(asked, Score) and asked.reason in _UNREPORTED:
                    scores[name] = asked
        return {
            name: Score.not_applicable(NOT_LOGGED + _UNREPORTED[score.reason]) if score.reason in _UNREPORTED else score
            for name, score in scores.items()
        }

    def jobs(self, sample: list[Sampled]) -> list[Job]:
        """A job for each answer that has criteria left to judge."""
        for sampled in sample:
            if criteria := self._checker.still_to_judge(sampled.scores):
                ask = methodcaller("assess", sampled.case, sampled.answer, criteria)
                sampled.job = sampled.job or Job({"row": digest(sampled.logged.identity, list(criteria))}, ask)
        return [sampled.job for sampled in sample if sampled.job]

    def record(self, batch: Batch, sample: list[Sampled]) -> None:
        cost = known_sum(sampled.job.judgement.cost for sampled in sample if sampled.job and sampled.job.judgement)
        batch.scoring |= {"sample": self.share, "seed": self.seed, "judge_cost": cost}
        for sampled in sample:
            row = sampled.logged.row
            scores = sampled.scores | (sampled.job.judgement.scores if sampled.job and sampled.job.judgement else {})
            scored = {name: score for name, score in scores.items() if not score.reason.startswith(NOT_LOGGED)}
            scores |= settle(self._scorers, sampled.case, sampled.answer, scored)
            row["outcome"] = outcome_of(sampled.answer, ((self._scorers[name].role, s) for name, s in scores.items()))
            for name, score in scores.items():
                about = {
                    "scorer": name,
                    "role": self._scorers[name].role,
                    "scorer_fingerprint": self._fingerprints[name],
                }
                result = {"status": score.status, "value": score.value, "reason": mask_personal(score.reason)}
                batch.add(TRAFFIC_SCORES, {"request_key": row["request_key"]} | about | result)


def _logged(case: Case) -> Case:
    return LoggedCase(id=case.id, input=case.input, variables=case.variables)
