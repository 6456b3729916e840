"""Criteria on whether an answer keeps to its sources and covers its points, and on what was retrieved."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from assay.core.answers import Answer
from assay.core.errors import suggest
from assay.core.files.cells import as_text
from assay.core.files.row import column_key
from assay.core.hashing import digest
from assay.core.metrics import OWN_RATE, Metric
from assay.core.models import Share
from assay.core.score import Score
from assay.core.sentences import sentences
from assay.evals.cases.case import Case
from assay.evals.checks.citations import CitationStyle
from assay.evals.checks.declining import claims_nothing
from assay.evals.judge.criterion import VERDICT, Checklist, object_of
from assay.evals.scorer import Setup, unreported


class Faithfulness(Checklist):
    """Each sentence that claims something is supported. What the source is silent on is unsupported."""

    REVISION = 1
    ITEM, FAULT, METRIC = "claim", "unsupported", "supported"
    REPLY = object_of({"kind": {"type": "string", "enum": ["claim", "no_claim"]}, **VERDICT["properties"]})

    type: Literal["faithfulness"] = "faithfulness"
    against: str = Field("context", description="The system's `context`, the case's `input`, or a variable.")

    def prepare(self, setup: Setup) -> None:
        for case in filter(self.applies, setup.cases) if self.against not in ("context", "input") else ():
            if self._variable(case) is None:
                known = ["context", "input", *case.variables]
                raise ValueError(f'case "{case.id}" has no variable "{self.against}". {suggest(self.against, known)}')

    def items(self, case: Case, answer: Answer) -> list[str] | Score:
        if self.against == "context" and answer.context is None and self._variable(case) is None:
            return unreported("context")
        said = sentences(answer.text)
        return self.without_items() if all(map(claims_nothing, said)) else said

    def material(self, case: Case, answer: Answer) -> Mapping[str, str]:
        if self.against == "input" or (self.against == "context" and answer.context):
            return {}
        is_retrieved = self.against == "context" and answer.context is not None
        return {self._tag: "(nothing was retrieved)" if is_retrieved else as_text(self._variable(case))}

    def question(self) -> str:
        return (
            f"does the block {self._tag} state, or plainly imply, everything that this sentence of the answer claims? "
            "Say false where that block contradicts it or is silent on it, even if it is true or stands elsewhere. "
            "Its kind is no_claim only if it asserts nothing at all: a greeting, a heading, a question, "
            "or saying that it doesn't know."
        )

    def metrics(self) -> Mapping[str, Metric]:
        return {self.METRIC: Metric(covered_by=OWN_RATE)}

    def counts(self, said: Mapping[str, Any]) -> bool:
        return bool(said["kind"] == "claim")

    def for_people(self, case: Case) -> str:
        source = "retrieved sources" if self.against == "context" else self.against
        return f"Are {self.how_many} of the answer's claims supported by the {source}?"

    @property
    def _tag(self) -> str:
        return {"context": "sources", "input": "input"}.get(self.against) or f"source_{digest(self.against, length=4)}"

    def _variable(self, case: Case) -> Any:
        wanted = column_key(self.against)
        return next((value for name, value in case.variables.items() if column_key(name) == wanted), None)


class CitationSupport(CitationStyle, Checklist):
    """The passages that a sentence cites support it, whatever the other passages say."""

    ITEM, FAULT, METRIC = "sentence", "not supported by what they cite", "supported"

    type: Literal["citation_support"] = "citation_support"

    def items(self, case: Case, answer: Answer) -> list[str] | Score:
        if answer.context is None:
            return unreported("context")
        try:
            citing = [statement for statement in self.statements(answer.text, answer.context) if statement.cited]
        except TimeoutError:
            return Score.error("its pattern ran out of time. Simplify it.")
        unknown = [name for statement in citing for name, passage in statement.cited.items() if not passage]
        if unknown or not citing:
            reason = f"cites {unknown[0]}, which was not retrieved" if unknown else "the answer cites nothing"
            return Score.of(False, reason, metrics={self.METRIC: 0})
        return [f"{s.text} → " + " ".join(f"[{p['id']}]" for p in s.cited.values() if p) for s in citing]

    def question(self) -> str:
        return (
            "do the sources named after its last arrow, and those alone, support everything that the sentence claims? "
            "Say false where only another source does."
        )

    def for_people(self, case: Case) -> str:
        return f"Does the answer cite sources, and do they support {self.how_many} of the sentences that cite them?"


class KeyPointCoverage(Checklist):
    """The answer conveys each of the case's `key_points`."""

    ITEM, FAULT, METRIC = "point", "not covered", "covered"

    type: Literal["key_points"] = "key_points"

    def applies(self, case: Case) -> bool:
        return bool(case.key_points) and super().applies(case)

    def items(self, case: Case, answer: Answer) -> list[str]:
        return case.key_points

    def question(self) -> str:
        return "does the answer convey this point, in any words, with its names, numbers and dates right?"

    def for_people(self, case: Case) -> str:
        return "\n- ".join([f"Does the answer convey {self.how_many} of these points?", *case.key_points])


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
    """The passages that were retrieved help to answer the question."""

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
