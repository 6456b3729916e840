"""A Python function as a system."""

from collections.abc import Awaitable
from functools import partial

from pydantic import Field

from assay.core.answers import Answer
from assay.evals.calls.caller import CallSession
from assay.evals.calls.http import Fault
from assay.evals.cases.case import Case
from assay.evals.scorer import Setup
from assay.evals.systems.base import LiveSystem, Responder
from assay.evals.systems.conversation import converse_with_app
from assay.evals.systems.reported import read_returned
from assay.evals.usercode.functions import CodeChanged, FunctionError, FunctionReference, Functions

MOST_CONVERSATION_TRIES = 3


class PythonSystem(LiveSystem):
    python: FunctionReference = Field(description="f(input, variables), sync or async, as in app.py:answer.")
    _functions: Functions

    def prepare(self, setup: Setup) -> None:
        self._functions = Functions("system", [self.python], setup.sources)

    def destination(self) -> str:
        return str(self.python)

    def connect(self, name: str, session: CallSession) -> Responder:
        caller, functions = session.caller(name, self), self._functions

        def ask(case: Case) -> Awaitable[Answer]:
            return caller.call(partial(self._call, functions, case), times_itself=True)

        async def converse_whole(case: Case) -> Answer:
            """An app may keep a conversation's history in memory, so a restart in mid-conversation starts it anew."""
            for _ in range(MOST_CONVERSATION_TRIES):
                restarts = functions.restarts
                answer = await converse_with_app(ask, case)
                if answer.status == "error" or functions.restarts == restarts:
                    return answer
            return Answer.failed("the app's process kept being restarted in mid-conversation.", answer)

        return Responder(caller, lambda case: converse_whole(case) if case.turns else ask(case))

    async def _call(self, functions: Functions, case: Case) -> Answer:
        try:
            reply = await functions.call(self.python, [case.input, case.variables], self.timeout)
        except CodeChanged as error:
            raise Fault("fatal", str(error)) from None
        except FunctionError as error:
            is_passing = "ConnectionError" in error.types or "TimeoutError" in error.types
            raise Fault("crash" if error.is_crash else "transient" if is_passing else "refused", error.report) from None
        answer = read_returned(reply["value"])
        answer.latency = round(reply["seconds"], 6) if answer.latency is None else answer.latency
        return answer
