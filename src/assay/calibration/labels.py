"""People's labels. Each belongs to an answer's content, so it carries over to other runs and systems."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from statistics import median_low
from typing import Any, Literal

import orjson
import polars as pl

from assay.core.answers import Answer
from assay.core.hashing import digest
from assay.core.masking import mask, unmask
from assay.evals.cases.case import Case, plain
from assay.evals.cases.versions import case_from_record
from assay.evals.judge.criterion import Criterion
from assay.evals.judge.graded import Scale
from assay.evals.judge.prompt import material_of
from assay.store.store import Store
from assay.store.tables import LABEL_DETAILS, LABELS

# `by_verdict` is `needed` where the judge's own verdicts guided the pick. `file` is unknown.
# A `second_look` changed people's verdict after the judge's was seen.
Sampling = Literal["random", "needed", "by_verdict", "second_look", "file"]

# They name one answer of a run.
TRIAL_COLUMNS = ["system", "case_id", "trial"]
_CASE_PARTS = ("turns", "criteria", "key_points", "variables")
# Beside its output.
ANSWER_PARTS = ("context", "messages", "tool_calls", "state")

# They name one label.
IDENTITY = ["answer_key", "criterion", "by", "at"]
DETAILS = ["grade", "note"]
LONGEST_NOTE = 2000


def answer_key(case: Case, *answers: Answer) -> str:
    """A hash of all that a verdict can rest on."""
    content = case.content()
    seen = [{tag: plain(mask(text)) for tag, text in material_of(case, answer).items()} for answer in answers]
    states = [answer.state for answer in answers]
    return digest(seen, states, case.kind == "refusal", [content.get(part) for part in _CASE_PARTS])


@dataclass(frozen=True, slots=True)
class Label:
    # None takes an earlier label back.
    verdict: bool | None
    by: str = ""
    sampling: Sampling = "file"
    # As the person read it. A file doesn't say.
    question: str | None = None
    # On a scale.
    grade: int | None = None
    # Why, in the person's words.
    note: str = ""

    @property
    def said(self) -> bool | int | None:
        return self.verdict if self.grade is None else self.grade

    @property
    def word(self) -> str:
        return ("yes" if self.verdict else "no") if self.grade is None else str(self.grade)

    def saying(self, said: bool | int | None, criterion: Criterion) -> Label:
        """With this verdict, or this grade, which passes or fails by today's `min`. ValueError for the wrong kind."""
        if said is None or (isinstance(said, bool) and not isinstance(criterion, Scale)):
            return replace(self, verdict=said, grade=None)
        if isinstance(said, bool) or not isinstance(criterion, Scale) or said not in criterion.grades:
            raise ValueError(f"{said} does not answer this question")
        return replace(self, verdict=criterion.passes(said), grade=said)


@dataclass
class Labelled:
    """An answer, or a pair of them, with each criterion's labels from the oldest to the newest."""

    case: Case
    answers: tuple[Answer, ...]
    # Its row in a file, for messages.
    place: str | None = None
    labels: dict[str, list[Label]] = field(default_factory=dict)

    @cached_property
    def id(self) -> str:
        """For the history. Unlike its key, it outlasts a tidying of the text, or an edit of other columns."""
        texts = self.case.question, *(answer.text for answer in self.answers)
        return digest([*map(only_words, texts), *(attachment.sha256 for attachment in self.case.attachments)])

    @cached_property
    def content_id(self) -> str:
        """A hash of all that the judge gets to see, apart from spacing."""
        parts = [[answer.text.split(), *(getattr(answer, name) for name in ANSWER_PARTS)] for answer in self.answers]
        return digest(self.id, self.case.input_text.split(), self.case.variables, self.case.expected, parts)

    def add(self, criterion: str, label: Label) -> None:
        self.labels.setdefault(criterion, []).append(label)


def only_words(*texts: str) -> str:
    """Words between single spaces, so that `in` finds a quote of whole words however it was set."""
    return " " + " ".join(re.findall(r"\w+", mask(" ".join(texts)).casefold())) + " "


def standing(labels: Iterable[Label]) -> list[Label]:
    """Each person's last word. Labels without a name that differ are taken for different people's."""
    last = {label.by.casefold() or label.said: label for label in labels}
    return [label for label in last.values() if label.verdict is not None]


def consensus(labels: Sequence[Label]) -> bool:
    """A yes needs a majority, so a tie is a no, whatever the judge says."""
    return 2 * sum(bool(label.verdict) for label in labels) > len(labels)


def usual_grade(labels: Sequence[Label]) -> int | None:
    """The median, and between two the lower."""
    grades = [label.grade for label in labels if label.grade is not None]
    return median_low(grades) if grades else None


def is_disputed(labels: Sequence[Label]) -> bool:
    return len({label.verdict for label in labels}) > 1


def content_columns(case: Case, answer: Answer) -> dict[str, str]:
    """The columns of `labels` that let a label stand without its run."""
    parts = {part: value for part in ("output", *ANSWER_PARTS) if (value := getattr(answer, part)) is not None}
    return {"case_record": orjson.dumps(case.record()).decode(), "answer_record": orjson.dumps(parts).decode()}


def label_in(row: Mapping[str, Any]) -> Label:
    return Label(row["verdict"], row["by"], row["sampling"], row["question"], row["grade"], row["note"] or "")


def read_labels(store: Store, eval_name: str, *, with_content: bool = True) -> pl.DataFrame:
    """The rows of `labels`, each with its grade and note."""
    columns = [name for name in LABELS.columns if with_content or not name.endswith("_record")]
    details = store.read(LABEL_DETAILS, eval_name, [*IDENTITY, *DETAILS])
    return store.read(LABELS, eval_name, columns).join(details, on=IDENTITY, how="left").sort("at")


def add_rows(labelled: dict[str, Labelled], rows: pl.DataFrame, store: Store, at_hand: Iterable[Case]) -> None:
    """Rows as `read_labels` gives them. A new store lacks their attachments, so those of `at_hand` are used."""
    files = {attachment.sha256: attachment for case in at_hand for attachment in case.attachments}
    keys: dict[str, str] = {}
    for row in rows.sort("at").iter_rows(named=True):
        if (key := keys.get(row["answer_key"])) is None:
            case, answer = (
                case_from_record(row["case_record"], store),
                Answer(**orjson.loads(unmask(row["answer_record"]))),
            )
            case.attachments = [files.get(each.sha256, each) for each in case.attachments]
            # A key hashes what the judge is shown, and releases differ in how they show tool use.
            is_plain = isinstance(case.input, str) and not answer.messages and answer.state is None
            key = keys[row["answer_key"]] = row["answer_key"] if is_plain else answer_key(case, answer)
            labelled.setdefault(key, Labelled(case, (answer,)))
        labelled[key].add(row["criterion"], label_in(row))


def last_spot_check(store: Store, eval_name: str) -> datetime | None:
    """When a person last labelled an answer that was drawn at random."""
    rows = store.read(LABELS, eval_name, ["at", "sampling", "verdict"])
    last: datetime | None = (
        rows.filter(pl.col("verdict").is_not_null(), sampling="random").select(pl.col("at").max()).item()
    )
    return last
