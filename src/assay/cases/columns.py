"""Which column of a file is which field of a case."""

from collections.abc import Collection, Iterable, Mapping

from assay.cases.case import CASE_FIELDS
from assay.errors import InputError, listed, suggest
from assay.files.rows import column_key

ALIASES = {"input": ("question", "prompt"), "expected": ("ideal", "target", "answer")}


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
