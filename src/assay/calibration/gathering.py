"""Gathering an eval's labels from its file, its export and the store, and holding each to its question."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import orjson
import polars as pl

from assay.calibration.history import History
from assay.calibration.label_file import read_answer_labels
from assay.calibration.labels import DETAILS, IDENTITY, Label, Labelled, add_rows, read_labels, standing
from assay.core.answers import Answer
from assay.core.errors import InputError
from assay.core.files.text import decode, read_bytes, write_whole
from assay.core.hashing import digest
from assay.core.masking import excerpt, mask
from assay.core.models import Record
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.evals.judge.criterion import Criterion, Question
from assay.evals.loading import EvalFile
from assay.results.record.reader import Reader
from assay.store.store import Store
from assay.store.tables import LABEL_DETAILS, LABELS

EXPORT_SUFFIX = "reviews.jsonl"
SUBJECT, CALIBRATION_SUFFIX = "criteria", "calibration.json"


class Reworded(Record):
    """So many labels of a criterion are left out, since they answer another question."""

    labels: int
    question: str

    def __str__(self) -> str:
        return f'{self.labels:,} of its labels answer an earlier question ("{self.question}")'


@dataclass
class Gathered:
    # By answer key, with only the labels that stand and that answer a question which the judge would be asked.
    labelled: dict[str, Labelled]
    reworded: dict[str, Reworded]
    history: History


def needs_label(criterion: Criterion, case: Case, answer: Answer) -> bool:
    """False where the question names a variable that the case lacks, as a stored case or a logged request may."""
    try:
        return criterion.applies(case) and isinstance(criterion.ask(case, answer), Question)
    except ValueError:
        return False


def gather_labels(
    file: EvalFile, store: Store, case_set: CaseSet, criteria: Mapping[str, Criterion], keep: Collection[str] = ()
) -> Gathered:
    """`keep` names the criteria whose labels, by the user's word, answer the question as it now stands."""
    labelled: dict[str, Labelled] = {}
    if file.eval.judge and file.eval.judge.labels:
        with file.at("judge", "labels"):
            location = file.sources.locate(file.eval.judge.labels)
        labelled = read_answer_labels(location, file, case_set, criteria)
    add_rows(labelled, _reviews(file, store), store, case_set.cases)
    for entry in labelled.values():
        try:
            for criterion in (each for each in criteria.values() if entry.place and each.applies(entry.case)):
                criterion.ask(entry.case, *entry.answers)
        except ValueError as error:
            raise InputError(f"{entry.place}: {error}") from None
        asked = [name for name, criterion in criteria.items() if needs_label(criterion, entry.case, *entry.answers)]
        entry.labels = {name: entry.labels[name] for name in asked if name in entry.labels}
    history = History(store, file.eval.name, SUBJECT, file.beside(CALIBRATION_SUFFIX))
    history.inherit(labelled.values())
    reworded = {
        name: left_out
        for name, criterion in criteria.items()
        if (left_out := _hold_to_question(labelled.values(), name, criterion, history, keep=name in keep))
    }
    return Gathered({key: entry for key, entry in labelled.items() if entry.labels}, reworded, history)


def _hold_to_question(
    entries: Collection[Labelled], name: str, criterion: Criterion, history: History, *, keep: bool
) -> Reworded | None:
    """Leave only the labels that stand. One that doesn't name its question answers the one of its first use."""
    meaning = mask(criterion.meaning())
    wording = digest(_words(meaning))
    tied: dict[str, dict[str, str]] = defaultdict(dict)
    for event in history.questions(name):
        for answer in event.answers:
            tied[answer][event.wording] = event.question
    left_out: Counter[str] = Counter()
    to_tie = []
    for entry in (entry for entry in entries if name in entry.labels):
        labels, ties = entry.labels.pop(name), tied.get(entry.id, {})
        same = {_words(mask(criterion.for_people(entry.case))), _words(meaning)}
        is_vouched = keep or _vouched(wording) in ties
        if keep or (not ties and any(label.question is None for label in labels)):
            to_tie.append(entry.id)
        fitting: list[Label] = []
        others: list[Label] = []
        for label in labels:
            fits = _words(mask(label.question)) in same if label.question else not ties or wording in ties
            (fitting if fits or is_vouched else others).append(label)
        if stand := [regraded for label in standing(fitting) if (regraded := _regraded(label, criterion))]:
            entry.labels[name] = stand
        elif others := standing(others):
            left_out[others[0].question or next(iter(ties.values()))] += 1
    history.note_asked(name, _vouched(wording) if keep else wording, excerpt(meaning, 200), to_tie)
    if not left_out:
        return None
    return Reworded(labels=left_out.total(), question=excerpt(left_out.most_common(1)[0][0], 80))


def _words(question: str) -> str:
    return " ".join(question.casefold().split())


def _vouched(wording: str) -> str:
    """A tie by the user's word, which also holds for labels that name another question."""
    return f"kept {wording}"


def _regraded(label: Label, criterion: Criterion) -> Label | None:
    """None for a label from before the criterion had this scale."""
    try:
        return label.saying(label.said, criterion)
    except ValueError:
        return None


def _reviews(file: EvalFile, store: Store) -> pl.DataFrame:
    both = pl.concat([_exported(file), read_labels(store, file.eval.name)])
    return both.unique(IDENTITY).sort("at", *IDENTITY[:-1])


def _exported(file: EvalFile) -> pl.DataFrame:
    path = file.beside(EXPORT_SUFFIX)
    lines = decode(read_bytes(str(path))).split("\n") if path.exists() else []
    try:
        rows = [orjson.loads(line) for line in lines if line.strip()]
        columns = {name: [row[name] for row in rows] for name in LABELS.columns}
        columns |= {name: [row.get(name) for row in rows] for name in DETAILS}
        schema = dict(LABELS.types) | {name: LABEL_DETAILS.types[name] for name in DETAILS}
        return pl.DataFrame(columns | {"at": list(map(datetime.fromisoformat, columns["at"]))}, schema=schema)
    except ValueError, TypeError, KeyError:
        raise InputError(f"{path.name} is damaged, perhaps by a merge. Restore it from git.") from None


def count_unexported(file: EvalFile, store: Store) -> int:
    return store.read(LABELS, file.eval.name, IDENTITY).join(_exported(file), on=IDENTITY, how="anti").height


def export_labels(file: EvalFile, reader: Reader) -> tuple[Path, int]:
    """Adds the store's labels to the file that travels in git, and gives how many it then holds."""
    rows = _reviews(file, reader.store)
    if not reader.reveals(file.eval.name):
        hidden = rows.filter(split="holdout").join(_exported(file), on=IDENTITY, how="anti")
        rows = rows.join(hidden, on=IDENTITY, how="anti", maintain_order="left")
    path = file.beside(EXPORT_SUFFIX)
    write_whole(path, b"".join(orjson.dumps(row) + b"\n" for row in rows.iter_rows(named=True)))
    return path, rows.height
