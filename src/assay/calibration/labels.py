"""People's labels. Each belongs to an answer's content, so it carries over to other runs and systems."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import orjson
import polars as pl

from assay.core.answers import Answer
from assay.core.hashing import digest
from assay.core.masking import mask, unmask
from assay.evals.cases.case import Case, plain
from assay.evals.cases.versions import case_from_record
from assay.evals.judge.prompt import material_of
from assay.store.store import Store
from assay.store.tables import LABELS

# `by_verdict` is `needed` where the judge's own verdicts guided the pick. `file` is unknown.
Sampling = Literal["random", "needed", "by_verdict", "file"]

# They name one answer of a run.
TRIAL_COLUMNS = ["system", "case_id", "trial"]
_CASE_PARTS = ("turns", "criteria", "key_points", "variables")
# Beside its output.
ANSWER_PARTS = ("context", "messages", "tool_calls", "state")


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


@dataclass
class Labelled:
    """An answer, or a pair of them, with each criterion's labels from the oldest to the newest."""

    case: Case
    answers: tuple[Answer, ...]
    # Its row in a file, for messages.
    place: str | None = None
    labels: dict[str, list[Label]] = field(default_factory=dict)

    def add(self, criterion: str, label: Label) -> None:
        self.labels.setdefault(criterion, []).append(label)


def standing(labels: Iterable[Label]) -> list[Label]:
    """Each person's last word. Labels without a name that differ are taken for different people's."""
    last = {label.by.casefold() or label.verdict: label for label in labels}
    return [label for label in last.values() if label.verdict is not None]


def consensus(labels: Sequence[Label]) -> bool:
    """A yes needs a majority, so a tie is a no, whatever the judge says."""
    return 2 * sum(bool(label.verdict) for label in labels) > len(labels)


def is_disputed(labels: Sequence[Label]) -> bool:
    return len({label.verdict for label in labels}) > 1


def content_columns(case: Case, answer: Answer) -> dict[str, str]:
    """The columns of `labels` that let a label stand without its run."""
    parts = {part: value for part in ("output", *ANSWER_PARTS) if (value := getattr(answer, part)) is not None}
    return {"case_record": orjson.dumps(case.record()).decode(), "answer_record": orjson.dumps(parts).decode()}


def label_in(row: Mapping[str, Any]) -> Label:
    return Label(row["verdict"], row["by"], row["sampling"], row["question"])


def add_rows(labelled: dict[str, Labelled], rows: pl.DataFrame) -> None:
    """Rows of the `labels` table."""
    for row in rows.sort("at").iter_rows(named=True):
        if row["answer_key"] not in labelled:
            answer = Answer(**orjson.loads(unmask(row["answer_record"])))
            labelled[row["answer_key"]] = Labelled(case_from_record(row["case_record"]), (answer,))
        labelled[row["answer_key"]].add(row["criterion"], label_in(row))


def last_spot_check(store: Store, eval_name: str) -> datetime | None:
    """When a person last labelled an answer that was drawn at random."""
    rows = store.read(LABELS, eval_name, ["at", "sampling", "verdict"])
    last: datetime | None = (
        rows.filter(pl.col("verdict").is_not_null(), sampling="random").select(pl.col("at").max()).item()
    )
    return last
