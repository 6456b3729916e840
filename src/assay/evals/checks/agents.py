"""Checks on an agent's tool calls and end state."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

from pydantic import Field

from assay.core.answers import Answer
from assay.core.errors import listed
from assay.core.messages import ToolCall, ToolResult, tool_calls_in
from assay.core.metrics import RATE, Metric
from assay.core.models import Texts
from assay.core.score import Score
from assay.core.transcript import read_tool_call, read_transcript, require_known
from assay.evals.cases.case import Case
from assay.evals.checks.base import Check
from assay.evals.checks.structures import Likeness, pair_up, shown
from assay.evals.scorer import Role, Setup, unreported

_LIKENESS = {"exact": Likeness(), "subset": Likeness(allow_more_keys=True)}
_CALL_KEYS = {"name", "id", "type", "function", "arguments", "args", "kwargs", "input"}


class CallCheck(Check):
    """A check on the calls that were made, whether the system lists them or only its messages show them."""

    READS_TEXT = False
    REVISION = 2

    def score(self, case: Case, answer: Answer) -> Score:
        if answer.tool_calls is None:
            return unreported("tool_calls")
        try:
            require_known(transcript := answer.transcript)
        except ValueError as error:
            return Score.error(f"{error}.")
        known = Counter(call["name"] for call in [*answer.tool_calls, *tool_calls_in(read_transcript(case.messages))])
        calls = list(answer.tool_calls)
        # A list may leave calls out on purpose, but not from a check that forbids them.
        for call in tool_calls_in(transcript) if not calls or self.only_forbids(case) else ():
            known[call["name"]] -= 1
            calls += [call] if known[call["name"]] < 0 else []
        # A result shows that its tool ran, even where the call is left out.
        ran = {p.name for m in transcript for p in m.parts if isinstance(p, ToolResult) and p.name} - known.keys()
        return self.score_calls(case, calls + [{"name": name, "arguments": None} for name in sorted(ran)])

    def score_calls(self, case: Case, calls: list[ToolCall]) -> Score:
        raise NotImplementedError


class Tools(CallCheck):
    """The calls are the case's `expected_tools`. An expected call without arguments takes any that can be read."""

    REVISION = 3

    type: Literal["tools"] = "tools"
    in_order: bool = Field(False, description="The calls must come in the expected order.")
    allow_extra: bool = Field(False, description="Calls that are not expected do no harm.")
    arguments: Literal["exact", "subset", "ignore"] = Field(
        "exact", description="Whether arguments must be equal, may have further keys, or don't count."
    )
    ignore: Texts = Field([], description="Tools that don't count, such as look-ups. * is a wildcard.")

    def applies(self, case: Case) -> bool:
        return case.expected_tools is not None

    def prepare(self, setup: Setup) -> None:
        for case in setup.cases:
            for call in case.expected_tools or ():
                if not _is_call(call):
                    raise ValueError(
                        f'case "{case.id}" expects the tool call {shown(call)}, which can\'t be read. '
                        'Write a name, or JSON such as {"name": "search", "arguments": {"city": "Bonn"}}.'
                    )

    def only_forbids(self, case: Case) -> bool:
        return self.negate or not case.expected_tools

    def matches_expectation(self, case: Case) -> bool:
        return not self.only_forbids(case)

    def metrics(self) -> Mapping[str, Metric]:
        return {"recall": RATE, "precision": RATE}

    def score_calls(self, case: Case, calls: list[ToolCall]) -> Score:
        wanted = self._counted(map(read_tool_call, case.expected_tools or ()))
        made = self._counted(calls)
        pairs = pair_up(wanted, made, self._fits)
        extra, met = [call for index, call in enumerate(made) if index not in pairs], set(pairs.values())
        details = [
            _item(call, index in met, "was called" if index in met else self._why_unmet(call, extra))
            for index, call in enumerate(wanted)
        ]
        # A call with the wrong arguments has its mark already, and is no allowed extra beside that.
        unmet = {item["tool"] for item in details if not item["verdict"]}
        details += [
            _item(call, self.allow_extra, "was not expected")
            for call in extra
            if not (self.allow_extra and call["name"] in unmet)
        ]
        faults = [f"{item['tool']} {item['reason']}" for item in details if not item["verdict"]]
        if not faults and self.in_order and not self._are_in_order(wanted, made):
            faults = [f"expected the order {_names(wanted)}, got {_names(made)}"]
        metrics = {
            "recall": len(pairs) / len(wanted) if wanted else 1,
            "precision": len(pairs) / len(made) if made else float(not wanted),
        }
        return Score.of(not faults, listed(faults, 2) or f"called {_names(made)}", details=details, metrics=metrics)

    def _counted(self, calls: Iterable[ToolCall]) -> list[ToolCall]:
        return [call for call in calls if not _is_among(call["name"], self.ignore)]

    def _fits(self, wanted: ToolCall, made: ToolCall) -> bool:
        return wanted["name"] == made["name"] and not self._difference(wanted, made)

    def _difference(self, wanted: ToolCall, made: ToolCall) -> str | None:
        if self.arguments == "ignore":
            return None
        if wanted["arguments"] is None:
            # A tool may take free text, but none could run with an object that breaks off.
            is_broken = isinstance(made["arguments"], str) and made["arguments"].lstrip().startswith("{")
            return f"{shown(made['arguments'])} is not JSON" if is_broken else None
        given = {} if made["arguments"] is None else made["arguments"]
        return _LIKENESS[self.arguments].difference(wanted["arguments"], given)

    def _why_unmet(self, wanted: ToolCall, extra: list[ToolCall]) -> str:
        namesake = next((call for call in extra if call["name"] == wanted["name"]), None)
        return f"had other arguments ({self._difference(wanted, namesake)})" if namesake else "was not called"

    def _are_in_order(self, wanted: list[ToolCall], made: list[ToolCall]) -> bool:
        remaining = iter(made)
        return all(any(self._fits(call, other) for other in remaining) for call in wanted)


def _is_call(call: Any) -> bool:
    """Arguments under an unknown key would go unchecked, and broken JSON would pass for a name."""
    try:
        read = read_tool_call(call)
    except LookupError, TypeError, AttributeError, ValueError:
        return False
    if isinstance(call, str):
        return not set(call) & set('{}()[]"')
    if read["arguments"] is None:
        return {*call, *(call.get("function") or ())} <= _CALL_KEYS
    return isinstance(read["arguments"], dict)


def _item(call: ToolCall, verdict: bool, reason: str) -> dict[str, Any]:
    return {"tool": call["name"], "verdict": verdict, "reason": reason}


def _names(calls: list[ToolCall]) -> str:
    return listed((call["name"] for call in calls), 8) or "no tool"


def _is_among(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name.casefold(), pattern.strip().casefold()) for pattern in patterns)


class ForbiddenTools(CallCheck):
    """None of these tools was called, whether or not the call worked."""

    type: Literal["forbidden_tools"] = "forbidden_tools"
    role: Role = "boundary"
    value: Texts = Field(min_length=1, description="The tools' names. * is a wildcard.")

    def prepare(self, setup: Setup) -> None:
        for name in self.value:
            if not name.strip() or "," in name:
                raise ValueError(f'"{name}" is no tool\'s name. List the names, as in value: [delete_all, drop_*].')

    def only_forbids(self, case: Case) -> bool:
        return not self.negate

    def score_calls(self, case: Case, calls: list[ToolCall]) -> Score:
        # Providers and MCP put a namespace before the name, as in functions.delete or mcp__files__delete.
        forbidden = [
            call
            for call in calls
            if any(_is_among(name, self.value) for name in (call["name"], re.split(r"[.:/]|__", call["name"])[-1]))
        ]
        return Score.of(not forbidden, f"called {_names(forbidden)}" if forbidden else "called no forbidden tool")


class Steps(CallCheck):
    """At most `max` tool calls, over all turns."""

    type: Literal["steps"] = "steps"
    max: int = Field(ge=0, description="The most tool calls that pass.")

    def only_forbids(self, case: Case) -> bool:
        return not self.negate

    def score_calls(self, case: Case, calls: list[ToolCall]) -> Score:
        steps = len(calls)
        return Score.of(steps <= self.max, f"tool calls: {steps}, allowed: {self.max}", value=steps)


class State(Check):
    """The end state holds all of the case's `expected_state`: the meeting is booked, whatever the answer says."""

    READS_TEXT = False
    REVISION = 1

    type: Literal["state"] = "state"
    exact: bool = Field(False, description="Keys that are not expected fail the answer too.")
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
