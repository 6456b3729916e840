"""A Python function as a system."""

from collections.abc import Awaitable
from functools import partial

from pydantic import Field

from assay.core.answers import Answer
from assay.evals.calls.caller import CallSession
from assay.evals.calls.http import Fault, Kind
from assay.evals.calls.prices import priced
from assay.evals.cases.case import Case
from assay.evals.scorer import Setup
from assay.evals.systems.base import LiveSystem, Responder
from assay.evals.systems.conversation import NextTurn, app_variables, converse_with_app
from assay.evals.systems.reported import read_returned
from assay.evals.systems.traces import with_spans
from assay.evals.usercode.functions import CodeChanged, FunctionError, FunctionReference, Functions

MOST_CONVERSATION_TRIES = 3
STRAY_SPANS = (
    "the app made spans that belong to no one call, so its tool calls can't be told apart. "
    "Pass OpenTelemetry's context on to its threads, or set `concurrency: 1`."
)


class PythonSystem(LiveSystem):
    """A Python function."""

    python: FunctionReference = Field(description="A function f(input, variables), named as in app.py:answer.")
    interpreter: str | None = Field(None, description="The app's own Python, as in ../app/.venv/bin/python.")

    _functions: Functions

    def prepare(self, setup: Setup) -> None:
        self._functions = Functions("system", [self.python], setup.sources, self.interpreter)

    def destination(self) -> str:
        return str(self.python)

    def connect(self, name: str, session: CallSession) -> Responder:
        caller, functions = session.caller(name, self), self._functions

        def ask(case: Case) -> Awaitable[Answer]:
            return caller.call(partial(self._call, functions, case), times_itself=True)

        async def converse_whole(case: Case, user: NextTurn | None) -> Answer:
            """An app may keep a conversation's history in memory, so a restart in mid-conversation starts it anew."""
            for _ in range(MOST_CONVERSATION_TRIES):
                restarts = functions.restarts
                answer = await converse_with_app(ask, case, user)
                if answer.status == "error" or functions.restarts == restarts:
                    return answer
            return Answer.failed("the app's process kept being restarted in mid-conversation.", answer)

        return Responder(caller, lambda case, user: converse_whole(case, user) if case.is_conversation else ask(case))

    async def _call(self, functions: Functions, case: Case) -> Answer:
        try:
            with app_variables(case) as variables:
                reply = await functions.call(self.python, [case.input, variables], self.timeout)
        except CodeChanged as error:
            raise Fault("fatal", str(error)) from None
        except FunctionError as error:
            is_passing = "ConnectionError" in error.types or "TimeoutError" in error.types
            kind: Kind = "crash" if error.is_crash else "transient" if is_passing else "refused"
            # A forbidden call that came before the exception still crosses its boundary.
            so_far = read_returned(with_spans("", error.reply["spans"], case)) if error.reply.get("spans") else None
            raise Fault(kind, error.report, so_far=so_far) from None
        row = with_spans(reply["value"], reply["spans"], case) if reply.get("spans") else reply["value"]
        answer = priced(read_returned(row, case), self.price)
        if reply.get("has_strays"):
            return Answer.failed(STRAY_SPANS, answer)
        answer.latency = round(reply["seconds"], 6) if answer.latency is None else answer.latency
        return answer
