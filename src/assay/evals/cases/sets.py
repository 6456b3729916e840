"""A set of cases, read from a file and versioned by its content."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, cached_property
from pathlib import Path, PurePath
from typing import Any

from pydantic import ValidationError

from assay.core.errors import InputError, listed, suggest
from assay.core.files.cells import as_json, as_structure, as_text
from assay.core.files.paths import first_step, is_within, roots_of, steps_of, with_paths
from assay.core.files.row import Row, column_key, filled_cells
from assay.core.files.rows import read_rows
from assay.core.files.yaml_text import typed, untyped
from assay.core.hashing import digest
from assay.core.transcript import read_transcript, require_known
from assay.evals.cases.attachments import AttachmentFinder
from assay.evals.cases.case import CASE_FIELDS, EXPECTATIONS, Case, plain

# Each can be all that a case asks.
_ASK = {"input", "goal", "attachments"}
ALIASES = {"input": ("question", "prompt"), "expected": ("ideal", "target", "answer")}


@dataclass
class CaseSet:
    """Cases in the order of their ids, whatever the file's order was."""

    cases: list[Case]
    hashes: dict[str, str]
    places: dict[str, str] = dataclasses.field(default_factory=dict)
    notices: list[str] = dataclasses.field(default_factory=list)
    # On how its files were read. Unlike notices, these are said once for each version.
    remarks: list[str] = dataclasses.field(default_factory=list)
    # By file, the column that `expected` was read from.
    expected_columns: dict[str, str] = dataclasses.field(default_factory=dict)
    # Where cases have only variables: what to tell the user if a system needs an input after all.
    lacks_input: str = ""

    @cached_property
    def version(self) -> str:
        return digest(self.hashes, length=12)

    @cached_property
    def by_id(self) -> dict[str, Case]:
        return {case.id: case for case in self.cases}

    @cached_property
    def untagged(self) -> dict[str, str]:
        """Each case's hash without its tags, which change neither what is asked nor what is right."""
        return {
            case.id: digest(case.model_copy(update={"tags": []}).content()) if case.tags else self.hashes[case.id]
            for case in self.cases
        }

    @cached_property
    def _tags(self) -> dict[str, str]:
        return {tag.casefold(): tag for case in self.cases for tag in case.tags}

    def tag(self, name: str) -> str:
        """The set's own spelling of a tag."""
        if (key := plain(name).casefold()) not in self._tags:
            raise InputError(f'no case has the tag "{name}". {suggest(name, sorted(self._tags.values()))}')
        return self._tags[key]


def read_set(
    source: str | list[str] | list[dict[str, Any]],
    fields: Mapping[str, str | None],
    finder: Callable[[str | None], AttachmentFinder] = lambda table: AttachmentFinder(Path(), table),
    *,
    needs_input: bool = True,
) -> CaseSet:
    """Read the cases of one file, of several files, or of a list of mappings. `finder` is given each file."""
    items = [source] if isinstance(source, str) else source
    found = {item: read_rows(item, known_columns(fields)) for item in items if isinstance(item, str)}
    inline = (_inline_row(cells, number) for number, cells in enumerate(items, 1) if isinstance(cells, dict))
    tables = {
        location: [with_paths(row, fields.values()) for row in rows]
        for location, rows in (found or {"cases": inline}).items()
    }
    read, notices, remarks, expected_columns, lacks_input = [], [], [], {}, ""
    present = {location: {column: None for row in rows for column in row.cells} for location, rows in tables.items()}
    every_column = {column_key(column) for columns in present.values() for column in columns}
    for location, rows in tables.items():
        name, own = PurePath(location).name, set(map(column_key, present[location]))
        if not rows:
            notices.append(f"{name} holds no cases.")
            continue
        _refuse_assertions(rows, own, name)
        # Of several files, one may lack a column that `fields` names.
        own_fields = {field: path for field, path in fields.items() if column_key(path or "") not in every_column - own}
        columns = match_columns(present[location], own_fields, name, needs_input=needs_input)
        _refuse_misspelt(own - set(columns.values()), (every_column - own) & known_columns(fields), name)
        reader = CaseReader(columns, own_fields, finder(location if found else None))
        read += [(reader.read(row), row) for row in rows]
        expected_columns[location] = columns.get("expected", "")
        lacks_input = lacks_input or ("" if columns.keys() & _ASK else _no_input(name, sorted(own)))
        if "goal" in own and "goal" not in columns:
            remarks.append(f'{name}: the column "goal" is only a variable. With a `user`, a model would pursue it.')
        remarks += [
            f'{name}: the column "{column}" is read as {field}.'
            for field, column in columns.items()
            if column != field and field not in own_fields
        ]
    if not read:
        names = listed(PurePath(location).name for location in tables)
        raise InputError(f"{names} holds no cases. Add at least one, with an input.")
    case_set = _identify(read)
    _spell_tags_alike(case_set.cases)
    case_set.notices += notices
    case_set.remarks += remarks
    case_set.expected_columns, case_set.lacks_input = expected_columns, lacks_input
    return case_set


def _refuse_assertions(rows: list[Row], columns: set[str], file: str) -> None:
    """As variables, promptfoo's assertions would never be checked."""
    found = sorted(column for column in columns if column.startswith("__expected"))
    found += (
        ["assert"] if "assert" in columns and any(isinstance(row.cells.get("assert"), list) for row in rows) else []
    )
    if found:
        raise InputError(
            f'{file}: the column "{found[0]}" holds promptfoo assertions, which are not read. '
            "`assay import promptfoo promptfooconfig.yaml` turns them into checks."
        )


def _refuse_misspelt(variables: set[str], lacking: set[str], file: str) -> None:
    """In one of several files, a misspelt column would switch its check off for those cases in silence."""
    for column in sorted(variables):
        for meant in get_close_matches(column, lacking, n=1, cutoff=0.85):
            raise InputError(f'{file}: it has a column "{column}" where another file has "{meant}". Rename it.')


def _inline_row(cells: dict[str, Any], number: int) -> Row:
    filled = filled_cells(cells, (as_json(_untyped(column_key(name), value)) for name, value in cells.items()))
    return Row(cells=filled, place=f"cases, item {number}", spot=f"item {number}")


def _untyped(field: str, value: Any) -> Any:
    """YAML's plain values stay text, except in a schema and in what else is meant as JSON."""
    if field == "tools":
        return typed(value)
    if field == "checks" and isinstance(value, list):
        return [_untyped(field, item) for item in value]
    if field == "checks" and isinstance(value, dict):
        is_json = {"schema", *["value"] * (value.get("type") == "json")}
        return {key: typed(item) if key in is_json else _untyped(field, item) for key, item in value.items()}
    return untyped(value)


class CaseReader:
    """Makes cases of rows, once the columns are matched."""

    def __init__(self, columns: Mapping[str, str], fields: Mapping[str, str | None], finder: AttachmentFinder) -> None:
        @cache
        def fields_of(column: str) -> list[str]:
            return [name for name in CASE_FIELDS if columns.get(name) == column_key(column)]

        self._fields_of, self._has_input = fields_of, "input" in columns
        self._finder = finder
        self._input_path = steps_of(fields.get("input") or "")
        self._expectation_paths = [steps_of(path) for name in EXPECTATIONS if (path := fields.get(name))]

    def read(self, row: Row) -> Case:
        record: dict[str, Any] = {"variables": {}}
        for column, value in row.cells.items():
            for name in (names := self._fields_of(column)):
                record[name] = _untyped(name, value)
            if not names:
                record["variables"][column] = untyped(value)
        if "attachments" in record:
            try:
                record["attachments"] = self._finder.of(record["attachments"])
            except (ValueError, InputError) as fault:
                raise InputError(f"{row.place}: attachments: {str(fault).rstrip('.')}.") from None
        if "input" not in record and "goal" in record:
            record["input"] = record["goal"]
        for steps in self._expectation_paths:
            self._withhold(steps, record["variables"])
        if not self._has_input and "input" not in record:
            # For the judge and for people, who must see what was asked.
            lines = sorted(f"{column_key(name)}: {as_text(value)}" for name, value in record["variables"].items())
            record["input"] = "\n".join(lines)
        if not record.get("input") and record.get("attachments"):
            record["input"] = "See the attachment."
        given = record.get("input")
        if given in (None, [], {}) or (isinstance(given, str) and not given.strip()):
            raise InputError(f"{row.place}: the input is empty. Fill it in, or remove the row.")
        try:
            case = Case.model_validate(record)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            reason = error.get("ctx", {}).get("error", error["msg"])
            raise InputError(f"{row.place}: {error['loc'][0]}: {reason}") from None
        if isinstance(case.input, str) and any(is_within(steps, self._input_path) for steps in self._expectation_paths):
            raise InputError(f"{row.place}: the input holds what is expected. Give `fields` a path to the input alone.")
        return case if isinstance(case.input, str) else _without_gold_reply(case, row)

    def _withhold(self, steps: tuple[str, ...], variables: dict[str, Any]) -> None:
        """Keep the object with the right answer from the system. One that holds the input too loses only that."""
        with suppress(LookupError):
            column, rest = first_step(steps, variables)
            holder = as_structure(variables.pop(column))
            if steps[:1] == self._input_path[:1] and isinstance(holder, dict):
                variables[column] = holder = dict(holder)
                del holder[first_step(rest, holder)[0]]


def _without_gold_reply(case: Case, row: Row) -> Case:
    """In data for fine-tuning, the last message is the right answer. Beside another `expected`, it is a prefill."""
    try:
        require_known(transcript := read_transcript(case.messages))
    except ValueError as error:
        raise InputError(f"{row.place}: input: {error}.") from None
    last = transcript[-1]
    if (
        last.role != "assistant"
        or case.is_conversation
        or case.accepted not in ([], Case(input="", expected=last.text).accepted)
    ):
        return case
    if len(transcript) == 1:
        raise InputError(f"{row.place}: the input holds only a reply. Add the user's message before it.")
    gold = {"input": case.input[:-1], "expected": last.text}
    calls = {"expected_tools": last.tool_calls} if last.tool_calls else {}
    return Case.model_validate(calls | case.record() | gold | {"attachments": case.attachments})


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
        remarks=[f"{merged:,} identical row{'s were' if merged > 1 else ' was'} merged."] if merged else [],
    )


def _spell_tags_alike(cases: list[Case]) -> None:
    """`Refunds` and `refunds` are one tag, or a threshold on it would miss cases. The commoner spelling stays."""
    uses = Counter(tag for case in cases for tag in case.tags)
    spelling = {tag.casefold(): tag for tag in sorted(uses, key=lambda tag: (uses[tag], tag))}
    for case in cases if len(spelling) < len(uses) else ():
        case.tags = sorted({spelling[tag.casefold()] for tag in case.tags})


def advice(case_set: CaseSet) -> list[str]:
    cases, said = case_set.cases, list(case_set.remarks)
    if len(cases) < 10:
        said.append("This set has under 10 cases, which is too few to show a change.")
    if sum(case.kind == "hard" for case in cases) * 5 < len(cases):
        said.append("Under a fifth of the cases have `kind: hard`. An easy set can't show an improvement.")
    if all(case.split == "dev" for case in cases):
        said.append("No case has `split: holdout`. Keep a few aside, to see if a system only fits the others.")
    return said


def known_columns(fields: Mapping[str, str | None]) -> set[str]:
    return (
        roots_of(fields.values())
        | {*CASE_FIELDS, "messages"}
        | {alias for aliases in ALIASES.values() for alias in aliases}
    )


def match_columns(
    columns: Iterable[str], fields: Mapping[str, str | None], file: str, *, needs_input: bool = True
) -> dict[str, str]:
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
    if "input" not in matched and "messages" in free:
        matched["input"] = "messages"
    if not matched.keys() & _ASK and needs_input:
        raise InputError(_no_input(file, present))
    return matched


def _no_input(file: str, columns: Iterable[str]) -> str:
    return (
        f"{file}: no column holds the input; its columns are {listed(columns, 12)}. "
        'Name one "input", or add `fields: {input: COLUMN}` to the eval.'
    )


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
