"""What has been done with an eval's labels: which judges were tried on them, and which of them people have seen."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import orjson
from pydantic import AwareDatetime, Field, ValidationError

from assay.calibration.labels import Labelled
from assay.core.errors import InputError
from assay.core.files.text import decode, read_bytes, write_whole
from assay.core.hashing import digest
from assay.core.models import Record
from assay.core.score import Status
from assay.store.store import Store, current_user
from assay.store.tables import CALIBRATION_HISTORY


class Event(Record):
    """`tried`: a judge was measured. `shown`: its mistakes were listed. `asked`: labels were tied to a question."""

    event: Literal["tried", "shown", "asked"]
    # The judge that was tried, or the criterion that was asked.
    about: str = ""
    # A hash of all that the judge was told, or of the question.
    wording: str = ""
    # A hash of the judge's verdicts.
    verdicts: str = ""
    question: str = ""
    # Only those that no earlier event of this kind names.
    answers: list[str] = []
    at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def id(self) -> str:
        return digest(self.event, self.about, self.wording, self.at.timestamp())


class CalibrationFile(Record):
    """What is read of the file in git. Its figures are for people, and are worked out anew from the verdicts."""

    fingerprint: str = ""
    served_model: str | None = None
    # A status, or on a scale the grade.
    verdicts: dict[str, dict[str, Status | int]] = {}
    history: list[Event] = []


def read_calibration_file(path: Path) -> CalibrationFile:
    try:
        return CalibrationFile.model_validate_json(decode(read_bytes(str(path))) if path.exists() else "{}")
    except ValidationError:
        raise InputError(f"{path.name} is damaged, perhaps by a merge. Restore it from git.") from None


def is_open(answer: str) -> bool:
    """Whether an answer is in the half that people and tuning may learn from. It never changes sides."""
    return int(answer, 16) % 2 == 0


class History:
    """The events of the store and of the calibration file together, so that deleting one of them forgets nothing."""

    def __init__(self, store: Store, eval_name: str, subject: str, path: Path) -> None:
        self._store, self._row, self.path = store, {"eval": eval_name, "subject": subject}, path
        self.file = read_calibration_file(path)
        stored = [Event(**row) for row in store.read(CALIBRATION_HISTORY, eval_name).filter(subject=subject).to_dicts()]
        self._saved = {event.id for event in stored}
        self.events = _in_order(stored + self.file.history)

    def inherit(self, entries: Collection[Labelled]) -> None:
        """An eval under a new name takes over the history of the same labels, from the store or its folder."""
        if self.events or not entries:
            return
        rows = self._store.read(CALIBRATION_HISTORY).filter(subject=self._row["subject"])
        histories = [[Event(**row) for row in own.to_dicts()] for own in rows.partition_by("eval")]
        for path in self.path.parent.glob(f"*.{self.path.name.split('.')[-2]}.json"):
            with suppress(InputError):
                histories.append(read_calibration_file(path).history)
        ids = {entry.id for entry in entries} if histories else set()
        related = (events for events in histories if any(ids.intersection(event.answers) for event in events))
        self.events = _in_order(chain.from_iterable(related))

    def _of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event.event == kind]

    def _add(self, event: Event) -> None:
        # Another machine's clock may be ahead, and the order is what counts.
        if self.events and event.at <= self.events[-1].at:
            event.at = self.events[-1].at + datetime.resolution
        self.events.append(event)

    def save(self) -> None:
        for event in self.events:
            if event.id not in self._saved:
                row = self._row | event.model_dump() | {"by": current_user()}
                self._store.add(CALIBRATION_HISTORY, self._row["eval"], event.id, [row])
                self._saved.add(event.id)

    def write_file(self, head: dict[str, Any] | None = None) -> None:
        """With a line for each event, so that a diff shows what was added. Without `head`, the file keeps its own."""
        if head is None:
            head = orjson.loads(decode(read_bytes(str(self.path)))) if self.path.exists() else {}
        events = [orjson.Fragment(event.model_dump_json(exclude_defaults=True)) for event in self.events]
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        write_whole(self.path, orjson.dumps(head | {"history": events}, option=options))

    def try_number(self, judge: str, verdicts: str, answers: Collection[str]) -> int:
        """Its place among the judges tried on any of these answers. Those that gave the same verdicts count once."""
        tries = self._of("tried")
        first = next((n for n, event in enumerate(tries) if any(key in answers for key in event.answers)), len(tries))
        by_judge: dict[str, str] = {}
        for event in tries[first:]:
            by_judge.setdefault(event.about, event.verdicts)
        own = by_judge.setdefault(judge, verdicts)
        return list(dict.fromkeys(by_judge.values())).index(own) + 1

    def note_try(self, judge: str, wording: str, verdicts: str, answers: Iterable[str]) -> None:
        tries = self._of("tried")
        new = _unnamed(answers, tries)
        if new or all(event.about != judge for event in tries):
            self._add(Event(event="tried", about=judge, wording=wording, verdicts=verdicts, answers=new))

    def note_shown(self, answers: Iterable[str]) -> None:
        if new := _unnamed(filter(is_open, answers), self._of("shown")):
            self._add(Event(event="shown", answers=new))

    def shown_before(self, wording: str | None) -> set[str]:
        """The answers that whoever wrote this wording may have learnt from. Without one, all that were ever shown."""
        shown: set[str] = set()
        for event in self.events:
            if event.event == "tried" and event.wording == wording:
                break
            shown.update(event.answers if event.event == "shown" else ())
        return shown

    def questions(self, criterion: str) -> list[Event]:
        return [event for event in self._of("asked") if event.about == criterion]

    def note_asked(self, criterion: str, wording: str, question: str, answers: Iterable[str]) -> None:
        if new := _unnamed(answers, [event for event in self.questions(criterion) if event.wording == wording]):
            self._add(Event(event="asked", about=criterion, wording=wording, question=question, answers=new))


def _in_order(events: Iterable[Event]) -> list[Event]:
    return sorted({event.id: event for event in events}.values(), key=lambda event: event.at)


def _unnamed(answers: Iterable[str], events: list[Event]) -> list[str]:
    return sorted(set(answers).difference(*(event.answers for event in events)))
