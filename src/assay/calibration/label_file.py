"""Reading a file of people's labels: a case's columns, an answer's columns, and the verdicts."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

from assay.calibration.labels import ANSWER_PARTS, LONGEST_NOTE, Label, Labelled, answer_key, only_words
from assay.core.answers import Answer
from assay.core.errors import InputError, listed, suggest
from assay.core.files.cells import as_bool, as_text
from assay.core.files.paths import with_paths
from assay.core.files.row import Row, column_key
from assay.core.files.rows import read_rows
from assay.core.masking import excerpt
from assay.evals.cases.attachments import AttachmentFinder
from assay.evals.cases.case import Case, plain
from assay.evals.cases.sets import ALIASES, CaseReader, CaseSet, id_from_input, known_columns, match_columns
from assay.evals.judge.criterion import Criterion
from assay.evals.judge.graded import Scale
from assay.evals.judge.pairwise import PAIRWISE
from assay.evals.loading import EvalFile
from assay.evals.systems.reported import read_reported

LABELLER = (
    *("labeller", "labeler", "annotator", "reviewer", "rater", "grader", "by"),
    *(f"{done}_by" for done in ("labelled", "labeled", "graded", "rated", "reviewed", "annotated")),
)
NOTE = ("note", "notes", "comment")
_GRADE = re.compile(r"(?P<grade>-?\d{1,9})(?:[.,]0+)?(?:\s*/\s*(?P<of>\d{1,9}))?")
_OUTPUT = ("output", "response", "answer")
_PAIR = (("output_a", "answer_a", "output_1"), ("output_b", "answer_b", "output_2"))
_WINNER = ("winner", "label")
_WINNERS = {"a": True, "1": True, "b": False, "2": False, "tie": None}


def yes_or_no(value: Any, column: str, place: str) -> bool | None:
    """None for a blank."""
    text = as_text(value).strip()
    if (verdict := as_bool(text.rstrip(".!"))) is None and text:
        raise InputError(f'{place}: {column} is "{excerpt(text, 40)}". Write yes or no, or leave it blank.')
    return verdict


def verdict_in(value: Any, criterion: Criterion, column: str, place: str) -> bool | int | None:
    """The verdict, or on a scale the grade. None for a blank."""
    text = as_text(value).strip()
    if not (text and isinstance(criterion, Scale)):
        return yes_or_no(value, column, place)
    grades, written = criterion.grades, _GRADE.fullmatch(text)
    if written and int(written["grade"]) in grades and int(written["of"] or grades[-1]) == grades[-1]:
        return int(written["grade"])
    for grade, name in criterion.levels.items():
        if only_words(text) in (only_words(name), only_words(str(grade), name)):
            return grade
    raise InputError(
        f'{place}: {column} is "{excerpt(text, 40)}". '
        f"Write a whole grade from {grades[0]} to {grades[-1]} or a level's name, or leave it blank."
    )


def note_in(cells: Mapping[str, Any], criterion: str) -> str:
    return _beside(cells, criterion, "note", *NOTE)[:LONGEST_NOTE]


def _beside(cells: Mapping[str, Any], criterion: str, what: str, *others: str) -> str:
    """The cell under `polite (note)` or `polite_note`, or else under one of the other names."""
    columns = (column_key(f"{criterion} ({what})"), column_key(f"{criterion} {what}"), *others)
    return next((text for name in columns if (text := as_text(cells.get(name)).strip())), "")


def labeller_in(cells: dict[str, Any]) -> str:
    return next((plain(as_text(cells[name])) for name in LABELLER if name in cells), "")


def read_answer_labels(
    location: str, file: EvalFile, case_set: CaseSet, criteria: Mapping[str, Criterion]
) -> dict[str, Labelled]:
    columns = {column_key(name): name for name in criteria}
    table = _Table(location, file, [*_OUTPUT, *ANSWER_PARTS, *columns])
    if not table.columns & columns.keys() and (strays := table.columns_of_verdicts()):
        raise InputError(
            f"{table.name}: no column of verdicts is named after a criterion ({listed(criteria)}). "
            f'Rename the column "{strays[0]}", or add one for each criterion.'
        )
    output = table.column([name for name in _OUTPUT if name not in columns])
    labelled: dict[str, Labelled] = {}
    for row, cells, read_case in table.read(case_set, {output, *ANSWER_PARTS, *columns}):
        verdicts = {
            name: verdict_in(cells.get(column), criteria[name], name, row.place) for column, name in columns.items()
        }
        if given := {name: verdict for name, verdict in verdicts.items() if verdict is not None}:
            parts = {part: cells.get(part) for part in ANSWER_PARTS if part not in columns}
            entry = _entry(labelled, read_case(), row, _answer(parts | {"output": cells.get(output)}, row))
            for name, said in given.items():
                question = _beside(cells, name, "question") or None
                entry.add(
                    name,
                    Label(None, labeller_in(cells), "file", question, None, note_in(cells, name)).saying(
                        said, criteria[name]
                    ),
                )
    return labelled


def read_pair_labels(location: str, file: EvalFile, case_set: CaseSet) -> dict[str, Labelled]:
    """A yes means that A is better. People's ties belong to neither class, and are left out."""
    table = _Table(location, file, [*_PAIR[0], *_PAIR[1], *_WINNER])
    a, b, winner = map(table.column, (*_PAIR, _WINNER))
    labelled: dict[str, Labelled] = {}
    for row, cells, read_case in table.read(case_set, {a, b, winner}):
        said = as_text(cells.get(winner)).strip().lower() or "tie"
        if said not in _WINNERS:
            raise InputError(f'{row.place}: {winner} is "{excerpt(said, 40)}". Write a, b or tie, or leave it blank.')
        if _WINNERS[said] is not None and cells.get(a) != cells.get(b):
            answers = (_answer({"output": cells.get(column)}, row) for column in (a, b))
            _entry(labelled, read_case(), row, *answers).add(PAIRWISE, Label(_WINNERS[said], labeller_in(cells)))
    return labelled


def _entry(labelled: dict[str, Labelled], case: Case, row: Row, *answers: Answer) -> Labelled:
    return labelled.setdefault(answer_key(case, *answers), Labelled(case, answers, row.place))


def _answer(parts: dict[str, Any], row: Row) -> Answer:
    try:
        # An empty answer can be labelled too.
        answer = read_reported(parts)
    except ValueError as error:
        raise InputError(f"{row.place}: {error}.") from None
    return Answer("") if answer.status == "error" else answer


class _Table:
    def __init__(self, location: str, file: EvalFile, own_columns: Collection[str]) -> None:
        self.name, self._fields = PurePath(location).name, file.eval.case_fields
        self._finder = AttachmentFinder(file.sources.folder, location)
        self.rows = [
            with_paths(row, self._fields.values())
            for row in read_rows(location, {*known_columns(self._fields), *own_columns, *LABELLER})
        ]
        self._keys = {name: column_key(name) for name in {name for row in self.rows for name in row.cells}}
        self.columns = set(self._keys.values())

    def columns_of_verdicts(self) -> list[str]:
        cells = [cell for row in self.rows for cell in row.cells.items()]
        others = {name for name, value in cells if as_bool(value) is None and not _GRADE.fullmatch(as_text(value))}
        known = known_columns(self._fields) | {*_OUTPUT, "case_id"}
        return sorted(name for name, key in self._keys.items() if name not in others and key not in known)

    def column(self, names: Collection[str]) -> str:
        """The first of these names that the file has and `fields` doesn't claim."""
        claimed = {column_key(column) for column in self._fields.values() if column}
        found = [name for name in names if name in self.columns - claimed]
        if self.rows and not found:
            raise InputError(
                f'{self.name}: there is no column "{next(iter(names))}"; its filled columns are '
                f"{listed(sorted(self.columns), 12)}. Add it, or rename one of them."
            )
        return found[0] if found else ""

    def read(self, case_set: CaseSet, taken: set[str]) -> Iterator[tuple[Row, dict[str, Any], Callable[[], Case]]]:
        cases = _Cases(case_set, self.columns - taken - set(LABELLER), self._fields, self.name, self._finder)
        for row in self.rows:
            cells = {self._keys[name]: value for name, value in row.cells.items()}
            yield row, cells, partial(cases.of, Row(cells, row.place, row.spot))


class _Cases:
    """A row's case: the set's own, where the row names one, with whatever the row says itself laid over it."""

    def __init__(
        self,
        case_set: CaseSet,
        columns: set[str],
        fields: Mapping[str, str | None],
        name: str,
        finder: AttachmentFinder,
    ) -> None:
        self._set = case_set
        # The file need not have every column that the file of cases has, nor even the input.
        present = {field: column for field, column in fields.items() if not column or column_key(column) in columns}
        has_input = "input" in present or columns & {"input", *ALIASES["input"]}
        self._columns = match_columns(sorted(columns) if has_input else [*columns, "input"], present, name)
        self._columns.setdefault("input", "input")
        if "case_id" in columns:
            self._columns.setdefault("id", "case_id")
        self._reader = CaseReader(self._columns, present, finder)
        # Any other column is someone's note.
        variables = {column_key(name) for case in case_set.cases for name in case.variables}
        self._kept = {*self._columns.values(), *variables}

    @cached_property
    def _by_input(self) -> dict[str, Case | None]:
        found: dict[str, Case | None] = {}
        for case in self._set.cases:
            key = id_from_input(case)
            found[key] = None if key in found else case
        return found

    def of(self, row: Row) -> Case:
        cells = {column: value for column, value in row.cells.items() if column in self._kept}
        case_id = plain(as_text(cells.get(self._columns.get("id", ""))))
        known = self._set.by_id.get(case_id)
        if self._columns["input"] not in cells:
            if not known:
                cause = f'no case has the id "{case_id}"' if case_id else "it has neither a case's id nor an input"
                raise InputError(f"{row.place}: {cause}. {suggest(case_id, self._set.by_id)} Or give the row an input.")
            cells[self._columns["input"]] = known.input
        own = self._reader.read(Row(cells, row.place, row.spot))
        asked = id_from_input(own)
        if not known or id_from_input(known) != asked:
            known = self._by_input.get(asked)
        if not known:
            return own.model_copy(update={"id": own.id or asked})
        variables = {column_key(name): value for name, value in known.variables.items()} | own.variables
        said = {name: getattr(own, name) for name in own.model_fields_set - {"split"}}
        return known.model_copy(update=said | {"variables": variables})
