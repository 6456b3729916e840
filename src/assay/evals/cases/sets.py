"""A set of cases, read from a file and versioned by its content."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from assay.core.errors import InputError, listed, suggest
from assay.core.files.cells import as_json
from assay.core.files.row import Row, column_key, filled_cells
from assay.core.files.rows import read_rows
from assay.core.files.yaml_text import untyped
from assay.core.hashing import digest
from assay.evals.cases.case import CASE_FIELDS, Case, plain

ALIASES = {"input": ("question", "prompt"), "expected": ("ideal", "target", "answer")}


@dataclass
class CaseSet:
    """Cases in the order of their ids, whatever the file's order was."""

    cases: list[Case]
    hashes: dict[str, str]
    places: dict[str, str] = dataclasses.field(default_factory=dict)
    notices: list[str] = dataclasses.field(default_factory=list)

    @cached_property
    def version(self) -> str:
        return digest(self.hashes, length=12)

    @cached_property
    def by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self.cases}

    @cached_property
    def _tags(self) -> dict[str, str]:
        return {tag.casefold(): tag for case in self.cases for tag in case.tags}

    def tag(self, name: str) -> str:
        """The set's own spelling of a tag."""
        if (key := plain(name).casefold()) not in self._tags:
            raise InputError(f'no case has the tag "{name}". {suggest(name, sorted(self._tags.values()))}')
        return self._tags[key]


def read_set(source: str | list[str] | list[dict[str, Any]], fields: Mapping[str, str | None]) -> CaseSet:
    """Read the cases of one file, of several files, or of a list of mappings."""
    items = [source] if isinstance(source, str) else source
    tables = [
        (PurePath(item).name, list(read_rows(item, known_columns(fields)))) for item in items if isinstance(item, str)
    ]
    inline = [_inline_row(cells, number) for number, cells in enumerate(items, 1) if isinstance(cells, dict)]
    tables = tables or [("cases", inline)]
    read, notices = [], []
    # Of several files, one may be empty or lack a column that `fields` names.
    every_column = (
        {column_key(column) for _, rows in tables for row in rows for column in row.cells} if tables[1:] else set()
    )
    notices += [f"{name} holds no cases." for name, rows in tables if not rows]
    for name, rows in filter(lambda table: table[1], tables):
        present = {column: None for row in rows for column in row.cells}
        elsewhere = every_column - set(map(column_key, present))
        own_fields = {field: column for field, column in fields.items() if column_key(column or "") not in elsewhere}
        columns = match_columns(present, own_fields, name)
        _refuse_misspelt(set(map(column_key, present)) - set(columns.values()), elsewhere & known_columns(fields), name)
        reader = CaseReader(columns)
        read += [(reader.read(row), row) for row in rows]
        notices += [
            f'{name}: the column "{column}" is read as {field}.'
            for field, column in columns.items()
            if column != field and field not in own_fields
        ]
    if not read:
        raise InputError(f"{listed(name for name, _ in tables)} holds no cases. Add at least one, with an input.")
    case_set = _identify(read)
    _spell_tags_alike(case_set.cases)
    case_set.notices += notices
    return case_set


def _refuse_misspelt(variables: set[str], lacking: set[str], file: str) -> None:
    """In one of several files, a misspelt column would switch its check off for those cases in silence."""
    for column in sorted(variables):
        for meant in get_close_matches(column, lacking, n=1, cutoff=0.85):
            raise InputError(f'{file}: it has a column "{column}" where another file has "{meant}". Rename it.')


def _inline_row(cells: dict[str, Any], number: int) -> Row:
    filled = filled_cells(cells, (as_json(untyped(value)) for value in cells.values()))
    return Row(cells=filled, place=f"cases, item {number}", spot=f"item {number}")


class CaseReader:
    """Makes cases of rows, once the columns are matched."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        @cache
        def fields_of(column: str) -> list[str]:
            return [name for name in CASE_FIELDS if columns.get(name) == column_key(column)]

        self._fields_of = fields_of

    def read(self, row: Row) -> Case:
        record: dict[str, Any] = {"variables": {}}
        for column, value in row.cells.items():
            value = untyped(value)
            for name in (names := self._fields_of(column)):
                record[name] = value
            if not names:
                record["variables"][column] = value
        given = record.get("input")
        if given in (None, [], {}) or (isinstance(given, str) and not given.strip()):
            raise InputError(f"{row.place}: the input is empty. Fill it in, or remove the row.")
        try:
            return Case.model_validate(record)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            reason = error.get("ctx", {}).get("error", error["msg"])
            raise InputError(f"{row.place}: {error['loc'][0]}: {reason}") from None


def id_from_input(case: Case) -> str:
    return digest(case.content()["input"], length=12)


def _identify(read: list[tuple[Case, Row]]) -> CaseSet:
    distinct: dict[tuple[str, str], tuple[Case, Row]] = {}
    for case, row in read:
        distinct.setdefault((case.id, digest(case.content())), (case, row))
    derived = {key: id_from_input(case) for key, (case, _) in distinct.items() if not case.id}
    sharing = Counter(derived.values())
    rows: dict[str, Row] = {}
    hashes: dict[str, str] = {}
    for key, (case, row) in distinct.items():
        if key in derived:
            case.id = derived[key] if sharing[derived[key]] == 1 else f"{derived[key]}-{key[1][:8]}"
        if case.id in rows:
            other = rows[case.id]
            where = (
                other.spot if other.place.removesuffix(other.spot) == row.place.removesuffix(row.spot) else other.place
            )
            raise InputError(
                f'{row.place}: the id "{case.id}" is already used in {where}. Give one of them another id.'
            )
        rows[case.id], hashes[case.id] = row, key[1]
    merged = len(read) - len(distinct)
    return CaseSet(
        cases=sorted((case for case, _ in distinct.values()), key=lambda case: case.id),
        hashes=hashes,
        places={case_id: row.place for case_id, row in rows.items()},
        notices=[f"{merged:,} identical row{'s were' if merged > 1 else ' was'} merged."] if merged else [],
    )


def _spell_tags_alike(cases: list[Case]) -> None:
    """`Refunds` and `refunds` are one tag, or a threshold on it would miss cases. The commoner spelling stays."""
    uses = Counter(tag for case in cases for tag in case.tags)
    spelling = {tag.casefold(): tag for tag in sorted(uses, key=lambda tag: (uses[tag], tag))}
    for case in cases if len(spelling) < len(uses) else ():
        case.tags = sorted({spelling[tag.casefold()] for tag in case.tags})


def advice(cases: Iterable[Case]) -> list[str]:
    cases = list(cases)
    lacks = []
    if len(cases) < 10:
        lacks.append("under 10 cases, too few to show a change")
    if sum(case.kind == "hard" for case in cases) * 5 < len(cases):
        lacks.append("under a fifth hard cases (kind: hard)")
    if all(case.split == "dev" for case in cases):
        lacks.append("no holdout (split: holdout) to catch overfitting")
    return [f"This set has {'; '.join(lacks)}."] if lacks else []


def known_columns(fields: Mapping[str, str | None]) -> set[str]:
    named = {column_key(column) for column in fields.values() if column}
    return named | set(CASE_FIELDS) | {alias for aliases in ALIASES.values() for alias in aliases}


def match_columns(columns: Iterable[str], fields: Mapping[str, str | None], file: str) -> dict[str, str]:
    """Each field's column, by its folded name: `fields` outranks exact names, which outrank aliases."""
    present = dict.fromkeys(map(column_key, columns))
    matched = {field: column_key(column) for field, column in fields.items() if column}
    for field, column in matched.items():
        if column not in present:
            raise InputError(
                f'{file}: `fields` takes {field} from the column "{fields[field]}", but no case has a value there. '
                + suggest(column, present)
            )
    free = present.keys() - matched.values()
    for field in CASE_FIELDS:
        if field not in fields and (found := _find(field, free, file)):
            matched[field] = found
    if "input" not in matched:
        raise InputError(
            f"{file}: no column holds the input; its columns are {listed(present, 12)}. "
            'Name one "input", or add `fields: {input: COLUMN}` to the eval.'
        )
    return matched


def _find(field: str, free: Collection[str], file: str) -> str | None:
    if field in free:
        return field
    candidates = [alias for alias in ALIASES.get(field, ()) if alias in free]
    if len(candidates) > 1:
        raise InputError(
            f'{file}: both "{candidates[0]}" and "{candidates[1]}" could be the {field}. '
            f"Choose one with `fields: {{{field}: {candidates[0]}}}` in the eval."
        )
    return candidates[0] if candidates else None
