"""The Great Expectations suite that each new version of a set must meet."""

from typing import Any, get_args

from assay.cases.case import CASE_FIELDS, Case, Kind, Split
from assay.cases.sets import CaseSet
from assay.contracts import broken_expectations
from assay.errors import InputError, listed
from assay.files.cells import as_text
from assay.files.rows import column_key

BUILT_IN: list[dict[str, Any]] = [
    {"type": "expect_table_row_count_to_be_between", "min_value": 1},
    {"type": "expect_column_values_to_be_unique", "column": "id"},
    {"type": "expect_column_value_lengths_to_be_between", "column": "input", "min_value": 1},
    {"type": "expect_column_values_to_be_in_set", "column": "kind", "value_set": get_args(Kind)},
    {"type": "expect_column_values_to_be_in_set", "column": "split", "value_set": get_args(Split)},
]


def enforce_contract(case_set: CaseSet, expectations: list[dict[str, Any]]) -> None:
    rows = [_flat(case) for case in case_set.cases]
    names = dict.fromkeys([*CASE_FIELDS, *(name for row in rows for name in row)])
    columns = {name: [row.get(name) for row in rows] for name in names}
    problems = []
    for breach in broken_expectations(columns, [*BUILT_IN, *expectations]):
        places = [case_set.places[case_set.cases[index].id] for index in breach.rows]
        where = f"{listed([places[0], *(place.rpartition(', ')[2] for place in places[1:])])}: " if places else ""
        problems.append(f"{where}the set does not meet {breach.description}. Mend the cases or the expectation.")
    if problems:
        raise InputError("\n".join(problems))


def _flat(case: Case) -> dict[str, str]:
    record: dict[str, Any] = case.record() | {"kind": case.kind, "split": case.split, "expected": case.expected}
    variables = {column_key(name): value for name, value in record.pop("variables", {}).items()}
    return {name: as_text(value) for name, value in (variables | record).items() if value is not None}
