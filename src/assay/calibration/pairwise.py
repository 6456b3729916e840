"""Two systems' answers, put to the judge pair by pair."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal

import polars as pl

from assay.calibration.calibrator import journal_for
from assay.calibration.judging import Advice, JudgingService, typed_path
from assay.calibration.labelled_set import LabelledPairs, require_judge
from assay.core.answers import Answer
from assay.core.errors import InputError
from assay.core.hashing import new_id
from assay.core.metrics import Figure
from assay.core.models import Record
from assay.core.stats.intervals import rate_interval
from assay.evals.admission import read_eval_set
from assay.evals.calls.caller import Budget
from assay.evals.judge.jobs import Job
from assay.evals.judge.pairwise import Preference, pair_jobs, preference_of
from assay.evals.loading import load_eval
from assay.results.compare.paired import find_pair
from assay.results.record.plan import Trust
from assay.results.record.rows import answer_from_row
from assay.results.record.stored import StoredRun
from assay.results.record.tallies import excused
from assay.store.store import Store
from assay.store.tables import ANSWERS, PAIRWISE

MOST_PAIRS = 100_000
_POINTS = {"a": 0.0, "b": 1.0, "tie": 0.5, "flipped": 0.5}

PairKey = tuple[str, int]


class PairwiseResult(Record):
    """`better` and `worse` say it of B, as `assay compare` does."""

    comparison_id: str
    a: str
    b: str
    verdict: Literal["better", "worse", "inconclusive", "incomplete"]
    reason: str
    pairs: int
    a_wins: int
    b_wins: int
    ties: int
    flipped: int
    missing: int
    # Over the pairs that were judged in both orders.
    same_in_both_orders: int
    flip_rate: float | None
    # A tie or a flip counts half.
    b_win_rate: Figure
    a_won: list[str]
    b_won: list[str]
    judge: Trust
    uncalibrated: bool
    cost: float | None


class PairwiseComparison:
    def __init__(self, store: Store, a: str, b: str, eval_path: str | None, budget: float | None) -> None:
        self.store, self.budget, self.id = store, Budget(budget, whole=budget or 0), new_id()
        self.sides = find_pair(store, a, b)
        (run_a, _), (run_b, _) = self.sides
        if not (eval_path := eval_path or run_b.plan.path):
            raise InputError(f"Run {run_b.plan.run_id} had no eval file. Name the one with the judge with --eval.")
        file = load_eval(eval_path)
        require_judge(file, has_budget=budget is not None)
        self.labelled_set = LabelledPairs(file, store, read_eval_set(file))
        before = run_a.case_set.by_id
        self.cases = {
            case.id: case
            for case in run_b.case_set.cases
            if case.split == "dev" and case.id in before and before[case.id].asked() == case.asked()
        }
        self._answers = [dict(self._read(*side)) for side in self.sides]
        self.keys = sorted(self._answers[0].keys() & self._answers[1].keys())
        if not self.keys:
            raise InputError(f"Runs {run_a.plan.run_id} and {run_b.plan.run_id} have no case in common.")
        with file.at("judge", "pairwise"):
            self._jobs = {
                key: self._jobs_for(*key)
                for key in self.keys
                if all(side[key].status != "error" for side in self._answers)
            }
        self._journal = journal_for(
            self.labelled_set, [system for _, system in self.sides], runs=[run_a.plan.run_id, run_b.plan.run_id]
        )
        self.preferences: dict[PairKey, Preference] = {}

    def _jobs_for(self, case_id: str, trial: int) -> list[Job]:
        case, answers = self.cases[case_id], [side[case_id, trial] for side in self._answers]
        return pair_jobs({"case_id": case_id, "trial": trial}, self.labelled_set.question.render(case), case, *answers)

    def _read(self, run: StoredRun, system: str) -> Iterator[tuple[PairKey, Answer]]:
        if run.summary.systems[system].answers > MOST_PAIRS:
            raise InputError(f"Run {run.plan.run_id} has over {MOST_PAIRS:,} answers to pair. Compare runs of a --tag.")
        for row in run.read(ANSWERS, None, system, pl.col("case_id").is_in(list(self.cases))).iter_rows(named=True):
            yield (row["case_id"], row["trial"]), answer_from_row(row)

    @property
    def advice(self) -> Advice:
        calibrate = f"assay calibrate {typed_path(self.labelled_set.file.path)} --pairwise{self.store.option}"
        return Advice(
            lacks_labels="Label pairs on the comparison's page in `assay ui`, or name a file with input, output_a, "
            "output_b and winner (a is yes, b is no) under judge.pairwise.labels",
            disagrees=f"See where it differs with `{calibrate}`",
            failed="Try again",
        )

    async def judge(self, service: JudgingService, trust: Trust) -> Trust:
        """Judge each pair in both orders, and give the trust in the judge afterwards."""
        if trust.state == "refused":
            return trust
        trust = await service.judge_all(trust, self._all_jobs, self._journal)
        unanswered = Preference("error", "a system gave no answer")
        self.preferences = {
            key: preference_of(self._jobs[key]) if key in self._jobs else unanswered for key in self.keys
        }
        return trust

    @property
    def _all_jobs(self) -> list[Job]:
        return [job for own in self._jobs.values() for job in own]

    def save(self, trust: Trust) -> None:
        (run_a, system_a), (run_b, system_b) = self.sides
        shared: dict[str, Any] = {"eval": self.labelled_set.file.eval.name, "comparison_id": self.id, "split": "dev"}
        shared |= {"run_a": run_a.plan.run_id, "system_a": system_a, "run_b": run_b.plan.run_id, "system_b": system_b}
        shared |= {"judge_fingerprint": self.labelled_set.judge_fingerprint, "calibration_id": trust.calibration}
        rows = [
            shared | vars(preference) | {"case_id": case_id, "trial": trial, "at": datetime.now(UTC)}
            for (case_id, trial), preference in sorted(self.preferences.items())
        ]
        if rows:
            self.store.add(PAIRWISE, shared["eval"], self.id, rows)
        if rows:
            # Where some are missing, the next try starts from these, and their cost is in the table now.
            paid = [job for job in self._all_jobs if not job.is_open]
            kept = paid if len(paid) < len(self._all_jobs) else []
            self._journal.keep_only(
                job.key | {"judgement": replace(job.judgement, cost=None)} for job in kept if job.judgement
            )

    def result(self, trust: Trust) -> PairwiseResult:
        counts = Counter(preference.outcome for preference in self.preferences.values())
        judged = counts.total() - counts["error"]
        points: dict[str, list[float]] = {}
        for (case_id, _), preference in sorted(self.preferences.items()):
            if preference.outcome != "error":
                points.setdefault(case_id, []).append(_POINTS[preference.outcome])
        means = {case_id: sum(each) / len(each) for case_id, each in points.items()}
        rate = _win_rate(list(means.values()), judged, len(self.keys) - judged)
        verdict, reason = self._verdict(trust, rate, counts)
        a, b = (f"{run.plan.run_id}:{system}" for run, system in self.sides)
        return PairwiseResult(
            comparison_id=self.id,
            a=a,
            b=b,
            verdict=verdict,
            reason=reason,
            pairs=len(self.keys),
            a_wins=counts["a"],
            b_wins=counts["b"],
            ties=counts["tie"],
            flipped=counts["flipped"],
            missing=rate.missing,
            same_in_both_orders=judged - counts["flipped"],
            flip_rate=counts["flipped"] / judged if judged else None,
            b_win_rate=rate,
            a_won=[case_id for case_id, mean in means.items() if mean < 0.5],
            b_won=[case_id for case_id, mean in means.items() if mean > 0.5],
            judge=trust,
            uncalibrated=trust.state == "uncalibrated",
            cost=self.budget.spent or None,
        )

    def _verdict(self, trust: Trust, rate: Figure, counts: Counter[Any]) -> tuple[str, str]:
        if trust.state == "refused":
            return "incomplete", trust.reason
        if rate.missing > excused(len(self.keys), self.labelled_set.file.eval.allow_errors) or not rate.n:
            errors = Counter(each.reason for each in self.preferences.values() if each.outcome == "error")
            return (
                "incomplete",
                f"{rate.missing:,} of {len(self.keys):,} pairs are missing: {errors.most_common(1)[0][0]}",
            )
        assert rate.low is not None and rate.high is not None
        verdict = "better" if rate.low > 0.5 else "worse" if rate.high < 0.5 else "inconclusive"
        return verdict, f"B won {counts['b']:,} pairs and A won {counts['a']:,}"


def _win_rate(means: list[float], results: int, missing: int) -> Figure:
    if not means:
        return Figure(value=None, n=0, missing=missing)
    low, high = rate_interval(len(means), sum(means), sum(mean * mean for mean in means), results)
    return Figure(value=sum(means) / len(means), low=low, high=high, n=len(means), missing=missing)
