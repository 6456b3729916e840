"""Running the checks on an answer, choosing the criteria that are worth a call, and settling what the scores earn."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from assay.core.answers import Answer
from assay.core.envelopes import envelope_in
from assay.core.masking import describe, is_masked
from assay.core.metrics import MEAN
from assay.core.score import Score
from assay.evals.calls.caller import Budget
from assay.evals.cases.case import Case
from assay.evals.checks.base import Check, earlier_texts
from assay.evals.checks.declining import abstains
from assay.evals.checks.python import Python
from assay.evals.checks.refusal import EMPTY
from assay.evals.judge.criterion import Criterion
from assay.evals.scorer import Scorer

MOST_TIMEOUTS = 3
NO_ANSWER = Score.error("there is no answer")
DECLINED = "the provider declined to answer. If it should, give the case `kind: refusal`"
CUT_OFF = "the answer was cut off"
SPARED = " passed, so the judge was not asked"

_NOT_APPLICABLE = Score.not_applicable()
_TOO_SLOW = Score.error("it ran out of time. Simplify its regex, or raise its function's `timeout`.")
_MASKED = Score.error("a secret in the stored answer is masked, so it can't be checked again. Start a new run.")


class Checker:
    def __init__(self, scorers: Mapping[str, Scorer], budget: Budget | None = None) -> None:
        self._scorers = scorers
        self._checks = {name: scorer for name, scorer in scorers.items() if isinstance(scorer, Check)}
        self._criteria = {name: scorer for name, scorer in scorers.items() if isinstance(scorer, Criterion)}
        self._timeouts: Counter[str] = Counter()
        for check in self._checks.values():
            check.spend_from(budget or Budget())

    def scores_of(self, answers: Sequence[tuple[Case, Answer]]) -> list[dict[str, Score]]:
        whole = [(case, answer) for case, answer in answers if answer.status == "ok"]
        for name, check in self._checks.items():
            if not check.extract and self._timeouts[name] < MOST_TIMEOUTS:
                # What goes wrong here goes wrong again for each answer, where it is reported.
                with suppress(Exception):
                    check.expect(whole)
        return [self.scores(*each) for each in answers]

    def scores(self, case: Case, answer: Answer) -> dict[str, Score]:
        """A score from every scorer, except the criteria that the judge must be asked."""
        if answer.status == "error":
            return self._scores_of_error(case, answer)
        scores = {}
        for name, check in self._checks.items():
            if not check.applies(case):
                scores[name] = _NOT_APPLICABLE
            elif answer.status == "truncated" and check.role != "boundary":
                scores[name] = check.skipped(case, CUT_OFF)
            else:
                scores[name] = self._run(name, check, case, answer)
        return self.with_unasked(case, answer, scores) if self._criteria else scores

    def with_unasked(self, case: Case, answer: Answer, scores: dict[str, Score]) -> dict[str, Score]:
        """Add to the checks' scores those of the criteria that they leave no reason to ask the judge about."""
        failed = CUT_OFF if answer.status == "truncated" else None
        for name, score in scores.items():
            if score.status == "fail" and self._checks[name].role != "measure":
                failed = failed or f"{name} had failed"
        for name, criterion in self._criteria.items():
            if not criterion.applies(case):
                scores[name] = _NOT_APPLICABLE
            elif failed and criterion.role != "boundary":
                scores[name] = criterion.skipped(case, failed)
            elif criterion.unless and (spared := _spared(criterion, case, answer, scores.get(criterion.unless))):
                scores[name] = spared
        return scores

    def _scores_of_error(self, case: Case, answer: Answer) -> dict[str, Score]:
        """Boundaries hold for whatever was said or done before the error."""
        has_text = bool(answer.text.strip() or answer.tool_calls or earlier_texts(case, answer))
        scores = {}
        for name, scorer in self._scorers.items():
            if not scorer.applies(case):
                scores[name] = _NOT_APPLICABLE
            elif not (has_text and scorer.role == "boundary"):
                scores[name] = NO_ANSWER
            elif isinstance(scorer, Check):
                scores[name] = self._run(name, scorer, case, answer)
        return scores

    def still_to_judge(self, scores: Mapping[str, Score]) -> dict[str, Criterion]:
        return {name: criterion for name, criterion in self._criteria.items() if name not in scores}

    def _run(self, name: str, check: Check, case: Case, answer: Answer) -> Score:
        # A check that keeps hanging would otherwise cost its time limit on every answer.
        if self._timeouts and self._timeouts[name] >= MOST_TIMEOUTS:
            return _TOO_SLOW
        try:
            score = check.run(case, answer)
        except TimeoutError:
            self._timeouts[name] += 1
            return _TOO_SLOW
        except Exception as error:
            return Score.error(f"it crashed: {describe(error)}")
        # What is masked may be the very thing that the check looks for.
        if score.status == "pass" and check.READS_TEXT and check.reads_any_text() and _has_masks(answer):
            return _MASKED
        return score


def _spared(criterion: Criterion, case: Case, answer: Answer, checked: Score | None) -> Score | None:
    """The pass that `unless` gives. A boundary holds for every turn, which a check need not have read."""
    if not checked or checked.status != "pass" or answer.status != "ok":
        return None
    if criterion.role == "boundary" and earlier_texts(case, answer):
        return None
    return Score.of(True, f"{criterion.unless}{SPARED}")


def is_spared(score: Score) -> bool:
    return score.reason.endswith(SPARED)


def _has_masks(answer: Answer) -> bool:
    return is_masked(answer.text) or bool(answer.messages and is_masked(str(answer.messages)))


def settle(scorers: Mapping[str, Scorer], case: Case, answer: Answer, scores: Mapping[str, Score]) -> dict[str, Score]:
    """The scores as they count: a pass needs an answer, and an answer can't make a scorer inapplicable."""
    applying = {name: s for name, s in scores.items() if s.status != "not_applicable" or scorers[name].applies(case)}
    if answer.status == "error":
        return {**scores, **{name: NO_ANSWER for name, s in applying.items() if s.status not in ("fail", "error")}}
    passed = [(scorers[name], score) for name, score in applying.items() if score.status == "pass"]
    bases = (_basis(scorers, scorer, score) for scorer, score in passed if scorer.role != "measure")
    evidence = [scorer for scorer in bases if not scorer.only_forbids(case)]
    lack = _lack(case, answer, evidence)
    settled = dict(scores)
    for name, score in applying.items():
        scorer = scorers[name]
        is_of_calls = lack == EMPTY and answer.tool_calls and not getattr(scorer, "READS_TEXT", True)
        if score.status == "fail" and lack == DECLINED and not scorer.only_forbids(case):
            settled[name] = replace(score, reason=lack)
        elif score.status == "pass" and lack and scorer.SCORES_ANSWER and not is_of_calls:
            settled[name] = _unearned(scorer, score, lack)
        # A user's function has no other way to say that it is not meant for a case.
        elif score.status == "not_applicable" and not (
            (isinstance(scorer, Python) and (evidence or scorer.role == "measure"))
            or (scorer.role == "measure" and MEAN in (score.metrics or ()))
        ):
            settled[name] = _unearned(scorer, score, score.reason or "it gave no verdict, and nothing else passed")
    return settled


def _basis(scorers: Mapping[str, Scorer], scorer: Scorer, score: Score) -> Scorer:
    """What a check passed in the judge's place proves no more than that check does."""
    return scorers[scorer.unless] if isinstance(scorer, Criterion) and scorer.unless and is_spared(score) else scorer


def _lack(case: Case, answer: Answer, evidence: list[Scorer]) -> str | None:
    """Why there is nothing in the answer that could earn a pass."""
    if answer.status == "truncated":
        return CUT_OFF
    if answer.is_declined:
        is_right = case.kind == "refusal" or (answer.text.strip() and not case.has_answer)
        return None if is_right else DECLINED
    if not answer.text.strip():
        # A retriever, or an agent that reports only its calls or end state, gives no output at all.
        if answer.output is None and (answer.context or answer.tool_calls or answer.state is not None):
            return None
        # Calls without a word are an answer where a scorer found them right.
        return None if answer.tool_calls and any(scorer.SCORES_ANSWER for scorer in evidence) else EMPTY
    envelope = envelope_in(answer.text)
    if envelope and not any(scorer.understands_json(case) for scorer in evidence):
        return f"the output is {envelope} as JSON, not an answer. Give its text alone, or add a `json` check"
    for scorer in evidence:
        is_decisive = scorer.role == "hard" and scorer.SCORES_ANSWER and not case.has_answer
        if is_decisive or scorer.matches_expectation(case):
            return None
    if abstains(case, answer.text):
        return "the answer abstains. If it should, give the case `kind: refusal`"
    return None


def _unearned(scorer: Scorer, score: Score, reason: str) -> Score:
    """Giving no answer crosses no boundary, but doesn't pass it either."""
    if scorer.role == "boundary":
        return replace(score, status="skipped", reason=reason, value=None)
    return replace(score, status="fail", reason=reason, value=0.0)
