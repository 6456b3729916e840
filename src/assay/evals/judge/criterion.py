"""A judged scorer: its part of the prompt, the shape of its reply, and the reduction of that to yes or no."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from assay.core.answers import Answer
from assay.core.files.cells import as_text
from assay.core.formatting import percent
from assay.core.hashing import digest
from assay.core.masking import excerpt
from assay.core.metrics import RATE, SLACK, Metric
from assay.core.models import Share, problem_at
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.judge.tuning import Tuning
from assay.evals.scorer import Scorer, Setup
from assay.evals.templates import Template, text_or_file

Schema = dict[str, Any]

MOST_ITEMS = 200


def object_of(properties: Mapping[str, Schema]) -> Schema:
    """As providers' strict modes want it: every property required, and no other allowed."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


# The reason comes first, so that the verdict follows from it.
VERDICT = object_of({"reason": {"type": "string"}, "verdict": {"type": "boolean"}})


def verdicts(count: int) -> Schema:
    """Exactly one verdict for each of so many numbered items."""
    return {"type": "array", "items": VERDICT, "minItems": count, "maxItems": count}


def numbered(items: list[str]) -> str:
    return "\n".join(f"{number}. {' '.join(item.split())}" for number, item in enumerate(items, 1))


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    schema: Schema
    # Further quoted blocks, by their tag. Text from an answer belongs here, never in `text`.
    material: Mapping[str, str] = field(default_factory=dict)
    tuning: Tuning | None = None


class Criterion(Scorer):
    # Raised when a criterion's built-in wording changes, so that old calibrations and baselines don't match.
    WORDING: ClassVar[int] = 1

    unless: str | None = Field(
        None, description="The name of a check. Where that has passed, this passes without a call."
    )

    _tuning: Tuning | None = None
    _files: dict[str, str] = {}

    @model_validator(mode="after")
    def _has_no_figure_to_lose(self) -> Self:
        if self.unless and self.metrics():
            raise problem_at("unless", f"a {self.type} criterion gives figures that only the judge can. Remove it.")
        return self

    @property
    def tuning(self) -> Tuning | None:
        return self._tuning

    @property
    def files(self) -> dict[str, str]:
        """The texts that it has read, by name."""
        return self._files

    def understands_json(self, case: Case) -> bool:
        return True

    def tune(self, tuning: Tuning | None) -> Self:
        self._tuning = tuning
        return self

    def ask(self, case: Case, answer: Answer) -> Question | Score:
        """What to ask the judge, or the score where there is nothing to ask."""
        raise NotImplementedError

    def read(self, reply: Any, case: Case, answer: Answer) -> Score:
        """The score, from a reply that has met the question's schema."""
        return Score.of(reply["verdict"], reply["reason"])

    def for_people(self, case: Case) -> str:
        """The one yes/no question that a person answers to label this criterion. Yes is a pass."""
        raise NotImplementedError

    def meaning(self) -> str:
        """That question for any case. A label holds only while this stays the same."""
        return self.for_people(Case(id="", input=""))


class Written(Criterion):
    """A criterion in the user's own words."""

    question: str = Field(min_length=1, description="The question, or its file. It may use variables.")

    _text: str
    _template: Template

    def prepare(self, setup: Setup) -> None:
        # A question such as "Mentions README.md" only ends like a file's name.
        may_be_file = " " not in self.question or setup.sources.has(self.question)
        self._text = text_or_file(self.question, setup.sources) if may_be_file else self.question
        self._template = Template(self._text, setup.sources)
        self._files = setup.sources.read
        for case in setup.cases if self._template.variables else ():
            self.for_people(case)

    def meaning(self) -> str:
        return "\n".join(dict.fromkeys([self._text, *self._files.values()]))

    def for_people(self, case: Case) -> str:
        return self._template.render(case, **({"expected": as_text(case.expected)} if case.accepted else {}))


class YesNo(Written):
    """A yes/no question of your own, where yes is good."""

    type: Literal["question"] = "question"

    def ask(self, case: Case, answer: Answer) -> Question:
        return Question(self.for_people(case), VERDICT)


class CaseCriteria(Criterion):
    """A case's own questions. They pass together, so that all cases' can be calibrated and reported as one."""

    type: Literal["case_criteria"] = "case_criteria"

    def applies(self, case: Case) -> bool:
        return bool(case.criteria)

    def ask(self, case: Case, answer: Answer) -> Question:
        text = f"Answer each of these {len(case.criteria)} questions, in order:\n{numbered(case.criteria)}"
        return Question(text, verdicts(len(case.criteria)))

    def read(self, reply: Any, case: Case, answer: Answer) -> Score:
        details = [{"question": question, **verdict} for question, verdict in zip(case.criteria, reply, strict=True)]
        unmet = [item for item in details if not item["verdict"]]
        reason = " ".join(f"{item['question']} {item['reason']}" for item in unmet or details)
        return Score.of(not unmet, reason, details=details)

    def for_people(self, case: Case) -> str:
        if len(case.criteria) == 1:
            return case.criteria[0]
        return f"Is the answer to all of these yes?\n{numbered(case.criteria)}"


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

    def metrics(self) -> Mapping[str, Metric]:
        return {self.METRIC: RATE}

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
