"""The checks that cases bring themselves."""

import builtins
from typing import ClassVar, Literal

from pydantic import ValidationError

from assay.core.answers import Answer
from assay.core.errors import listed
from assay.core.models import by_type
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checks.base import Check
from assay.evals.checks.json import Json
from assay.evals.scorer import Setup

# The scorer's name, by the role of the checks that it runs.
OWN_CHECKS = {"hard": "case_checks", "boundary": "case_boundaries"}


class OwnChecks(Check):
    """Each case's checks of one role. They pass together, so that all cases' can be reported as one."""

    # Every other type of check, which the package fills in.
    TYPES: ClassVar[dict[str, builtins.type[Check]]] = {}

    type: Literal["case_checks"] = "case_checks"

    _by_case: dict[str, list[Check]] = {}

    @classmethod
    def read(cls, case: Case) -> list[Check]:
        """A case is data, so its checks run no code, call no model and read no file."""
        checks = []
        for number, written in enumerate(case.checks, 1):
            try:
                if str(written.get("type")).strip().lower() == "python" or written.keys() & {"model", "endpoint"}:
                    raise ValueError("a case's check runs no code and calls no model. Put it in the eval file.")
                checks.append(check := by_type(cls.TYPES)(written))
                if check.role == "measure" or (isinstance(check, Json) and isinstance(check.shape, str)):
                    raise ValueError("a measure, or a schema in a file, belongs in the eval file.")
                if not check.applies(case):
                    raise ValueError("it has nothing to compare with. Give it a `value`, or the case what it expects.")
            except ValueError as error:
                first = error.errors()[0] if isinstance(error, ValidationError) else None
                cause = (
                    " ".join([*map(str, first["loc"]), first["msg"].removeprefix("Value error, ")]) if first else error
                )
                raise ValueError(f'case "{case.id}", check {number}: {cause}') from None
        return checks

    def prepare(self, setup: Setup) -> None:
        self._by_case = {}
        for case in setup.cases:
            for check in (check for check in self.read(case) if check.role == self.role):
                try:
                    check.prepare(Setup(setup.sources, setup.locale, [case]))
                except ValueError as error:
                    raise ValueError(f'case "{case.id}", its {check.type} check: {error}') from None
                self._by_case.setdefault(case.id, []).append(check)
        setup.sources.note("revisions", {name: kind.REVISION for name, kind in self.TYPES.items() if kind.REVISION})

    def applies(self, case: Case) -> bool:
        return bool(case.checks) and case.id in self._by_case

    def only_forbids(self, case: Case) -> bool:
        return all(check.only_forbids(case) for check in self._by_case.get(case.id, ()))

    def matches_expectation(self, case: Case) -> bool:
        return any(check.matches_expectation(case) for check in self._by_case.get(case.id, ()))

    def understands_json(self, case: Case) -> bool:
        return any(check.understands_json(case) for check in self._by_case.get(case.id, ()))

    def reads_any_text(self) -> bool:
        return self.role == "boundary"

    def run(self, case: Case, answer: Answer) -> Score:
        scores = [(check, check.run(case, answer)) for check in self._by_case[case.id]]
        details = [{"check": c.type, "verdict": s.status == "pass", "reason": s.reason} for c, s in scores]
        for status in ("fail", "error", "not_applicable"):
            if reasons := [f"{check.type}: {score.reason}" for check, score in scores if score.status == status]:
                return Score(status, listed(reasons, 2), 0 if status == "fail" else None, details)
        return Score.of(True, listed((score.reason for _, score in scores), 2), details=details)
