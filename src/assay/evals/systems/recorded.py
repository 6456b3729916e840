"""Answers that were given earlier and saved in a file."""

from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import PurePath
from typing import Any

from pydantic import Field, field_validator

from assay.core.answers import Answer
from assay.core.errors import InputError, listed, suggest
from assay.core.files.cells import as_text
from assay.core.files.numbers import notation_of
from assay.core.files.paths import roots_of, with_paths
from assay.core.files.row import Row, column_key
from assay.core.files.rows import scan_rows
from assay.core.hashing import digest
from assay.core.models import Texts, problem_at
from assay.core.sentences import ANY_WORD
from assay.evals.calls.prices import priced
from assay.evals.cases.case import Case, plain
from assay.evals.cases.sets import ALIASES, id_from_input
from assay.evals.scorer import Setup
from assay.evals.systems.base import System
from assay.evals.systems.otlp import requests_in
from assay.evals.systems.reported import NO_OUTPUT, REPORTED_FIELDS, read_reported

MOST_TRIALS = 1000
_OTHER_NAMES = {"id": ("case_id",), "input": ALIASES["input"], "output": ("answer", "response")}
_FIELDS = ("id", "input", "trial", *REPORTED_FIELDS)
_COLUMNS = {*_FIELDS, *(name for names in _OTHER_NAMES.values() for name in names)}
_key = cache(column_key)


class RecordedSystem(System):
    """Answers that were given earlier, in a file."""

    recorded: str = Field(description="A file with id and output, and optionally trial, context, cost and more.")

    fields: dict[str, str | None] = Field({}, description="The column or path for a field, where its name differs.")
    where: dict[str, Texts] = Field({}, description="Only the rows with one of these values in each column or path.")

    _setup: Setup
    _output_columns: set[str] = set()
    _trials: dict[int, int]
    _has_cost = False

    @field_validator("fields")
    @classmethod
    def _fields_exist(cls, fields: dict[str, str | None]) -> dict[str, str | None]:
        for name in fields.keys() - _FIELDS:
            raise problem_at(name, f"a recorded answer has no such field. {suggest(name, _FIELDS)}")
        return fields

    def prepare(self, setup: Setup) -> None:
        self._setup = setup
        spots: dict[tuple[str, int], str] = {}
        content, has_answers = 0, False
        for case_id, trial, answer, row in self._read():
            if (case_id, trial) in spots:
                raise InputError(
                    f'{row.place}: case "{case_id}" already has an answer in {spots[case_id, trial]}. '
                    "Remove one of them, or number them in a trial column."
                )
            spots[case_id, trial] = row.spot
            # A sum, so that the order of the rows doesn't count.
            content += int(digest(case_id, trial, answer), 16)
            has_answers |= answer.status != "error" or not (answer.error or "").startswith(NO_OUTPUT)
            self._has_cost |= answer.cost is not None
        if not has_answers:
            fix = "Check `where`" if self.where and not spots else 'Give it the columns "id" and "output"'
            raise InputError(f"{PurePath(self.recorded).name} holds no answers. {fix}.")
        # Numbered from 0 or from 1, they are the same trials.
        self._trials = {trial: rank for rank, trial in enumerate(sorted({trial for _, trial in spots}))}
        if len(self._trials) > MOST_TRIALS:
            raise InputError(f"it has over {MOST_TRIALS:,} different trials. Number each case's trials from 0.")
        setup.sources.note("recorded answers", str(content))

    def identity(self) -> dict[str, Any]:
        return {"version": self.version} if self.version else {}

    @property
    def trials(self) -> int:
        return len(self._trials)

    @property
    def has_cost(self) -> bool:
        return self._has_cost

    @property
    def output_columns(self) -> set[str]:
        return self._output_columns

    def answers(self) -> Iterator[tuple[str, int, Answer]]:
        """Read afresh each time, since a file of long answers must not be held in memory."""
        trials = self._trials
        return ((case_id, trials[trial], answer) for case_id, trial, answer, _ in self._read())

    def _read(self) -> Iterator[tuple[str, int, Answer, Row]]:
        setup = self._setup
        notation = notation_of(setup.locale) if setup.locale else None
        finder = _CaseFinder(setup)
        paths, unseen = [*self.fields.values(), *self.where], {*filter(None, self.fields.values()), *self.where}
        location, traced = setup.sources.locate(self.recorded), Counter[str]()
        for row in requests_in(scan_rows(location, _COLUMNS | roots_of(paths)), location):
            if row.fault:
                raise InputError(f"{row.place}: {row.fault}.")
            cells = {_key(name): value for name, value in with_paths(row, paths).cells.items()}
            unseen = {path for path in unseen if _key(path) not in cells}
            if self.where and not all(_is_among(cells.get(_key(path)), wanted) for path, wanted in self.where.items()):
                continue
            try:
                cells = self._named(cells, set(map(_key, row.blank)))
                case_id = (case := finder.case(cells)).id
                # Traces have no trial, so those of one case count in the order of their times.
                trial = traced[case_id] if row.spot.startswith("trace") else _trial(cells)
                traced[case_id] += 1
                yield case_id, trial, priced(read_reported(cells, notation, case), self.price), row
            except ValueError as error:
                raise InputError(f"{row.place}: {str(error).rstrip('.?')}.") from None
        if unseen:
            raise InputError(f'{PurePath(self.recorded).name}: no row has a value at "{min(unseen)}". Check that name.')

    def _named(self, cells: dict[str, Any], blank: set[str]) -> dict[str, Any]:
        """A row's cells under the names of the fields. `fields` outranks exact names, which outrank other names."""
        columns = {name: _key(column or "") for name, column in self.fields.items()}
        taken = {*columns, *columns.values()}
        for name, others in _OTHER_NAMES.items():
            found = [c for c in (name, *others) if c not in taken and (c in cells or (name == "output" and c in blank))]
            if name not in columns and found:
                if found[1:] and found[0] != name:
                    raise ValueError(f'both "{found[0]}" and "{found[1]}" could be the {name}. Choose with `fields`')
                columns[name] = found[0]
        # An empty answer is an answer, and fails. An empty cell in a sheet is no answer.
        if (output := columns.get("output")) in blank:
            cells[output or ""] = ""
        self._output_columns.add(output or "")
        named = {name: cells[column] for name, column in columns.items() if column in cells}
        # With the output named, no other column can be taken for it.
        others_count = "output" not in self.fields
        return {key: cells[key] for key in cells if key not in taken and (others_count or key in _FIELDS)} | named


def _is_among(value: Any, wanted: list[str]) -> bool:
    return plain(as_text(value)).casefold() in (plain(each).casefold() for each in wanted)


def _trial(cells: dict[str, Any]) -> int:
    trial = as_text(cells.get("trial", 0)).strip().removesuffix(".0")
    if not trial.isdecimal():
        raise ValueError(f'the trial "{trial}" is no whole number. Count the trials from 0')
    return int(trial)


def _asks_the_same(given: Any, case: Case) -> bool:
    """One may hold the other, as a whole prompt holds its question."""
    if given == case.input or not (given and case.input):
        return True
    recorded = Case(input=given)
    texts = recorded.input_text, recorded.question, case.input_text, case.question
    whole, asked, case_whole, case_asked = (" ".join(ANY_WORD.findall(text.casefold())) for text in texts)
    return case_asked in whole or asked in case_whole


class _CaseFinder:
    """By id, or in a file without ids by the input."""

    def __init__(self, setup: Setup) -> None:
        self._cases = setup.cases
        self._ids = {case.id: case for case in setup.cases}
        self._by_input: dict[str, list[Case]] = {}

    def case(self, cells: dict[str, Any]) -> Case:
        if "id" in cells:
            if (case_id := plain(as_text(cells["id"]))) not in self._ids:
                raise ValueError(f'no case has the id "{case_id}". {suggest(case_id, sorted(self._ids))}')
            if "input" in cells and not _asks_the_same(cells["input"], self._ids[case_id]):
                raise ValueError(
                    f'it answers another input than the case "{case_id}" has. Record the answer anew, '
                    "or add `fields: {input: null}` if that column means something else"
                )
            return self._ids[case_id]
        if "input" not in cells:
            raise ValueError(f"it has no id (only: {listed(cells)}). Give each answer its case's id or input")
        if not self._by_input:
            for case in self._cases:
                self._by_input.setdefault(id_from_input(case), []).append(case)
        matching = self._by_input.get(id_from_input(Case(input=cells["input"])), [])
        if len(matching) != 1:
            raise ValueError(f"{len(matching)} cases have this input. Give the answer its case's id")
        return matching[0]
