"""Scoring logged answers with the scorers that need no expected answer. Checks see all, and the judge a sample."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import methodcaller
from typing import Any

from assay.core.answers import Answer
from assay.core.hashing import digest
from assay.core.score import Score
from assay.evals.cases.case import Case, LoggedCase
from assay.evals.checking import Checker, settle
from assay.evals.checks.own import OWN_CHECKS
from assay.evals.checks.python import NOT_LOGGED
from assay.evals.config import Eval
from assay.evals.judge.criterion import Criterion
from assay.evals.judge.jobs import Job
from assay.evals.judge.judge import Judgement
from assay.evals.scorer import Outcome, Scorer, outcome_of, unreported
from assay.production.logs.batches import Batch
from assay.production.logs.ledger import mark
from assay.production.logs.personal_data import mask_personal
from assay.production.logs.requests import Request
from assay.production.logs.traffic import KEY
from assay.store.log_tables import TRAFFIC_SCORES

_UNREPORTED = {unreported(name).reason: name for name in ("context", "tool_calls", "state")}
_PASS = Score.of(True)
# A user's check may quote what it has looked up elsewhere. Most reasons repeat.
_masked_reason = lru_cache(maxsize=1024)(mask_personal)


def scorers_for_logs(config: Eval) -> dict[str, Scorer]:
    """People label only a few answers, so without a model to judge them, criteria don't apply to logs."""
    criteria = config.judge.criteria if config.judge and config.judge.model else {}
    checks = {name: check for name, check in config.checks.items() if name not in OWN_CHECKS.values()}
    return {**checks, **criteria}


def draw(seed: int, key: str) -> float:
    """From 0 to 1. A request is in the sample where this is below its share, so a larger sample holds a smaller."""
    return mark(seed, key) / 2**64 + 0.5


@dataclass
class Drawn:
    """An answer in the judge's sample, with its row of `traffic` and all the scores that need no call."""

    row: dict[str, Any]
    case: Case
    answer: Answer
    scores: dict[str, Score]
    job: Job | None

    @property
    def judgement(self) -> Judgement:
        return (self.job and self.job.judgement) or Judgement()


class Sample:
    """No list or dataclass, since Prefect would walk through every answer of one that is passed to a task."""

    def __init__(self, batch_id: str, answers: list[Drawn]) -> None:
        self.batch_id, self.answers = batch_id, answers
        self.jobs = [drawn.job for drawn in answers if drawn.job]


class LogScorer:
    def __init__(self, scorers: Mapping[str, Scorer], fingerprints: Mapping[str, str]) -> None:
        self.scorers, self._fingerprints = scorers, fingerprints
        self.criteria = {name: scorer for name, scorer in scorers.items() if isinstance(scorer, Criterion)}
        self._checker = Checker(scorers)

    def check(self, batch: Batch, share: float, seed: int) -> Sample:
        """Add every answer's checks to the batch, and give those answers that are drawn for the judge."""
        masked = [_pair(logged.masked) for logged in batch.answers]
        every = self._checker.scores_of(masked)
        # A check that forbids card numbers must see them. Its reason may quote them, so that is the masked text's.
        changed = [index for index, logged in enumerate(batch.answers) if logged.original != logged.masked]
        originals = self._checker.scores_of([_pair(batch.answers[index].original) for index in changed])
        for index, scores in zip(changed, originals, strict=True):
            every[index] = {name: _quoting_nothing(score, every[index].get(name)) for name, score in scores.items()}
        sample, rows = [], batch.rows[TRAFFIC_SCORES.name]
        rows.clear()
        for logged, (case, answer), scores in zip(batch.answers, masked, every, strict=True):
            if answer.status == "error":
                # It is counted as an error, unless it crossed a boundary first.
                checks = {name: score for name, score in scores.items() if score.status == "fail"}
            else:
                checks = self._settled_checks(case, answer, scores)
                if not self.criteria:
                    logged.row["outcome"] = self._outcome(answer, checks)
                elif share and draw(seed, logged.row[KEY]) < share:
                    sample.append(self.drawn(logged.row, case, answer, checks))
            rows += self._rows(logged.row, checks)
        return Sample(batch.id, sample)

    def _settled_checks(self, case: Case, answer: Answer, scores: dict[str, Score]) -> dict[str, Score]:
        """As if the judge said yes, so that a check counts the same whether or not its answer is drawn."""
        scores = self._for_a_log(case, answer, scores)
        settled = self._settled(case, answer, dict.fromkeys(self.criteria, _PASS) | scores)
        return {name: score for name, score in settled.items() if name not in self.criteria}

    def _for_a_log(self, case: Case, answer: Answer, scores: dict[str, Score]) -> dict[str, Score]:
        """A scorer doesn't apply where it needs what the log lacks."""
        for name, criterion in self.criteria.items():
            if criterion.applies(case):
                try:
                    asked = criterion.ask(case, answer)
                except ValueError:
                    asked = scores[name] = Score.not_applicable(NOT_LOGGED + "variable that the question names")
                if isinstance(asked, Score) and asked.reason in _UNREPORTED:
                    scores[name] = asked
        return {
            name: Score.not_applicable(NOT_LOGGED + _UNREPORTED[score.reason]) if score.reason in _UNREPORTED else score
            for name, score in scores.items()
        }

    def _settled(self, case: Case, answer: Answer, scores: dict[str, Score]) -> dict[str, Score]:
        scored = {name: score for name, score in scores.items() if not score.reason.startswith(NOT_LOGGED)}
        return scores | settle(self.scorers, case, answer, scored)

    def _outcome(self, answer: Answer, scores: Mapping[str, Score]) -> Outcome:
        return outcome_of(answer, ((self.scorers[name].role, score) for name, score in scores.items()))

    def drawn(self, row: dict[str, Any], case: Case, answer: Answer, known: Mapping[str, Score]) -> Drawn:
        """`known` has the checks' scores, and those that the judge has given already."""
        checks = {name: score for name, score in known.items() if name in self.scorers.keys() - self.criteria.keys()}
        scores = self._for_a_log(case, answer, self._checker.with_unasked(case, answer, checks))
        scores |= {name: score for name, score in known.items() if name in self.criteria}
        criteria = self._checker.still_to_judge(scores)
        key = {"row": digest(row[KEY], row["input"], row["output"], list(criteria))}
        job = Job(key, methodcaller("assess", case, answer, criteria)) if criteria else None
        return Drawn(row, case, answer, scores, job)

    def conclude(self, drawn: Drawn) -> tuple[Outcome, list[dict[str, Any]]]:
        """Once it is judged: its outcome, and its criteria's rows of `traffic_scores`."""
        settled = self._settled(drawn.case, drawn.answer, drawn.scores | drawn.judgement.scores)
        criteria = {name: settled[name] for name in self.criteria}
        return self._outcome(drawn.answer, drawn.scores | criteria), list(self._rows(drawn.row, criteria))

    def _rows(self, request: Mapping[str, Any], scores: Mapping[str, Score]) -> Iterator[dict[str, Any]]:
        for name, score in scores.items():
            yield {
                "eval": request["eval"],
                "batch_id": request["batch_id"],
                KEY: request[KEY],
                "scorer": name,
                "role": self.scorers[name].role,
                "status": score.status,
                "value": score.value,
                "reason": _masked_reason(score.reason),
                "scorer_fingerprint": self._fingerprints[name],
            }


def _pair(request: Request) -> tuple[Case, Answer]:
    assert request.answer
    return LoggedCase(id="logged", input=request.input, variables=request.variables), request.answer


def _quoting_nothing(score: Score, of_masked: Score | None) -> Score:
    if of_masked and of_masked.status == score.status:
        return replace(score, reason=of_masked.reason)
    return replace(score, reason="the result rests on text that is masked")
