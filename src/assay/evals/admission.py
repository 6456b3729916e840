"""From an eval to its set: read, held to its contract, and stored if it is new."""

from functools import partial
from typing import Any, get_args

from assay.core.contracts import broken_expectations
from assay.core.errors import InputError, listed
from assay.core.files.cells import as_text
from assay.core.files.row import column_key
from assay.core.hashing import digest
from assay.evals.cases.attachments import AttachmentFinder, store_attachments
from assay.evals.cases.case import CASE_FIELDS, Case, Kind, Split
from assay.evals.cases.sets import CaseSet, advice, read_set
from assay.evals.cases.versions import SetVersion, history, save_version
from assay.evals.checks import checks_of
from assay.evals.loading import EvalFile
from assay.store.store import Store

BUILT_IN: list[dict[str, Any]] = [
    {"type": "expect_table_row_count_to_be_between", "min_value": 1},
    {"type": "expect_column_values_to_be_unique", "column": "id"},
    {"type": "expect_column_value_lengths_to_be_between", "column": "input", "min_value": 1},
    {"type": "expect_column_values_to_be_in_set", "column": "kind", "value_set": get_args(Kind)},
    {"type": "expect_column_values_to_be_in_set", "column": "split", "value_set": get_args(Split)},
]


def read_eval_set(file: EvalFile) -> CaseSet:
    with file.at("cases"):
        locations = list(map(file.sources.locate, file.eval.case_files))
    needs_input = not any(system.has_templates for system in file.eval.systems.values())
    finder = partial(AttachmentFinder, file.sources.folder)
    case_set = read_set(locations or file.eval.cases, file.eval.case_fields, finder, needs_input=needs_input)
    file.add_checks(checks_of(case_set.cases))
    return case_set


def contract_key(file: EvalFile, case_set: CaseSet) -> str:
    """Marks that this version has met these expectations, so that later runs need not load the suite."""
    return f"contracts/{digest(case_set.version, file.eval.expectations)}"


def admit(store: Store, file: EvalFile, case_set: CaseSet) -> SetVersion:
    """The set's place in the eval's history. Advice is added to its notices only the first time."""
    name = file.eval.name
    passed = contract_key(file, case_set)
    if not store.objects.exists(passed):
        try:
            enforce_contract(case_set, file.eval.expectations)
        except ValueError as error:
            raise file.problem(("expectations",), str(error)) from None
        store.set_up()
        store.objects.write(passed, b"met\n")
    store_attachments(store, (attachment for case in case_set.cases for attachment in case.attachments))
    versions = history(store, name)
    if all(version.version != case_set.version for version in versions):
        save_version(store, name, case_set)
        case_set.notices += advice(case_set)
        versions = history(store, name)
    return next(version for version in versions if version.version == case_set.version)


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
