"""Making a case of a candidate, or of any logged request."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from assay.core.errors import InputError, listed, suggest
from assay.core.files.row import column_key
from assay.core.hashing import new_id
from assay.evals.admission import read_eval_set
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.evals.fingerprints import bind_scorers
from assay.evals.loading import EvalFile
from assay.production.feedback.candidates import Candidate, candidates, read_feedback, request_as_candidate
from assay.production.feedback.case_file import CaseFile
from assay.production.logs.requests import case_variables
from assay.production.logs.similar import Holdout
from assay.production.logs.traffic import Traffic
from assay.store.store import Store
from assay.store.tables import PROMOTIONS


@dataclass(frozen=True)
class Choices:
    """What the user says of the new case, in place of what the feedback does."""

    id: str | None
    input: str | None
    expected: Sequence[str]
    criteria: Sequence[str]
    tags: Sequence[str]
    variables: Mapping[str, str]
    by: str


def promote(store: Store, file: EvalFile, name: str, choices: Choices) -> Case:
    config = file.eval
    if not config.case_files:
        raise file.problem(("cases",), "cases are promoted into a file of their own. Move these to one, and name it.")
    case_set = read_eval_set(file)
    case_file = CaseFile(file.sources.locate(config.case_files[-1]), config.case_fields, file.sources.folder)
    candidate = _find(store, config.name, case_set, name)
    if unrecorded := _unrecorded(store, config.name, candidate, case_set):
        return _recorded(store, config.name, candidate, unrecorded, choices.by)
    if Holdout(case_set.cases).covers(Case(input=choices.input or candidate.input)):
        raise InputError("This request asks what a holdout case asks, so it can't become another case.")
    if candidate.case_id and not (choices.input or choices.variables):
        raise InputError(
            f'The case "{candidate.case_id}" asks this already. '
            "Edit that one, or set the new case apart with --input or --var."
        )
    content, case = case_file.with_case(_case(candidate, choices, case_set, has_ids=case_file.has_ids))
    if case.id in case_set.hashes:
        raise InputError(f'The id "{case.id}" is already used. Give another with --id.')
    bind_scorers(file, [*case_set.cases, case])
    deciding = [scorer for scorer in config.scorers.values() if scorer.role == "hard"]
    deciding = deciding or [scorer for scorer in config.scorers.values() if scorer.role == "boundary"]
    if not any(scorer.applies(case) for scorer in deciding):
        fix = "--expected TEXT" + (" or --criterion QUESTION" if config.judge else "")
        raise InputError(f"Nothing would tell a right answer to this case from a wrong one. Add {fix}.")
    if case.criteria and not config.judge:
        raise InputError("--criterion needs a judge, and the eval has none. Add one, or use --expected.")
    store.set_up()
    case_file.replace(content)
    return _recorded(store, config.name, candidate, case, choices.by)


def _unrecorded(store: Store, eval_name: str, candidate: Candidate, case_set: CaseSet) -> Case | None:
    """The case that an earlier promotion of this candidate added to the file before it was cut off."""
    recorded = set(store.read(PROMOTIONS, eval_name, ["case_id"])["case_id"])
    added = (case for case in case_set.cases if case.id not in recorded)
    return next((case for case in added if case.source == candidate.source), None)


def _recorded(store: Store, eval_name: str, candidate: Candidate, case: Case, by: str) -> Case:
    row = {"eval": eval_name, "candidate": candidate.id, "case_id": case.id, "source": case.source}
    store.add(PROMOTIONS, eval_name, new_id(), [row | {"at": datetime.now(UTC), "by": by}])
    return case


def _find(store: Store, eval_name: str, case_set: CaseSet, name: str) -> Candidate:
    """A request's whole id outranks the start of a candidate's."""
    with suppress(InputError):
        return request_as_candidate(Traffic(store, eval_name), name, case_set)
    found = candidates(store, eval_name, read_feedback(store, eval_name), case_set)
    matching = [candidate for candidate in found if candidate.id.startswith(name.lower())]
    if len(matching) > 1:
        raise InputError(f'"{name}" could be {listed(each.id for each in matching)}. Give more of the id.')
    if not matching:
        raise InputError(f'There is no candidate or logged request "{name}". `assay feedback EVAL` lists the former.')
    return matching[0]


def _case(candidate: Candidate, choices: Choices, case_set: CaseSet, *, has_ids: bool) -> Case:
    record: dict[str, Any] = {
        "id": choices.id or (_next_id(case_set, candidate) if has_ids else ""),
        "input": choices.input or candidate.input,
        "expected": list(choices.expected) or candidate.correction or "",
        "criteria": list(choices.criteria),
        "tags": list(choices.tags),
        "variables": _variables(case_set, candidate, choices),
    }
    return Case.model_validate(
        record | {"kind": "regression" if candidate.has_failed else "typical", "source": candidate.source}
    )


def _next_id(case_set: CaseSet, candidate: Candidate) -> str:
    if all(case_id.isdecimal() for case_id in case_set.hashes):
        return str(max(map(int, case_set.hashes)) + 1)
    return f"{'feedback' if candidate.kinds else 'request'}-{candidate.id}"


def _variables(case_set: CaseSet, candidate: Candidate, choices: Choices) -> dict[str, Any]:
    """Only those that other cases have, since a log's other columns are no part of what was asked."""
    known = {column_key(name) for case in case_set.cases for name in case.variables}
    for name in set(map(column_key, choices.variables)) - known:
        raise InputError(f'--var: no case has a variable "{name}". {suggest(name, sorted(known))}')
    logged = candidate.variables | case_variables(candidate.variables)
    given = {column_key(name): value for name, value in (logged | dict(choices.variables)).items()}
    for name in lacking_variables(case_set.cases, given):
        raise InputError(f'Every case has a value for "{name}", and the log has none. Add --var {name}=VALUE.')
    return {name: value for name, value in given.items() if name in known and value not in ("", None)}


def lacking_variables(cases: Sequence[Case], logged: Mapping[str, Any]) -> list[str]:
    """Those that every case has, and a logged request doesn't."""
    everywhere = set.intersection(*(set(map(column_key, case.variables)) for case in cases))
    return sorted(everywhere.difference(map(column_key, [*logged, *case_variables(logged)])))
