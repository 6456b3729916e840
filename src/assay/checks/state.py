from typing import Literal

from pydantic import Field

from assay.answers import Answer
from assay.cases.case import Case
from assay.checks.base import Check
from assay.checks.structures import Likeness, shown
from assay.checks.unreported import unreported
from assay.score import Score
from assay.scoring import Setup


class State(Check):
    """The end state holds all of the case's `expected_state`: the meeting is booked, whatever the answer says."""

    READS_TEXT = False

    type: Literal["state"] = "state"
    exact: bool = Field(False, description="Keys that are not expected fail too.")
    any_order: bool = Field(False, description="The items of a list may come in any order.")

    def applies(self, case: Case) -> bool:
        return case.expected_state is not None

    def matches_expectation(self, case: Case) -> bool:
        return not self.negate

    def prepare(self, setup: Setup) -> None:
        for case in setup.cases:
            if isinstance(state := case.expected_state, str) and state.lstrip().startswith(("{", "[")):
                raise ValueError(
                    f'the expected_state of case "{case.id}" is not valid JSON: {shown(state)}. Check its quotes.'
                )

    def score(self, case: Case, answer: Answer) -> Score:
        if answer.state is None:
            return unreported("state")
        difference = Likeness(not self.exact, self.any_order).difference(case.expected_state, answer.state)
        return Score.of(not difference, difference or "the state is as expected")
