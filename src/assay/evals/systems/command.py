"""A program in any language as a system."""

import asyncio
import os
import re
import shutil
from collections.abc import Awaitable
from contextlib import suppress
from functools import partial
from pathlib import Path
from subprocess import PIPE
from typing import Annotated, Any

import orjson
from pydantic import BeforeValidator, Field

from assay.core.answers import Answer
from assay.core.files.cells import as_text
from assay.core.files.json_text import parse_json
from assay.core.masking import excerpt
from assay.evals.calls.caller import CallSession
from assay.evals.calls.http import LARGEST_REPLY, Fault
from assay.evals.calls.prices import priced
from assay.evals.cases.case import Case
from assay.evals.scorer import Setup
from assay.evals.systems.base import LiveSystem, Responder
from assay.evals.systems.conversation import app_variables, converse_with_app
from assay.evals.systems.reported import read_returned
from assay.evals.usercode.process import kill_family
from assay.evals.usercode.project_files import file_hash

# A child that has left the process group may hold the pipes open.
DRAIN_SECONDS = 1
KEPT_OF_STDERR = 4000
# An object with one of these is a report on the answer. Any other JSON is the answer itself.
_REPORTS = {"output", "messages", "error", "tool_calls", "context", "state"}
_FIRST_KEY = re.compile(r'\s*\{\s*"(\w+)"\s*:')


def _words(command: Any) -> Any:
    if isinstance(command, str) and len(command.split()) > 1:
        raise ValueError(f"no shell runs it, so list its words, as in [{', '.join(command.split()[:3])}].")
    return [as_text(word) for word in (command if isinstance(command, list) else [command])]


class CommandSystem(LiveSystem):
    """A program in any language."""

    command: Annotated[list[str], BeforeValidator(_words)] = Field(
        min_length=1, description="A program and its arguments. It reads JSON from stdin, and prints the answer."
    )

    _folder: Path
    _program: str
    _running: set[int] = set()

    def prepare(self, setup: Setup) -> None:
        self._folder, name = setup.sources.folder, self.command[0]
        if not (program := shutil.which(setup.sources.locate(name) if os.path.dirname(name) else name)):
            raise ValueError(f'there is no program "{name}" that can be run. Give its path, as in ./{Path(name).name}.')
        self._program = program
        for word in self.command:
            path = Path(setup.sources.locate(word))
            if not os.path.isabs(word) and os.path.isfile(path) and (content := file_hash(path)):
                setup.sources.read[word] = content
                setup.sources.code.add(word)
        setup.sources.resources.callback(self._end_all)

    def _end_all(self) -> None:
        for pid in list(self._running):
            kill_family(pid)

    def destination(self) -> str:
        return " ".join(self.command)

    def connect(self, name: str, session: CallSession) -> Responder:
        caller = session.caller(name, self)

        def ask(case: Case) -> Awaitable[Answer]:
            return caller.call(partial(self._run, case), times_itself=True)

        return Responder(
            caller, lambda case, user: converse_with_app(ask, case, user) if case.is_conversation else ask(case)
        )

    async def _run(self, case: Case) -> Answer:
        with app_variables(case) as variables:
            printed = await self._talk(orjson.dumps({"input": case.input, "variables": variables}) + b"\n")
        text = printed.stdout.decode(errors="replace").removeprefix("\ufeff").removesuffix("\n").removesuffix("\r")
        answer = priced(read_returned(_returned(text), case), self.price)
        if printed.code == 0 and not printed.fault:
            return answer
        said = printed.stderr.decode(errors="replace").strip()
        how = printed.fault or (f"exit code {printed.code}" if (printed.code or 0) > 0 else "a signal ended it")
        message = f"the command failed ({how})" + (f": {excerpt(said[-600:], 600)}" if said else ".")
        raise Fault("crash", message, so_far=answer if text.strip() else None)

    async def _talk(self, request: bytes) -> _Printed:
        options: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE, "start_new_session": True}
        try:
            transport, printed = await asyncio.get_running_loop().subprocess_exec(
                _Printed, self._program, *self.command[1:], cwd=self._folder, **options
            )
        except OSError as error:
            raise Fault("fatal", f"{self.command[0]} can't be started ({error.strerror}).") from None
        self._running.add(pid := transport.get_pid())
        try:
            stdin: Any = transport.get_pipe_transport(0)
            with suppress(RuntimeError):  # It may have ended without reading.
                stdin.write(request)
                stdin.close()
            async with asyncio.timeout(self.timeout):
                await printed.is_over.wait()
        except TimeoutError:
            printed.fault = f"it did not end within {self.timeout:g} s. Raise `timeout` if it is slow"
        finally:
            kill_family(pid, is_alive=transport.get_returncode() is None)
            self._running.discard(pid)
            with suppress(TimeoutError):
                await asyncio.wait_for(printed.is_drained.wait(), DRAIN_SECONDS)
            printed.code = transport.get_returncode()
            transport.close()
        return printed


class _Printed(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.stdout, self.stderr = bytearray(), b""
        self.code: int | None = None
        self.fault = ""
        self.is_over, self.is_drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-KEPT_OF_STDERR:]
        elif len(self.stdout) + len(data) <= LARGEST_REPLY:
            self.stdout += data
        else:
            self.fault = f"it printed more than the limit of {LARGEST_REPLY >> 20} MB"
            self.is_over.set()

    def process_exited(self) -> None:
        self.is_over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_drained.set()


def _returned(text: str) -> Any:
    """A report may follow lines that the program logged. Taken for text, it would hide an error or a tool call."""
    for candidate in (text, text.rpartition("\n")[2]):
        try:
            if isinstance(row := parse_json(candidate), dict) and row.keys() & _REPORTS:
                return row
        except ValueError as error:
            if (key := _FIRST_KEY.match(candidate)) and key[1] in _REPORTS:
                return {"error": f"what it printed starts like a report, but is not whole JSON ({error})."}
    return text
