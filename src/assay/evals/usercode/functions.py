"""Users' functions, ready to call. Those named as text run in a worker process, and objects in this one."""

import asyncio
import inspect
import os
import shutil
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Iterable, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from assay.core import masking
from assay.core.errors import listed, suggest
from assay.evals.sources import Sources
from assay.evals.usercode.process import WorkerProcess, decode
from assay.evals.usercode.project_files import FileWatch
from assay.evals.usercode.worker import Function, Reply, Runner, require_parameters

IMPORT_SECONDS = 600
# An event loop that doesn't reply within this time is taken to be blocked.
BLOCKED_SECONDS = 0.5
# A thread can't be ended, so a function that is past its timeout gets this long to return before another starts.
OVERTIME_SECONDS = 5
LONGEST_TRACEBACK = 6000


def _reference(value: Any) -> Any:
    if callable(value) or (isinstance(value, str) and ":" in value):
        return value if callable(value) else str(value)
    raise ValueError('name a function as "app.py:answer" or "package.module:answer".')


def _name_of(reference: str | Function) -> str:
    return reference if isinstance(reference, str) else f"<in memory>:{getattr(reference, '__name__', 'function')}"


FunctionReference = Annotated[
    str | Function,
    PlainValidator(_reference, json_schema_input_type=str),
    PlainSerializer(lambda reference: reference),
    PlainSerializer(_name_of, when_used="json"),
]


def code_file_of(reference: str) -> str | None:
    """The file in `app.py:answer`. None for a module's function."""
    home = reference.rpartition(":")[0]
    return home if home.endswith(".py") else None


class FunctionError(Exception):
    """A function raised, or its process ended. The message is one line, and `report` adds the traceback."""

    def __init__(self, reply: Reply) -> None:
        error = reply.get("error") or {"summary": f"its process ended ({reply['ended']})"}
        masking.register_assignments(error["summary"][:LONGEST_TRACEBACK])
        place = f" ({error['place']})" if error.get("place") else ""
        super().__init__(masking.excerpt(error["summary"], 400) + place)
        self.reply, self.is_crash = reply, "ended" in reply
        self.types: list[str] = error.get("types", [])
        self.text: str = error.get("text", "")
        self.traceback = masking.mask(error.get("traceback", ""))[-LONGEST_TRACEBACK:].rstrip()

    @property
    def report(self) -> str:
        return f"{self}\n{self.traceback}".rstrip()


class CodeChanged(Exception):
    """A restarted worker would run other code than the run began with."""


def _checked(reply: Reply) -> Reply:
    if "value" not in reply:
        raise FunctionError(reply)
    return reply


class Functions:
    """The functions of one system, check or toolbox. They share a process, and so their modules' state.

    Raises ValueError for one that can't be imported, or that takes other parameters than its `kind` gets.
    """

    def __init__(
        self, kind: str, references: Sequence[str | Function], sources: Sources, interpreter: str | None = None
    ) -> None:
        if interpreter and not all(isinstance(reference, str) for reference in references):
            raise ValueError('a function that is an object runs in this process. Name it as "app.py:answer".')
        texts = list(dict.fromkeys(reference for reference in references if isinstance(reference, str)))
        self._worker = (
            _InWorker(kind, texts, sources, interpreter and _python_at(interpreter, sources)) if texts else None
        )
        self._here = _InProcess(kind, [each for each in references if callable(each)], sources)
        for close in (self._here.close, *([self._worker.close] if self._worker else [])):
            sources.resources.callback(weakref.finalize(self, close))

    @property
    def restarts(self) -> int:
        return self._worker.restarts if self._worker else 0

    async def call(self, reference: str | Function, arguments: list[Any], timeout: float) -> Reply:
        """Give the worker's reply. Raises FunctionError, CodeChanged, or TimeoutError once the call has been ended."""
        if callable(reference):
            return _checked(await self._here.call(reference, arguments, timeout))
        assert self._worker
        return _checked(await self._worker.call(reference, arguments, timeout))

    def call_in_order(
        self, reference: str | Function, calls: list[list[Any]], timeout: float
    ) -> list[Reply | Exception]:
        """Make the calls one at a time, for a caller without an event loop.

        Gives each one's reply, or what `call` would raise. The list ends early after a timeout or a crash.
        """
        if callable(reference):
            replies: Iterable[Future[Reply]] = (self._here.start(reference, arguments)[1] for arguments in calls)
        else:
            assert self._worker
            replies = self._worker.start_all(reference, calls)
        results: list[Reply | Exception] = []
        for reply in replies:
            try:
                results.append(_checked(reply.result(timeout)))
            except (FunctionError, TimeoutError) as error:
                results.append(error)
                if isinstance(error, TimeoutError) or error.is_crash:
                    if self._worker:
                        self._worker.stop().result()
                    break
        return results


def _python_at(written: str, sources: Sources) -> str:
    """An interpreter, or the folder of an environment. A link is not followed, since it is what picks the packages."""
    path = os.path.abspath(sources.locate(written))
    candidates = [path, os.path.join(path, "bin", "python"), os.path.join(path, "Scripts", "python")]
    if not (found := next(filter(None, map(shutil.which, candidates + [written] * (os.sep not in written))), None)):
        raise ValueError(f"there is no Python at {path}. Give `interpreter` its path from the eval's folder.")
    return found


class _InProcess:
    def __init__(self, kind: str, functions: list[Function], sources: Sources) -> None:
        for function in functions:
            require_parameters(function, kind)
            code = getattr(function, "__code__", None)
            constants = [c for c in code.co_consts if not inspect.iscode(c)] if code else None
            sources.note(_name_of(function), code and [code.co_code.hex(), code.co_names, constants])
        self._numbers, self._variables = count(), len(os.environ)
        self._loop = asyncio.new_event_loop() if functions else None
        if self._loop:
            # Not the run's own loop, which a function that blocks would stop.
            self._runner = Runner(kind, self._loop)
            threading.Thread(target=_run_and_close, args=[self._loop], daemon=True).start()

    def start(self, function: Function, arguments: list[Any]) -> tuple[int, Future[Reply]]:
        number, reply = next(self._numbers), Future[Reply]()
        reply.set_running_or_notify_cancel()

        def finish(line: bytes) -> None:
            message = decode(line)
            if "error" in message or self._variables != len(os.environ):
                masking.register_environment()
                self._variables = len(os.environ)
            reply.set_result(message)

        # Copies, so that a function which appends to its messages doesn't change the next trial.
        self._runner.start(number, function, deepcopy(arguments), finish)
        return number, reply

    async def call(self, function: Function, arguments: list[Any], timeout: float) -> Reply:
        number, reply = self.start(function, arguments)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(reply), timeout)
        except TimeoutError:
            self._runner.cancel(number)
            await asyncio.wait([asyncio.wrap_future(reply)], timeout=OVERTIME_SECONDS)
            raise

    def close(self) -> None:
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)


def _run_and_close(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()


class _InWorker:
    """One process at a time, since an app may hold a port or a lock. A call is ended by ending the process."""

    def __init__(self, kind: str, references: list[str], sources: Sources, interpreter: str | None) -> None:
        self._interpreter = interpreter
        self._kind, self._references, self._sources = kind, references, sources
        # A check's files go into the baseline, which must fit on other machines.
        self._files = FileWatch(sources, notes_variables=kind in ("system", "tool"))
        self._turns: dict[asyncio.AbstractEventLoop, _Turns] = {}
        self._starting = threading.Lock()
        self.restarts = 0
        self._start()

    def _start(self) -> None:
        names = [reference.rpartition(":")[::2] for reference in self._references]
        files = [os.path.abspath(self._sources.locate(home)) if home.endswith(".py") else home for home, _ in names]
        self._is_usable, self._process = False, WorkerProcess(self._hear, self._interpreter)
        loading = self._process.request(
            kind=self._kind,
            functions=[[file, name] for file, (_, name) in zip(files, names, strict=True)],
            path=[str(self._sources.folder), *([] if self._interpreter else sys.path)],
            has_own_path=bool(self._interpreter),
            libraries=[f"{Path(__file__).parents[2]}{os.sep}"],
        )
        try:
            try:
                reply = loading.result(IMPORT_SECONDS)
            except TimeoutError:
                reply = {"error": {"summary": f"it took over {IMPORT_SECONDS} s"}}
            home, name = names[reply.get("function", 0)]
            if "known" in reply:
                raise ValueError(f'{home} has no function "{name}". {suggest(name, reply["known"])}')
            if "value" not in reply:
                raise ValueError(reply.get("refused") or f"{home} could not be imported: {FunctionError(reply)}")
        except BaseException:
            self._process.close()
            raise
        self._files.loaded({home: file for (home, _), file in zip(names, reply["value"], strict=True)})
        self._is_usable = True

    def _hear(self, message: Reply) -> None:
        if "variable" in message:
            masking.register_variable(message["variable"], message["value"])
        else:
            self._files.hear(message)

    def _ready(self) -> WorkerProcess:
        with self._starting:
            if not self._is_ready() and not self._files.edited:
                self._process.close()
                self.restarts += 1
                try:
                    self._start()
                except ValueError as error:
                    raise CodeChanged(f"after a restart, {error}") from None
        if self._files.edited:
            raise CodeChanged(f"{listed(self._files.edited)} changed during the run. Start a new one.")
        return self._process

    def _is_ready(self) -> bool:
        return self._is_usable and not (self._process.ended or self._files.edited)

    def stop(self, process: WorkerProcess | None = None) -> Future[Reply]:
        """Kill it, and give a future that is done once it has ended."""
        process = process or self._process
        if process is self._process:
            self._is_usable = False
        process.kill()
        return process.request()

    def start_all(self, reference: str, calls: list[list[Any]]) -> list[Future[Reply]]:
        process, function = self._ready(), self._references.index(reference)
        return [process.request(function=function, arguments=arguments) for arguments in calls]

    async def call(self, reference: str, arguments: list[Any], timeout: float) -> Reply:
        if (loop := asyncio.get_running_loop()) not in self._turns:
            self._turns = {loop: _Turns()}
        turns, request = self._turns[loop], {"function": self._references.index(reference), "arguments": arguments}
        await turns.enter()
        try:
            process = self._process if self._is_ready() else await asyncio.to_thread(self._ready)
            began = turns.begin()
            try:
                reply = await process.ask(request, timeout)
                if "ended" not in reply or not turns.had_company(began):
                    return reply
                is_to_blame = False
            except TimeoutError:
                if not (is_to_blame := not turns.had_company(began) or not await _is_blocked(process)):
                    await asyncio.wrap_future(self.stop(process))
        finally:
            turns.leave()
        if is_to_blame:
            # The other calls are paid for, so they may finish first.
            async with turns.alone():
                await asyncio.wrap_future(self.stop(process))
            raise TimeoutError
        # Any of the calls in flight may have crashed or blocked the process, so each is tried again by itself.
        async with turns.alone():
            process = await asyncio.to_thread(self._ready)
            try:
                return await process.ask(request, timeout)
            except TimeoutError:
                await asyncio.wrap_future(self.stop(process))
                raise

    def close(self) -> None:
        self._process.close()


async def _is_blocked(process: WorkerProcess) -> bool:
    try:
        return "ended" in await process.ask({}, BLOCKED_SECONDS)
    except TimeoutError:
        return True


class _Turns:
    """Lets calls run together, or one alone. While one waits to be alone, no other starts."""

    def __init__(self) -> None:
        self._running = self._held = self._begun = 0
        self._open, self._idle, self._alone = asyncio.Event(), asyncio.Event(), asyncio.Lock()
        self._open.set()
        self._idle.set()

    def begin(self) -> int:
        """Give a mark for `had_company`."""
        self._begun += 1
        return self._begun if self._running == 1 else 0

    def had_company(self, began: int) -> bool:
        return began != self._begun

    async def enter(self) -> None:
        while self._held:
            await self._open.wait()
        self._running += 1
        self._idle.clear()

    def leave(self) -> None:
        self._running -= 1
        if not self._running:
            self._idle.set()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        self._held += 1
        self._open.clear()
        try:
            async with self._alone:
                await self._idle.wait()
                yield
        finally:
            self._held -= 1
            if not self._held:
                self._open.set()
