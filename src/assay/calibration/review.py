"""One person's review of one run: its answers in a shuffled order, and the labels that they give."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from assay.calibration.corrected import lineage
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
from assay.core.hashing import digest, new_id
from assay.core.masking import mask
from assay.evals.cases.case import Case
from assay.evals.config import Eval
from assay.evals.judge.config import JudgeConfig
from assay.evals.judge.criterion import Criterion, Question
from assay.evals.judge.graded import Scale
from assay.evals.judge.prompt import material_of
from assay.evals.loading import EvalFile
from assay.evals.scorer import Setup
from assay.evals.sources import Sources
from assay.results.record.reader import Reader
from assay.results.record.rows import answer_from_row
from assay.results.record.stored import StoredRun
from assay.store.tables import ANSWERS, LABEL_DETAILS, LABELS, SCORES

USUAL_COUNT = 50
_BATCH = 500
# A checklist's numbered items only repeat, for the judge, what a person has in front of them.
_CHECKLIST_TAG = re.compile(r"[a-z]+s_[0-9a-f]{4}")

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
    def __init__(self, run: StoredRun, by: str) -> None:
        self.run, self.by = run, by
        if not run.summary.judged_metrics:
            raise InputError(f"Run {run.plan.run_id} has no criteria to label. Add some under `judge`, and run again.")
        self.file = _eval_file(run)
        self.criteria = self.file.eval.criteria_for(run.case_set.cases)
        for name, criterion in self.criteria.items():
            criterion.prepare(Setup(self.file.sources.for_part(name), self.file.eval.locale, run.case_set.cases))
        self._lineage = list(lineage(run.store, run.plan))

    @cached_property
    def answers(self) -> pl.DataFrame:
        """Without their text. The order is the same each time, and after a resume, so a sample can be gone on with."""
        rows = self.run.read(ANSWERS, [*TRIAL_COLUMNS, "split", "status"]).sort(TRIAL_COLUMNS)
        order = np.random.default_rng(int(digest(self._lineage[-1]), 16)).permutation(rows.height)
        return rows[order].with_row_index("position")

    def items(self, chosen: pl.DataFrame, sampling: Sampling) -> Iterator[Item]:
        """For rows of `answers`, in their order. Text is read only as far as the caller goes."""
        for batch in chosen.iter_slices(_BATCH):
            texts = self.run.read(ANSWERS, where=pl.col("case_id").is_in(batch["case_id"].to_list()))
            for row in (
                batch.select("position", *TRIAL_COLUMNS).join(texts, on=TRIAL_COLUMNS, maintain_order="left").to_dicts()
            ):
                case, answer = self.run.case_set.by_id[row["case_id"]], answer_from_row(row)
                asked = {name: each for name, each in self.criteria.items() if needs_label(each, case, answer)}
                if asked:
                    key = answer_key(case, answer)
                    yield Item(row["position"], key, sampling, row["system"], row["trial"], case, answer, asked)

    def labels_by(self, by: str) -> pl.DataFrame:
        """A person's labels from reviews of these answers, from the oldest to the newest."""
        rows = self._labels.filter(pl.col("run_id").is_in(self._lineage))
        return rows.filter(pl.col("by").str.to_lowercase() == by.lower()).sort("at")

    @cached_property
    def _labels(self) -> pl.DataFrame:
        return read_labels(self.run.store, self.run.plan.eval, with_content=False)

    def given(self, items: Sequence[Item], by: str) -> dict[tuple[str, str], Label]:
        """What a person had said when this review was opened, by answer key and criterion."""
        by_key, given = {item.key: item for item in items}, {}
        for row in self.labels_by(by).iter_rows(named=True):
            item, key = by_key.get(row["answer_key"]), (row["answer_key"], row["criterion"])
            # A label counts towards a spot check only once it has been given in one.
            is_of_this_kind = item and (key in given or item.sampling != "random" or row["sampling"] == "random")
            if item and is_of_this_kind and item.questions.get(row["criterion"]) == row["question"]:
                given[key] = label_in(row)
        return given

    def save(self, labels: Iterable[tuple[Item, str, Label]]) -> int:
        """Each is an item, a criterion and its label. All are saved, or none."""
        rows, name = [self._row(*label) for label in labels], new_id()
        # Details first, since they mean nothing without their label, while a label may need its grade.
        if details := [row for row in rows if row["grade"] is not None or row["note"]]:
            self.run.store.add(LABEL_DETAILS, self.run.plan.eval, name, details)
        if rows:
            self.run.store.add(LABELS, self.run.plan.eval, name, rows)
        return len(rows)

    def _row(self, item: Item, criterion: str, label: Label) -> dict[str, Any]:
        return {
            "eval": self.run.plan.eval,
            "answer_key": item.key,
            "criterion": criterion,
            **asdict(label),
            "at": datetime.now(UTC),
            "run_id": self.run.plan.run_id,
            "system": item.system,
            "case_id": item.case.id,
            "trial": item.trial,
            "split": item.case.split,
            **content_columns(item.case, item.answer),
        }


def _eval_file(run: StoredRun) -> EvalFile:
    """The criteria as the run had them. A reviewer needs no key, nor even the eval's folder."""
    plan, folder = run.plan, Path(run.plan.folder)
    file = EvalFile(Sources(folder, dict(plan.texts)), Path(plan.path) if plan.path else None)
    kept = ("criteria", "calibration", *(["labels"] if folder.is_dir() else []))
    judge = file.expansion.expand({"judge": {key: value for key, value in plan.config["judge"].items() if key in kept}})
    with file.at("judge"):
        config = JudgeConfig.model_validate(judge["judge"])
    file.eval = Eval.model_construct(
        name=plan.eval,
        cases=[],
        systems={},
        judge=config,
        fields=plan.config.get("fields", {}),
        locale=plan.config.get("locale"),
    )
    return file


def pick_answers(review: Review, pick: Pick | None, count: int | None, reader: Reader) -> list[Item]:
    """Without `count`, as many as would decide on a refused judge."""
    state, count = review.run.plan.trust.state, count or review.run.plan.trust.labels_wanted or USUAL_COUNT
    answers = _candidates(review, reader)
    if (pick or ("needed" if state in ("refused", "people") else "random")) == "random":
        items = list(islice(_distinct(review.items(answers.filter("reaches_judge"), "random")), count))
    else:
        items = _needed(review, answers, count)
    if not items:
        raise InputError(
            f"Run {review.run.plan.run_id} has no answer that still needs a label. "
            "--pick random gives a spot check, and --reveal adds holdout cases."
        )
    return items


def _candidates(review: Review, reader: Reader) -> pl.DataFrame:
    # A grade without a `min` is neither a pass nor a fail, but it was judged.
    status = (
        pl.when(pl.col("value").is_not_null() & (pl.col("status") == "not_applicable"))
        .then(pl.lit("pass"))
        .otherwise("status")
    )
    scores = review.run.read(SCORES, [*TRIAL_COLUMNS, "status", "value"], where=pl.col("judged"))
    facts = scores.group_by(TRIAL_COLUMNS).agg(
        reaches_judge=status.is_in(["pass", "fail", "error"]).any(),
        is_judged=status.is_in(["pass", "fail"]).any(),
        looks_bad=status.is_in(["fail", "skipped"]).any(),
    )
    answers = review.answers.filter(pl.col("status") != "error", reader.is_shown(review.run))
    return answers.join(facts, on=TRIAL_COLUMNS, maintain_order="left")


def _distinct(items: Iterable[Item]) -> Iterator[Item]:
    seen = set()
    for item in items:
        if item.key not in seen:
            seen.add(item.key)
            yield item


def _needed(review: Review, answers: pl.DataFrame, count: int) -> list[Item]:
    """What this person has labelled so far, so that they can look back, and then enough to fill a round of `count`."""
    labelled = gather_labels(review.file, review.run.store, review.run.case_set, review.criteria).labelled
    is_for_people = review.run.plan.trust.state == "people"
    is_guided = not is_for_people and answers["is_judged"].any()
    own = review.labels_by(review.by).filter(pl.col("sampling") != "random").unique(TRIAL_COLUMNS, maintain_order=True)
    begun = own.select(TRIAL_COLUMNS).join(answers, on=TRIAL_COLUMNS, maintain_order="left")
    ranked = answers.filter("reaches_judge") if is_for_people else _for_calibration(review, answers, labelled)
    earlier, others = (review.items(rows, "by_verdict" if is_guided else "needed") for rows in (begun, ranked))

    def is_open(item: Item) -> bool:
        return not (item.key in labelled and item.criteria.keys() <= labelled[item.key].labels.keys())

    # What they labelled for a run that this one resumed is no part of this round.
    before = own.filter(pl.col("run_id") != review.run.plan.run_id).height
    total = before + count * (max(0, begun.height - before) // count + 1)
    chosen = list(islice(_distinct(chain(earlier, filter(is_open, others))), total))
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
