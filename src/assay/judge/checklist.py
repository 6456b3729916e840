"""A criterion that is a list of items, with exactly one verdict for each."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from pydantic import Field

from assay.answers import Answer
from assay.cases.case import Case
from assay.config.base import Share
from assay.hashing import digest
from assay.judge.criterion import VERDICT, Criterion, Question, Schema, numbered, verdicts
from assay.masking import excerpt
from assay.metrics.bounds import SLACK
from assay.metrics.names import percent
from assay.score import Score

MOST_ITEMS = 200


class Checklist(Criterion):
    # What an item is, what it is called when it gets a no, and the name of the share that get a yes.
    ITEM: ClassVar[str]
    FAULT: ClassVar[str]
    METRIC: ClassVar[str]
    REPLY: ClassVar[Schema] = VERDICT

    min_share: Share = Field(1, gt=0, description="The share of the items that must get a yes.")

    def items(self, case: Case, answer: Answer) -> list[str] | Score:
        """What gets a verdict each, or the score where there is nothing to ask."""
        raise NotImplementedError

    def question(self) -> str:
        """What is asked of each item."""
        raise NotImplementedError

    def material(self, case: Case, answer: Answer) -> Mapping[str, str]:
        return {}

    def applies(self, case: Case) -> bool:
        return case.kind != "refusal"

    def metric_names(self) -> Iterable[str]:
        return (self.METRIC,)

    def ask(self, case: Case, answer: Answer) -> Question | Score:
        items = self.items(case, answer)
        if isinstance(items, Score):
            return items
        if len(items) > MOST_ITEMS:
            return Score.error(f"there are {len(items):,} {self.ITEM}s, and one call judges {MOST_ITEMS} at the most.")
        # All criteria share one prompt, in which two different lists must not have the same tag.
        tag = f"{self.ITEM}s_{digest(items, length=4)}"
        text = f"For each of the {len(items)} numbered items in the block {tag}, in order: {self.question()}"
        schema = verdicts(len(items)) | {"items": self.REPLY}
        return Question(text, schema, {**self.material(case, answer), tag: numbered(items)})

    def read(self, reply: Any, case: Case, answer: Answer) -> Score:
        items = self.items(case, answer)
        assert isinstance(items, list)
        details = [
            {self.ITEM: item, "verdict": said["verdict"], "reason": said["reason"]}
            for item, said in zip(items, reply, strict=True)
            if self.counts(said)
        ]
        if not details:
            return self.without_items()
        unmet = [item for item in details if not item["verdict"]]
        share = 1 - len(unmet) / len(details)
        named = "; ".join(f'"{excerpt(item[self.ITEM], 120)}" ({excerpt(item["reason"], 160)})' for item in unmet[:3])
        reason = f"{len(unmet)} of {len(details)} {self.ITEM}s {self.FAULT}" + (f": {named}" if unmet else "")
        passed = share > 0 and share >= self.min_share - SLACK
        return Score.of(passed, reason, value=share, details=details, metrics={self.METRIC: share})

    def without_items(self) -> Score:
        return Score.not_applicable(f"the answer holds no {self.ITEM}")

    def counts(self, said: Mapping[str, Any]) -> bool:
        return True

    @property
    def how_many(self) -> str:
        """For the question that people answer."""
        return "all" if self.min_share == 1 else f"at least {percent(self.min_share)}" if self.min_share else "any"
