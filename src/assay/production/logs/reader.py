"""From logs to batches of rows that are new, meet the contract and are masked."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import time
from functools import partial
from itertools import chain, takewhile
from typing import Any

import orjson

from assay.core.errors import AssayError, InputError, listed
from assay.core.files.cells import as_text
from assay.core.files.row import Row
from assay.core.files.rows import scan_rows
from assay.core.hashing import digest
from assay.evals.loading import EvalFile
from assay.evals.systems.otlp import holds_traces, requests_in, spans_in
from assay.evals.systems.traces import Span
from assay.production.logs.batches import Batch, Logged, commit, finish_sealed, ingest_folder, ingest_lease
from assay.production.logs.ledger import HEAD_ROWS, Ledger, Log, mark
from assay.production.logs.log_files import LogFile, find_logs
from assay.production.logs.personal_data import Masker, mask_personal, mask_within, masking_notice
from assay.production.logs.requests import FEEDBACK_KINDS, Request, RequestReader, contract_faults, masked_requests
from assay.production.logs.summary import IngestSummary, summarise_batches
from assay.production.logs.traffic import Traffic
from assay.store.log_tables import FEEDBACK, SET_ASIDE, TRAFFIC, TRAFFIC_DETAILS
from assay.store.store import Store

BATCH_ROWS = 5000
BATCH_CHARACTERS = 8_000_000
LONGEST_SET_ASIDE = 10_000


@dataclass(slots=True)
class _Reading:
    row: Row
    content: int
    request: Request | None
    occurrence: int = 0
    marks: list[int] = field(default_factory=list)


class LogReader:
    def __init__(
        self, store: Store, file: EvalFile, logs: list[str], fields: dict[str, str], *, only_feedback: bool = False
    ) -> None:
        config = file.eval
        self.store, self.eval_name = store, config.name
        self.batch_ids: list[str] = []
        self.unknown_feedback: Counter[str] = Counter()
        self._reader = RequestReader(fields, config.fields.get("input"), config.locale, only_feedback)
        self._logs, self._absent = find_logs(logs, store.uri)
        # Why each file that could not be read to its end could not.
        self.unread = [mask_personal(str(fault)) for fault in self._absent]
        self.masker, self._masking_notice = Masker(file), masking_notice(config)
        self._traces: dict[str, set[str]] = {}
        self._only_feedback = only_feedback
        self._settings = [fields, config.fields.get("input"), config.locale, only_feedback]
        self._stamps = f"{ingest_folder(config.name)}/read"

    def require_logs(self) -> None:
        """For a user who is there to mend a path, before anything is read."""
        if self._absent:
            raise self._absent[0]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Hold the eval's logs for this process alone, and learn what has been read before."""
        self.store.set_up()
        with ingest_lease(self.store, self.eval_name):
            self._open()
            yield

    def _open(self) -> None:
        self.batch_ids += finish_sealed(self.store, self.eval_name)
        read = self.store.objects.list(self._stamps)
        self._changed = [log for log in self._logs if self._stamp(log) not in read]
        self._ledger = Ledger(self.store, self.eval_name)
        self._is_first = not self._ledger.length
        if self._changed:
            self._ledger.load()

    def _stamp(self, file: LogFile) -> str:
        return f"{self._stamps}/{digest(file.stamp, self._settings)}"

    def batches(self) -> Iterator[Batch]:
        """Each must be stored before the next is asked for."""
        try:
            for file in self._changed:
                try:
                    yield from self._batches_of(file)
                except AssayError as error:
                    self.unread.append(mask_personal(str(error)))
        finally:
            self._ledger.close()

    def store_batch(self, batch: Batch) -> None:
        if batch.marks and batch.id not in self.batch_ids:
            commit(self.store, batch, self._ledger.length)
            self._ledger.length += 1
            self.batch_ids.append(batch.id)
        if batch.stamp:
            self.store.objects.write(batch.stamp, b"")

    def notices(self) -> list[str]:
        said = [self._masking_notice] if self._is_first and self.batch_ids else []
        if unknown := self.unknown_feedback:
            values = listed(f'"{word}" ({count:,})' for word, count in unknown.most_common())
            said.append(f"Not counted as feedback, since it is none of {listed(FEEDBACK_KINDS)}: {values}.")
        return said

    def summary(self) -> IngestSummary:
        summary = summarise_batches(Traffic(self.store, self.eval_name), self.batch_ids)
        return summary.model_copy(update={"unread": self.unread, "notices": self.notices()})

    def _rows_of(self, file: LogFile) -> Iterator[Row]:
        return scan_rows(file.location, self._reader.known, is_log=True)

    def _spans_beside(self, file: LogFile, trace_ids: Collection[str]) -> Iterator[Span]:
        """A trace can be spread over files. Each is searched only where it shares a trace with this one."""
        for other in self._logs:
            if other is not file and not self._trace_ids(other).isdisjoint(trace_ids):
                yield from (
                    span for row in self._rows_of(other) for span in spans_in(row) if span.trace_id in trace_ids
                )

    def _trace_ids(self, file: LogFile) -> set[str]:
        if file.location not in self._traces:
            self._traces[file.location] = found = set[str]()
            # A file that can't be read is reported at its own turn.
            with suppress(AssayError):
                rows = takewhile(lambda row: row.fault or holds_traces(row), self._rows_of(file))
                found.update(span.trace_id for row in rows for span in spans_in(row))
        return self._traces[file.location]

    def _batches_of(self, file: LogFile) -> Iterator[Batch]:
        rows = requests_in(self._rows_of(file), file.location, partial(self._spans_beside, file))
        batched = _batched(map(_with_blanks, rows))
        top = next(batched)
        filled = [row.cells for row in top if row.cells]
        wanted = ("id", "input") if self._only_feedback else ("input", "messages")
        if filled and not any(self._reader.has_field(cells, *wanted) for cells in filled):
            raise InputError(
                f"{file.name}: no column holds the {wanted[0]}; its columns are {listed(filled[0], 12)}. "
                f"Name it with --field {wanted[0]}=COLUMN, or under `monitor.log_fields`."
            )
        self._reader.learn_dates(filled)
        first = list(map(self._read, top))
        whole = [r for r in first if r.request and (self._only_feedback or (r.request.input and r.request.answer))]
        head = [reading.content for reading in whole if not reading.row.is_open or len(whole) == 1]
        log = self._ledger.open_log(file.location, head[:HEAD_ROWS])
        for readings in chain([first], (list(map(self._read, rows)) for rows in batched)):
            yield self._batch(file, log, readings)
        yield Batch(self.eval_name, log, "", stamp=self._stamp(file))

    def _read(self, row: Row) -> _Reading:
        reading = _Reading(
            row, mark(row.text.encode(errors="replace").decode(), self._reader.without_feedback(row.cells)), None
        )
        if not row.fault:
            try:
                reading.request = self._reader.read(row.cells)
            except ValueError:
                row.fault = self._masked_fault(row)
        return reading

    def _masked_fault(self, row: Row) -> str:
        """A reason quotes the start of a value, and half an address would no longer be recognised."""
        try:
            self._reader.read(mask_within(row.cells))
        except ValueError as error:
            return str(error)
        return "a value has the wrong shape"

    def _batch(self, file: LogFile, log: Log, readings: list[_Reading]) -> Batch:
        batch = Batch(self.eval_name, log, mask_personal(file.location))
        for reading in readings:
            reading.occurrence = self._ledger.occurrence(reading.content)
            reading.marks = self._marks(log, reading)
        new = [r for r in readings if not r.request or any(not self._ledger.has(m) for m in self._parts(r).values())]
        readable = [reading for reading in new if reading.request]
        requests = [reading.request for reading in readable if reading.request]
        for position, fault in contract_faults(requests, only_feedback=self._only_feedback).items():
            readable[position].row.fault = fault
        name = mask_personal(file.name)
        good = [(reading, reading.request) for reading in new if reading.request and not reading.row.fault]
        masked = masked_requests([request for _, request in good], self.masker)
        bad = [reading for reading in new if reading.row.fault]
        shown = self.masker.masked([{"reason": reading.row.fault, "text": _shown(reading.row)} for reading in bad])
        for (reading, request), copy in zip(good, masked, strict=True):
            self._accept(batch, reading, request, copy, f"{name}, {reading.row.spot}")
        for reading, said in zip(bad, shown, strict=True):
            # Marks of its own, so that it is tried again when the settings are mended.
            if self._take(batch, [mark("set aside", reading.marks[0])]):
                place = f"{name}, {reading.row.spot}"
                batch.add(SET_ASIDE, said | {"place": place, "text": said["text"][:LONGEST_SET_ASIDE]})
        return batch

    def _marks(self, log: Log, reading: _Reading) -> list[int]:
        """A row is known if any of these is. The first tells identical rows apart by counting them."""
        request, row = reading.request, reading.row
        has_clock_time = bool(request and request.at and request.at.time() != time())
        # With a time of day, the same row in another file is the same request, as in exports that overlap.
        marks = [mark(None if has_clock_time else log.id, reading.content, reading.occurrence)]
        if request and request.id:
            marks.append(
                mark(
                    request.id,
                    request.at and request.at.timestamp(),
                    request.input,
                    request.answer and request.answer.output,
                )
            )
        if row.opening is not None:
            unfinished = mark(log.id, row.spot, row.opening)
            marks += [unfinished] if row.is_open or self._ledger.has([unfinished]) else []
        return marks

    def _parts(self, reading: _Reading) -> dict[str, list[int]]:
        """The marks of a row's answer, and of each kind of feedback in it."""
        assert reading.request
        parts = {
            kind: [mark(m, kind, reading.request.correction) for m in reading.marks]
            for kind in reading.request.feedback
        }
        return parts if self._only_feedback and parts else {TRAFFIC.name: reading.marks} | parts

    def _take(self, batch: Batch, marks: list[int]) -> bool:
        if is_new := not self._ledger.has(marks):
            self._ledger.add(marks)
            batch.marks += marks
        return is_new

    def _accept(self, batch: Batch, reading: _Reading, request: Request, masked: Request, place: str) -> None:
        key = digest(request.id or reading.marks[0])
        row: dict[str, Any] = {
            "request_key": key,
            "request_id": masked.id,
            "at": masked.at or (None if self._only_feedback else batch.at),
            "place": place,
            "input": _text(masked.input),
            "variables": _text(masked.variables or None),
            "output": masked.answer and masked.answer.output,
        }
        for part, marks in self._parts(reading).items():
            if not self._take(batch, marks):
                continue
            if part != TRAFFIC.name:
                said = {"kind": part, "correction": masked.correction, "comment": masked.comment}
                batch.add(FEEDBACK, row | said | {"at": row["at"] or batch.at})
            elif answer := masked.answer:
                more = {name: getattr(answer, name) for name in ("status", "error", "served_model", "cost", "latency")}
                more |= {"context": _text(answer.context), "tool_calls": _text(answer.tool_calls)}
                # Requests that share an id must not share their scores.
                if repeats := batch.keys[key]:
                    row["request_key"] = digest(key, repeats)
                batch.keys[key] += 1
                batch.answers.append(Logged(request, masked, batch.add(TRAFFIC, row | more)))
                if answer.messages is not None or answer.state is not None:
                    details = {"messages": _text(answer.messages), "state": orjson.dumps(answer.state).decode()}
                    batch.add(TRAFFIC_DETAILS, {"request_key": row["request_key"]} | details)
                if request.unknown_feedback and len(self.unknown_feedback) < 100:
                    self.unknown_feedback[mask_personal(request.unknown_feedback)[:40]] += 1


def _with_blanks(row: Row) -> Row:
    """In a line of JSON, an empty output is an answer."""
    if row.spot.startswith("line"):
        row.cells |= dict.fromkeys(row.blank, "")
    return row


def _batched(rows: Iterator[Row]) -> Iterator[list[Row]]:
    """Split rows into batches of at most 5,000. An empty log gives one empty batch."""
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row.text) + len(str(row.cells))
        if len(batch) >= BATCH_ROWS or size >= BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch


def _text(value: Any) -> str | None:
    return None if value is None else as_text(value)


def _shown(row: Row) -> str:
    if row.cells:
        return as_text(mask_within(row.cells))[: 2 * LONGEST_SET_ASIDE]
    return re.sub(r"[\ud800-\udfff]", "_", row.text[: 2 * LONGEST_SET_ASIDE])
