"""All of an eval's labels: those of its labels file, those in the store, and those exported from a store."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import orjson
import polars as pl

from assay.answers import Answer
from assay.calibration.label_file import read_answer_labels
from assay.calibration.labels import Labelled, add_rows, standing
from assay.cases.case import Case
from assay.cases.sets import CaseSet
from assay.config.loading import EvalFile
from assay.errors import InputError
from assay.files.text import decode, read_bytes
from assay.files.writing import write_whole
from assay.judge.criterion import Criterion, Question
from assay.store.label_tables import LABELS
from assay.store.store import Store

EXPORT_SUFFIX = "reviews.jsonl"
_IDENTITY = ["answer_key", "criterion", "by", "at"]


def needs_label(criterion: Criterion, case: Case, answer: Answer) -> bool:
    return criterion.applies(case) and isinstance(criterion.ask(case, answer), Question)


def gather_labels(
    file: EvalFile, store: Store, case_set: CaseSet, criteria: Mapping[str, Criterion]
) -> dict[str, Labelled]:
    """By answer key, with only the labels that stand and that answer a question which the judge would be asked."""
    labelled: dict[str, Labelled] = {}
    if file.eval.judge and file.eval.judge.labels:
        with file.at("judge", "labels"):
            location = file.sources.locate(file.eval.judge.labels)
        labelled = read_answer_labels(location, file, case_set, criteria)
    add_rows(labelled, _reviews(file, store))
    for entry in labelled.values():
        try:
            asked = [name for name, criterion in criteria.items() if needs_label(criterion, entry.case, *entry.answers)]
        except ValueError as error:
            if entry.place:
                raise InputError(f"{entry.place}: {error}") from None
            # A stored case can't be given the variable that a criterion has come to need.
            asked = []
        entry.labels = {name: labels for name in asked if (labels := standing(entry.labels.get(name, ())))}
    return {key: entry for key, entry in labelled.items() if entry.labels}


def _reviews(file: EvalFile, store: Store) -> pl.DataFrame:
    both = pl.concat([_exported(file), store.read(LABELS, file.eval.name)])
    return both.unique(_IDENTITY).sort("at", *_IDENTITY[:-1])


def _exported(file: EvalFile) -> pl.DataFrame:
    path = file.beside(EXPORT_SUFFIX)
    lines = decode(read_bytes(str(path))).split("\n") if path.exists() else []
    try:
        rows = [orjson.loads(line) for line in lines if line.strip()]
        columns = {name: [row[name] for row in rows] for name in LABELS.columns}
        return pl.DataFrame(columns | {"at": list(map(datetime.fromisoformat, columns["at"]))}, schema=LABELS.types)
    except (ValueError, TypeError, KeyError):
        raise InputError(f"{path.name} is damaged, perhaps by a merge. Restore it from git.") from None


def count_unexported(file: EvalFile, store: Store) -> int:
    return store.read(LABELS, file.eval.name, _IDENTITY).join(_exported(file), on=_IDENTITY, how="anti").height


def export_labels(file: EvalFile, store: Store, *, reveal: bool) -> tuple[Path, int]:
    """Adds the store's labels to the file that travels in git, and gives how many it then holds."""
    rows = _reviews(file, store)
    if not reveal:
        hidden = rows.filter(split="holdout").join(_exported(file), on=_IDENTITY, how="anti")
        rows = rows.join(hidden, on=_IDENTITY, how="anti", maintain_order="left")
    path = file.beside(EXPORT_SUFFIX)
    write_whole(path, b"".join(orjson.dumps(row) + b"\n" for row in rows.iter_rows(named=True)))
    return path, rows.height
