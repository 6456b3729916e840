"""The `retrieval` check."""

from collections.abc import Mapping, Sequence
from math import ceil, log2
from typing import Literal

from pydantic import Field

from assay.core.answers import Answer, Passage
from assay.core.errors import listed
from assay.core.metrics import RATE, SLACK, Metric
from assay.core.models import Share
from assay.core.score import Score
from assay.evals.cases.case import Case, plain
from assay.evals.checks.base import Check
from assay.evals.scorer import unreported

Diagnosis = Literal["never_retrieved", "ranked_low", "had_context"]

# Without `k`, a passage further down than this counts as crowded out.
PROMINENT = 3
_METRICS = ("recall", "precision", "mrr", "ndcg", "average_precision")


class Retrieval(Check):
    """The case's `relevant` passages are among the first `k`. The figures are defined as in trec_eval."""

    READS_TEXT = SCORES_ANSWER = False

    type: Literal["retrieval"] = "retrieval"
    k: int | None = Field(None, ge=1, description="How many passages reach the prompt. Defaults to all.")
    min_recall: Share = Field(1, gt=0, description="The share of the relevant passages that must be found.")

    def applies(self, case: Case) -> bool:
        return case.kind != "refusal" and any(grade > 0 for grade in (case.relevant or {}).values())

    def metrics(self) -> Mapping[str, Metric]:
        return dict.fromkeys(_METRICS, RATE)

    def score(self, case: Case, answer: Answer) -> Score:
        if answer.context is None:
            return unreported("context")
        grades = _grades(case)
        ranks = _ranks(grades, answer.context)
        k = self.k or len(answer.context)
        hits = {name: rank for name, rank in ranks.items() if rank <= k}
        best = sorted(grades.values(), reverse=True)[: self.k]
        gain = sum(grades[name] / log2(rank + 1) for name, rank in hits.items())
        metrics = {
            "recall": len(hits) / len(grades),
            "precision": len(hits) / k if k else 0,
            "mrr": 1 / min(hits.values()) if hits else 0,
            "ndcg": min(1, gain / sum(grade / log2(rank + 1) for rank, grade in enumerate(best, 1))),
            "average_precision": sum(found / rank for found, rank in enumerate(hits.values(), 1)) / len(grades),
        }
        passed = len(hits) >= self._needed(len(grades))
        if passed:
            reason = "retrieved " + listed(f"{name} at rank {rank}" for name, rank in hits.items())
        else:
            low = listed(f"{name} at rank {rank}" for name, rank in ranks.items() if rank > k)
            absent = listed(name for name in grades if name not in ranks)
            parts = [absent and f"never retrieved: {absent}", low and f"ranked below the first {k}: {low}"]
            reason = "; ".join(filter(None, parts))
        details = {"diagnosis": self.diagnose(list(ranks.values()), len(grades)), "ranks": ranks}
        return Score.of(passed, reason, value=metrics["recall"], details=details, metrics=metrics)

    def diagnose(self, ranks: Sequence[int], relevant: int) -> Diagnosis:
        """Which part to blame if the answer is wrong, from the ascending ranks of the relevant passages."""
        needed = self._needed(relevant)
        if len(ranks) < needed:
            return "never_retrieved"
        return "had_context" if ranks[needed - 1] <= (self.k or needed - 1 + PROMINENT) else "ranked_low"

    def diagnose_context(self, case: Case, context: list[Passage]) -> Diagnosis:
        grades = _grades(case)
        return self.diagnose(list(_ranks(grades, context).values()), len(grades))

    def _needed(self, relevant: int) -> int:
        return max(1, min(ceil(self.min_recall * relevant - SLACK), self.k or relevant))


def _grades(case: Case) -> dict[str, float]:
    return {plain(name): grade for name, grade in (case.relevant or {}).items() if grade > 0}


def _ranks(grades: dict[str, float], context: list[Passage]) -> dict[str, int]:
    """A repeated id takes up a rank and earns nothing."""
    ranks: dict[str, int] = {}
    for rank, passage in enumerate(context, 1):
        if (name := plain(passage["id"])) in grades:
            ranks.setdefault(name, rank)
    return ranks
