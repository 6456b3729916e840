"""Judged retrieval, for cases that name no `relevant` passages."""

from typing import Literal

from pydantic import Field

from assay.answers import Answer
from assay.cases.case import Case
from assay.checks.unreported import unreported
from assay.config.base import Share
from assay.files.cells import as_text
from assay.judge.checklist import Checklist
from assay.score import Score
from assay.sentences import sentences


class OnContext(Checklist):
    SCORES_ANSWER = False

    def applies(self, case: Case) -> bool:
        return not case.relevant and super().applies(case)

    def without_context(self, answer: Answer) -> Score:
        if answer.context is None:
            return unreported("context")
        return Score.of(False, "nothing was retrieved", metrics={self.METRIC: 0})


class ContextRecall(OnContext):
    """The context holds each key point, or else each sentence of the expected answer."""

    ITEM, FAULT, METRIC = "fact", "not in the context", "recall"

    type: Literal["context_recall"] = "context_recall"

    def applies(self, case: Case) -> bool:
        return bool(case.key_points or case.accepted) and super().applies(case)

    def items(self, case: Case, answer: Answer) -> list[str] | Score:
        return _facts(case) if answer.context else self.without_context(answer)

    def question(self) -> str:
        return "can this part of a good answer to the input be taken from the block sources? Ignore the answer given."

    def for_people(self, case: Case) -> str:
        return "\n- ".join([f"Do the retrieved sources hold {self.how_many} of these facts?", *_facts(case)])


def _facts(case: Case) -> list[str]:
    return case.key_points or sentences(expected := as_text(case.accepted[0])) or [expected]


class ContextPrecision(OnContext):
    ITEM, FAULT, METRIC = "passage", "of no use", "precision"

    type: Literal["context_precision"] = "context_precision"
    min_share: Share = Field(0, description="The share of the passages that must be of use. At least one must be.")

    def items(self, case: Case, answer: Answer) -> list[str] | Score:
        if not answer.context:
            return self.without_context(answer)
        return [f"[{passage['id']}] {passage['text'][:100]}" for passage in answer.context]

    def question(self) -> str:
        return "does the passage that starts so in the block sources help to answer the input? Ignore the answer given."

    def for_people(self, case: Case) -> str:
        return f"Do {self.how_many} of the retrieved sources help to answer the input?"
