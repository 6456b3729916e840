"""The verdicts that a judge has given on labelled answers. The first one stands, so asking again can't reroll it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path

import orjson
import polars as pl
from pydantic import ValidationError

from assay.calibration.calibration import Calibration, Verdicts
from assay.calibration.exam import Exam
from assay.errors import InputError
from assay.files.text import decode, read_bytes
from assay.files.writing import write_whole
from assay.hashing import new_id
from assay.runs.plan import Record
from assay.score import Score, Status
from assay.store.label_tables import CALIBRATION_VERDICTS, CALIBRATIONS
from assay.store.store import current_user

_NO_REASON = "(the reason is in the store where this was calibrated)"


class _Travelling(Record):
    """What is read of the file in git. Its figures are for people, and are worked out anew from the verdicts."""

    fingerprint: str
    served_model: str | None
    verdicts: dict[str, dict[str, Status]]


class VerdictBook:
    def __init__(self, exam: Exam) -> None:
        self._exam, self._eval = exam, exam.file.eval.name
        self._path = exam.file.beside(exam.suffix)
        # By served model, with the one that was seen last at the end.
        self.verdicts: dict[str | None, Verdicts] = {}
        self._load()
        self._adopt_file()

    def _load(self) -> None:
        store, is_ours = self._exam.store, pl.col("judge_fingerprint") == self._exam.judge_fingerprint
        rows = store.read_files(CALIBRATION_VERDICTS, store.files(CALIBRATION_VERDICTS, self._eval), where=is_ours)
        columns = ("served_model", "answer_key", "criterion", "status", "reason")
        for model, key, name, status, reason in rows.sort("at").select(columns).iter_rows():
            self._latest(model).setdefault(key, {}).setdefault(name, Score(status, reason))

    def _latest(self, model: str | None) -> Verdicts:
        self.verdicts[model] = self.verdicts.pop(model, {})
        return self.verdicts[model]

    def _adopt_file(self) -> None:
        if not self._path.exists():
            return
        try:
            file = _Travelling.model_validate_json(decode(read_bytes(str(self._path))))
        except ValidationError:
            raise InputError(f"{self._path.name} is damaged, perhaps by a merge. Restore it from git.") from None
        if file.fingerprint == self._exam.fingerprint:
            verdicts = {
                key: {name: Score(status, _NO_REASON) for name, status in statuses.items()}
                for key, entry in self._exam.labelled.items()
                if entry.labels.keys() <= (statuses := file.verdicts.get(key, {})).keys()
                and "error" not in statuses.values()
            }
            self.add(file.served_model, verdicts)

    def unanswered(self, model: str | None) -> list[str]:
        known = self.verdicts.get(model, {})
        return [
            key for key, entry in self._exam.labelled.items() if not entry.labels.keys() <= known.get(key, {}).keys()
        ]

    def add(self, model: str | None, verdicts: Mapping[str, Mapping[str, Score]]) -> None:
        exam, known = self._exam, self.verdicts.get(model, {})
        shared = {"eval": self._eval, "judge_fingerprint": exam.judge_fingerprint, "served_model": model}
        new = {key: scores for key, scores in verdicts.items() if key not in known}
        rows = [
            shared
            | {"answer_key": key, "split": exam.labelled[key].case.split, "criterion": name}
            | {"status": score.status, "reason": score.reason, "at": datetime.now(UTC)}
            for key, scores in new.items()
            for name, score in scores.items()
        ]
        if rows:
            exam.store.add(CALIBRATION_VERDICTS, self._eval, new_id(), rows)
            self._latest(model).update({key: dict(scores) for key, scores in new.items()})

    def record(self, calibration: Calibration) -> None:
        """Once for each judge, labels, served model and rule."""
        row = calibration.model_dump(mode="json")
        row |= row["rule"] | {"criteria": orjson.dumps(row["criteria"]).decode()}
        row |= {"judge_fingerprint": self._exam.judge_fingerprint, "at": datetime.now(UTC), "by": current_user()}
        self._exam.store.add(CALIBRATIONS, self._eval, calibration.calibration_id, [row])

    def write_file(self, calibration: Calibration) -> Path:
        """It holds no text of a case or an answer, and has a line per answer so that a diff shows what moved."""
        head = calibration.model_dump(mode="json", exclude={"disagreements", "variations", "file", "unexported_labels"})
        known = self.verdicts[calibration.served_model]
        head["verdicts"] = {
            key: orjson.Fragment(orjson.dumps({name: score.status for name, score in known[key].items()}))
            for key in sorted(self._exam.labelled)
        }
        write_whole(self._path, orjson.dumps(head, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
        return self._path
