"""One person's review of one run: its answers in a shuffled order, and the labels that they give."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from assay.answers import Answer
from assay.calibration.corrected import lineage
from assay.calibration.gathering import needs_label
from assay.calibration.labels import TRIAL_COLUMNS, Sampling, answer_key, content_columns
from assay.cases.case import Case
from assay.config.eval import Eval
from assay.config.loading import EvalFile
from assay.errors import InputError
from assay.hashing import digest, new_id
from assay.judge.config import JudgeConfig
from assay.judge.criterion import Criterion, Question
from assay.judge.prompt import material_of
from assay.masking import mask
from assay.runs.catalog import StoredRun
from assay.runs.rows import answer_from_row
from assay.scoring import Setup
from assay.sources import Sources
from assay.store.label_tables import LABELS
from assay.store.tables import ANSWERS

_BATCH = 500
# A checklist's numbered items only repeat, for the judge, what a person has in front of them.
_CHECKLIST_TAG = re.compile(r"[a-z]+s_[0-9a-f]{4}")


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
        for criterion in self.criteria.values():
            criterion.prepare(Setup(self.file.sources, self.file.eval.locale, run.case_set.cases))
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
        columns = [name for name in LABELS.columns if not name.endswith("_record")]
        return self.run.store.read(LABELS, self.run.plan.eval, columns)

    def given(self, items: Sequence[Item], by: str) -> dict[tuple[str, str], bool | None]:
        """What a person had said when this review was opened, by answer key and criterion."""
        by_key, given = {item.key: item for item in items}, {}
        for row in self.labels_by(by).iter_rows(named=True):
            item, key = by_key.get(row["answer_key"]), (row["answer_key"], row["criterion"])
            # A label counts towards a spot check only once it has been given in one.
            is_of_this_kind = item and (key in given or item.sampling != "random" or row["sampling"] == "random")
            if item and is_of_this_kind and item.questions.get(row["criterion"]) == row["question"]:
                given[key] = row["verdict"]
        return given

    def save(self, labels: Iterable[tuple[Item, str, bool | None, str]]) -> int:
        """Each is an item, a criterion, the verdict and who gave it. All are saved, or none."""
        rows = [self._row(*label) for label in labels]
        if rows:
            self.run.store.add(LABELS, self.run.plan.eval, new_id(), rows)
        return len(rows)

    def _row(self, item: Item, criterion: str, verdict: bool | None, by: str) -> dict[str, Any]:
        return {
            "eval": self.run.plan.eval,
            "answer_key": item.key,
            "criterion": criterion,
            "verdict": verdict,
            "by": by,
            "at": datetime.now(UTC),
            "sampling": item.sampling,
            "run_id": self.run.plan.run_id,
            "system": item.system,
            "case_id": item.case.id,
            "trial": item.trial,
            "split": item.case.split,
            "question": item.questions[criterion],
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
