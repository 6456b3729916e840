"""A Python function as a system."""

import asyncio
import inspect
from collections.abc import Awaitable
from copy import deepcopy
from functools import partial
from typing import Any

from pydantic import Field

from assay.answers import Answer
from assay.calls.faults import Fault
from assay.calls.network import Network
from assay.cases.case import Case
from assay.files.rows import column_key
from assay.masking import describe
from assay.scoring import Setup
from assay.systems.base import LiveSystem, Responder
from assay.systems.conversation import converse
from assay.systems.reported import read_returned
from assay.usercode import Function, FunctionReference, find_function, require_parameters, threads


class Variables(dict[str, Any]):
    """A case's variables under their headers, which a look-up matches in any letter case."""

    def __missing__(self, name: str) -> Any:
        for header, value in self.items():
            if column_key(header) == column_key(name):
                return value
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


class PythonSystem(LiveSystem):
    python: FunctionReference = Field(description="f(input, variables), sync or async, as in app.py:answer.")

    _function: Function

    def prepare(self, setup: Setup) -> None:
        self._function = find_function(self.python, setup.sources)
        require_parameters(self._function, "input", "variables")

    def destination(self) -> str:
        return str(self.python)

    def connect(self, name: str, network: Network) -> Responder:
        caller = network.caller(name, self)

        def ask(case: Case) -> Awaitable[Answer]:
            return caller.call(partial(self._call, case))

        return Responder(caller, lambda case: converse(ask, case) if case.turns else ask(case))

    async def _call(self, case: Case) -> Answer:
        # Copies, so that a function which appends to its messages doesn't change the next trial.
        arguments = deepcopy(case.input), Variables(deepcopy(case.variables))
        try:
            returned = await call_function(self._function, *arguments)
        except (Exception, SystemExit) as error:
            is_passing = isinstance(error, ConnectionError | TimeoutError)
            raise Fault("transient" if is_passing else "refused", describe(error)) from None
        return read_returned(returned)


async def call_function(function: Function, *arguments: Any) -> Any:
    if inspect.iscoroutinefunction(function):
        returned = function(*arguments)
    else:
        returned = await asyncio.wrap_future(threads.submit(function, *arguments))
    return await returned if inspect.isawaitable(returned) else returned
