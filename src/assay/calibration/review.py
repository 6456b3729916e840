"""One person's review: answers in a shuffled order, and the labels that they give."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain, islice
from typing import Any, Literal, Self

import polars as pl

from assay.calibration.gathering import gather_labels, needs_label
from assay.calibration.labels import (
    TRIAL_COLUMNS,
    Label,
    Labelled,
    Sampling,
    answer_key,
    consensus,
    content_columns,
    label_in,
    read_labels,
)
from assay.calibration.trust_rule import FEWEST_OF_A_CLASS
from assay.core.answers import Answer
from assay.core.errors import InputError
from assay.core.hashing import new_id
from assay.core.masking import mask
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.evals.judge.criterion import Criterion, Question
from assay.evals.judge.graded import Scale
from assay.evals.judge.prompt import material_of
from assay.evals.loading import EvalFile
from assay.evals.scorer import Setup
from assay.results.record.plan import Trust
from assay.results.record.reader import Reader
from assay.store.store import Store
from assay.store.tables import LABEL_DETAILS, LABELS

USUAL_COUNT = 50
# The first is enough for a usual round.
_FIRST_BATCH, _BATCH = 80, 500
# A checklist's numbered items only repeat, for the judge, what a person has in front of them.
_CHECKLIST_TAG = re.compile(r"[a-z]+s_[0-9a-f]{4}")

_REF = re.compile(r"([0-9a-f]{16})-(\d{1,9})-([rnb])")
_SAMPLINGS: dict[str, Sampling] = {"r": "random", "n": "needed", "b": "by_verdict"}
# So many answers of a person's are also another's, where there is another, so that their agreement can be measured.
SHARED_ANSWERS = 15

Pick = Literal["random", "needed"]


@dataclass(frozen=True)
class Item:
    """An answer to label. `position` is its place in the shuffled order, which says nothing of its system."""

    position: int
    key: str
    sampling: Sampling
    system: str
    trial: int
    case: Case
    answer: Answer
    criteria: dict[str, Criterion]

    @property
    def ref(self) -> str:
        """Names it in a sheet or a page."""
        return f"{self.key}-{self.position}-{self.sampling[0]}"

    @cached_property
    def questions(self) -> dict[str, str]:
        return {name: mask(criterion.for_people(self.case)) for name, criterion in self.criteria.items()}

    def grades(self, name: str) -> list[int] | None:
        """Those that a person chooses from, or None for a yes/no question."""
        return list(criterion.grades) if isinstance(criterion := self.criteria[name], Scale) else None

    def label(self, name: str, said: bool | int | None, by: str, note: str = "") -> Label:
        return Label(None, by, self.sampling, self.questions[name], None, note.strip()).saying(
            said, self.criteria[name]
        )

    @property
    def material(self) -> dict[str, str]:
        """What the judge would see, with the answer last."""
        blocks = material_of(self.case, self.answer)
        for criterion in self.criteria.values():
            if isinstance(asked := criterion.ask(self.case, self.answer), Question):
                blocks |= {tag: text for tag, text in asked.material.items() if not _CHECKLIST_TAG.fullmatch(tag)}
        return {tag: mask(blocks[tag]) for tag in sorted(blocks, key=lambda tag: tag == "answer")}


class Review:
    """A kind of review says where its answers come from. `name` stands for them in a command."""

    subject: str
    name: str
    trust: Trust
    # The run whose answers these are, and then those that it resumed.
    lineage: Sequence[str] = ()
    # What its labels have in place of a system, where they have no run.
    origin = ""

    def __init__(self, store: Store, file: EvalFile, case_set: CaseSet, by: str) -> None:
        self.store, self.file, self.case_set, self.by = store, file, case_set, by
        self.criteria = file.eval.criteria_for(case_set.cases)
        for name, criterion in self.criteria.items():
            criterion.prepare(Setup(file.sources.for_part(name), file.eval.locale, case_set.cases))

    def again(self, by: str) -> Self:
        """The same answers for this person, with the labels as they are now."""
        review = copy(self)
        review.by = by
        vars(review).pop("labels", None)
        return review

    @property
    def run_id(self) -> str | None:
        return self.lineage[0] if self.lineage else None

    @cached_property
    def answers(self) -> pl.DataFrame:
        """Without their text, by `position`. That is the same each time, so a sample can be gone on with."""
        raise NotImplementedError

    def candidates(self, reader: Reader) -> pl.DataFrame:
        """The rows of `answers` that may be shown, with `reaches_judge`, `is_judged` and `looks_bad`."""
        raise NotImplementedError

    def texts(self, chosen: pl.DataFrame) -> Iterator[tuple[dict[str, Any], Case, Answer]]:
        """Some rows of `answers` in their order, each with its case and answer."""
        raise NotImplementedError

    def next_command(self) -> str:
        raise NotImplementedError

    def items(self, chosen: pl.DataFrame, sampling: Sampling) -> Iterator[Item]:
        """For rows of `answers`, in their order. Text is read only as far as the caller goes."""
        batches = chain(chosen.head(_FIRST_BATCH).iter_slices(), chosen.slice(_FIRST_BATCH).iter_slices(_BATCH))
        for row, case, answer in chain.from_iterable(map(self.texts, batches)):
            if asked := {name: each for name, each in self.criteria.items() if needs_label(each, case, answer)}:
                key = answer_key(case, answer)
                yield Item(row["position"], key, sampling, row["system"], row["trial"], case, answer, asked)

    def by_refs(self, refs: Iterable[str]) -> dict[str, Item]:
        """Those that are found."""
        read = [found for ref in refs if (found := _REF.fullmatch(ref))]
        return {
            item.ref: item
            for letter, sampling in _SAMPLINGS.items()
            if (positions := [int(ref[2]) for ref in read if ref[3] == letter])
            for item in self.items(self.answers.filter(pl.col("position").is_in(positions)), sampling)
        }

    @cached_property
    def labels(self) -> pl.DataFrame:
        """Everyone's labels from reviews of these answers, from the oldest to the newest."""
        rows = read_labels(self.store, self.file.eval.name, with_content=False)
        if self.lineage:
            return rows.filter(pl.col("run_id").is_in(self.lineage))
        return rows.filter(pl.col("run_id").is_null(), system=self.origin)

    def labels_by(self, by: str) -> pl.DataFrame:
        return self.labels.filter(pl.col("by").str.to_lowercase() == by.lower())

    def given(self, items: Sequence[Item], by: str, *, of_any_kind: bool = False) -> dict[tuple[str, str], Label]:
        """What a person had said when this review was opened, by answer key and criterion."""
        by_key, given = {item.key: item for item in items}, {}
        for row in self.labels_by(by).iter_rows(named=True):
            item, key = by_key.get(row["answer_key"]), (row["answer_key"], row["criterion"])
            # A label counts towards a spot check only once it has been given in one.
            counts = item and (of_any_kind or key in given or item.sampling != "random" or row["sampling"] == "random")
            if item and counts and item.questions.get(row["criterion"]) == row["question"]:
                given[key] = label_in(row)
        return given

    def save(self, labels: Iterable[tuple[Item, str, Label]]) -> int:
        """Each is an item, a criterion and its label. All are saved, or none."""
        rows, name = [self._row(*label) for label in labels], new_id()
        # Details first, since they mean nothing without their label, while a label may need its grade.
        if details := [row for row in rows if row["grade"] is not None or row["note"]]:
            self.store.add(LABEL_DETAILS, self.file.eval.name, name, details)
        if rows:
            self.store.add(LABELS, self.file.eval.name, name, rows)
        return len(rows)

    def _row(self, item: Item, criterion: str, label: Label) -> dict[str, Any]:
        return {
            "eval": self.file.eval.name,
            "answer_key": item.key,
            "criterion": criterion,
            **asdict(label),
            "at": datetime.now(UTC),
            "run_id": self.run_id,
            "system": item.system,
            "case_id": item.case.id,
            "trial": item.trial,
            "split": item.case.split,
            **content_columns(item.case, item.answer),
        }


def pick_answers(
    review: Review, pick: Pick | None, count: int | None, reader: Reader, *, is_new_round: bool = True
) -> list[Item]:
    """Without `count`, as many as would decide on a refused judge.

    What the person has labelled comes first. Where that fills `count`, only a new round adds more.
    """
    state, count = review.trust.state, count or review.trust.labels_wanted or USUAL_COUNT
    answers = review.candidates(reader)
    if (pick or ("needed" if state in ("refused", "people") else "random")) == "random":
        items = list(islice(_distinct(review.items(answers.filter("reaches_judge"), "random")), count))
        earlier = () if is_new_round else review.items(_among(answers, _begun(review)), "needed")
        drawn = {item.key for item in items}
        items = [*_distinct(item for item in earlier if item.key not in drawn), *items]
    else:
        items = _needed(review, answers, count, is_new_round)
    if not items:
        raise InputError(
            f"No answer of {review.subject} still needs a label. "
            "--pick random gives a spot check, and --reveal adds holdout cases."
        )
    return items


def _begun(review: Review) -> pl.DataFrame:
    own = review.labels_by(review.by).filter(pl.col("sampling") != "random")
    return own.unique(TRIAL_COLUMNS, maintain_order=True)


def _among(answers: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    return (
        labels.select(TRIAL_COLUMNS).unique(maintain_order=True).join(answers, on=TRIAL_COLUMNS, maintain_order="left")
    )


def _distinct(items: Iterable[Item]) -> Iterator[Item]:
    seen = set()
    for item in items:
        if item.key not in seen:
            seen.add(item.key)
            yield item


def _needed(review: Review, answers: pl.DataFrame, count: int, is_new_round: bool) -> list[Item]:
    """What this person has labelled so far, so that they can look back, and then enough to fill a round of `count`."""
    labelled = gather_labels(review.file, review.store, review.case_set, review.criteria).labelled
    is_for_people = review.trust.state == "people"
    is_guided = not is_for_people and answers["is_judged"].any()
    own = _begun(review)
    begun = _among(answers, own)
    # What they labelled for a run that this one resumed is no part of this round.
    before = own.filter(pl.col("run_id").is_in(review.lineage[1:])).height
    done = max(0, begun.height - before)
    total = before + (count * (done // count + 1) if is_new_round else max(count, done))
    theirs = _among(answers, review.labels.filter(pl.col("by").str.to_lowercase() != review.by.lower()))
    shared = theirs.join(review.labels_by(review.by), on=TRIAL_COLUMNS, how="anti").sort("position")
    lacking = min(SHARED_ANSWERS, count // 2) - (theirs.height - shared.height)
    ranked = answers.filter("reaches_judge") if is_for_people else _for_calibration(review, answers, labelled)
    earlier, second, others = (
        review.items(rows, "by_verdict" if is_guided else "needed")
        for rows in (begun, shared.head(max(0, lacking)), ranked)
    )

    def is_open(item: Item) -> bool:
        return not (item.key in labelled and item.criteria.keys() <= labelled[item.key].labels.keys())

    chosen = list(islice(_distinct(chain(earlier, second, filter(is_open, others))), total))
    # The ranking would hint at what the judge or the checks said.
    return chosen[: begun.height] + sorted(chosen[begun.height :], key=lambda item: item.position)


def _for_calibration(review: Review, answers: pl.DataFrame, labelled: dict[str, Labelled]) -> pl.DataFrame:
    """Likely yeses and likely noes in the proportion that is lacking, and many cases before a case's repeats."""
    have = Counter((name, consensus(labels)) for entry in labelled.values() for name, labels in entry.labels.items())
    yes, no = (min(have[name, verdict] for name in review.criteria) for verdict in (True, False))
    # An answer that failed a check never meets the judge, so it is asked about only for want of other noes.
    if no >= FEWEST_OF_A_CLASS:
        answers = answers.filter("reaches_judge")
    turn = pl.int_range(pl.len())
    answers = answers.sort(~pl.col("reaches_judge"), turn.over("case_id"), "position")
    # Each class is filled up as if it were a queue that starts at the labels which it has.
    return answers.sort(turn.over("looks_bad") + pl.when("looks_bad").then(no).otherwise(yes), "position")
