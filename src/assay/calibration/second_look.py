"""A second look at the labelled answers on which the judge differs from people. It shows only the open half."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import polars as pl

from assay.calibration.gathering import SUBJECT, gather_labels
from assay.calibration.history import is_open
from assay.calibration.labels import Label, consensus, usual_grade
from assay.calibration.review import Item, Review
from assay.core.answers import Answer
from assay.evals.cases.case import Case
from assay.results.record.reader import Reader
from assay.store.store import Store
from assay.store.tables import CALIBRATION_VERDICTS, CALIBRATIONS


def latest_calibration(store: Store, eval_name: str) -> dict[str, Any] | None:
    rows = store.read(CALIBRATIONS, eval_name).filter(subject=SUBJECT).sort("at")
    return rows.row(-1, named=True) if rows.height else None


@dataclass(frozen=True)
class Difference:
    labels: list[Label]
    people: bool | int
    judge: bool | int
    reason: str


class SecondLook(Review):
    origin = "labels"

    def __init__(self, review: Review, reader: Reader) -> None:
        """`review` is any other of the same eval, for its criteria."""
        super().__init__(review.store, review.file, review.case_set, review.by)
        self.subject, self.name = f"the disagreements of {self.file.eval.name}", review.name
        self._gathered = gather_labels(self.file, self.store, self.case_set, self.criteria)
        # By answer key and criterion.
        self.differences = dict(self._differences(reader))

    def _differences(self, reader: Reader) -> Iterator[tuple[tuple[str, str], Difference]]:
        name, labelled = self.file.eval.name, self._gathered.labelled
        if not (calibration := latest_calibration(self.store, name)):
            return
        is_served = pl.col("served_model").eq_missing(calibration["served_model"])
        verdicts = self.store.read(CALIBRATION_VERDICTS, name).filter(
            is_served,
            pl.col("status").str.contains(r"^(pass|fail|-?\d+)$"),
            judge_fingerprint=calibration["judge_fingerprint"],
        )
        revisited = set(self.labels.select("answer_key", "criterion").rows())
        for key, criterion, said, reason in (
            verdicts.sort("at").select("answer_key", "criterion", "status", "reason").rows()
        ):
            entry = labelled.get(key)
            if entry and criterion in entry.labels and is_open(entry.id) and reader.shows(name, entry.case):
                labels, grade = entry.labels[criterion], usual_grade(entry.labels[criterion])
                people, judge = consensus(labels) if grade is None else grade, {"pass": True, "fail": False}.get(said)
                judged = int(said) if judge is None else judge
                if people != judged or (key, criterion) in revisited:
                    yield (key, criterion), Difference(labels, people, judged, reason)

    @cached_property
    def answers(self) -> pl.DataFrame:
        keys = sorted({key for key, _ in self.differences})
        rows = pl.DataFrame(
            {"key": keys, "position": [int(key[1:8], 16) for key in keys]}, {"key": pl.String, "position": pl.Int64}
        )
        return rows.with_columns(system=pl.lit(self.origin), trial=0)

    def texts(self, chosen: pl.DataFrame) -> Iterator[tuple[dict[str, Any], Case, Answer]]:
        for row in chosen.to_dicts():
            entry = self._gathered.labelled[row["key"]]
            yield row, entry.case, entry.answers[0]

    def shown(self) -> list[Item]:
        """Records that they were seen, so that a judge which is changed after this is not measured on them."""
        items = [
            replace(item, criteria=own)
            for item in self.items(self.answers, "by_verdict")
            if (own := {name: each for name, each in item.criteria.items() if (item.key, name) in self.differences})
        ]
        if items:
            self._gathered.history.note_shown(entry.id for entry in self._gathered.labelled.values())
            self._gathered.history.save()
        return items

    def save(self, labels: Iterable[tuple[Item, str, Label]]) -> int:
        def marked(item: Item, name: str, label: Label) -> Label:
            difference = self.differences.get((item.key, name))
            was_bent = difference and any(each.sampling == "second_look" for each in difference.labels)
            is_the_same = difference and not was_bent and label.said == difference.people
            return label if is_the_same else replace(label, sampling="second_look")

        return super().save((item, name, marked(item, name, label)) for item, name, label in labels)
