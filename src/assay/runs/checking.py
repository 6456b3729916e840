"""Running the checks on an answer, and which criteria are then still worth a call to the judge."""

from collections import Counter
from collections.abc import Mapping

from assay.answers import Answer
from assay.cases.case import Case
from assay.checks.base import Check
from assay.judge.criterion import Criterion
from assay.masking import describe
from assay.scoring import Score, Scorer

MOST_TIMEOUTS = 3
_NOT_APPLICABLE = Score.not_applicable()
_NO_ANSWER = Score.error("there is no answer")
_TOO_SLOW = Score.error("it ran out of time. Simplify its regex, or raise its function's `timeout`.")


class Checker:
    def __init__(self, scorers: Mapping[str, Scorer]) -> None:
        self._scorers = scorers
        self._checks = {name: scorer for name, scorer in scorers.items() if isinstance(scorer, Check)}
        self._criteria = {name: scorer for name, scorer in scorers.items() if isinstance(scorer, Criterion)}
        self._timeouts: Counter[str] = Counter()

    def scores(self, case: Case, answer: Answer) -> dict[str, Score]:
        """A score from every scorer, except the criteria that the judge must be asked."""
        if answer.status == "error":
            return {name: _NO_ANSWER if s.applies(case) else _NOT_APPLICABLE for name, s in self._scorers.items()}
        scores = {}
        failed = "the answer was cut off" if answer.status == "truncated" else None
        for name, check in self._checks.items():
            if not check.applies(case):
                scores[name] = _NOT_APPLICABLE
            elif answer.status == "truncated" and check.role != "boundary":
                scores[name] = check.skipped(case, "the answer was cut off")
            else:
                scores[name] = score = self._run(name, check, case, answer)
                if score.status == "fail" and check.role != "measure":
                    failed = failed or f"{name} had failed"
        for name, criterion in self._criteria.items():
            if not criterion.applies(case):
                scores[name] = _NOT_APPLICABLE
            elif failed and criterion.role != "boundary":
                scores[name] = criterion.skipped(case, failed)
        return scores

    def still_to_judge(self, scores: Mapping[str, Score]) -> dict[str, Criterion]:
        return {name: criterion for name, criterion in self._criteria.items() if name not in scores}

    def _run(self, name: str, check: Check, case: Case, answer: Answer) -> Score:
        # A check that keeps hanging would otherwise cost its time limit on every answer.
        if self._timeouts and self._timeouts[name] >= MOST_TIMEOUTS:
            return _TOO_SLOW
        try:
            return check.run(case, answer)
        except TimeoutError:
            self._timeouts[name] += 1
            return _TOO_SLOW
        except Exception as error:
            return Score.error(f"it crashed: {describe(error)}")
