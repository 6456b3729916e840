"""Users' own Python functions: finding them, and calling them so that a hung one can be left behind."""

import importlib
import inspect
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from queue import Empty, SimpleQueue
from types import ModuleType
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from assay.errors import suggest
from assay.hashing import digest
from assay.masking import describe
from assay.sources import Sources

Function = Callable[..., Any]
IDLE_THREAD_SECONDS = 5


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


def find_function(reference: str | Function, sources: Sources) -> Function:
    """The function itself. Its code counts in the fingerprint; what that code imports or opens does not."""
    if callable(reference):
        code = getattr(reference, "__code__", None)
        constants = [c for c in code.co_consts if not inspect.iscode(c)] if code else None
        sources.note(_name_of(reference), code and [code.co_code.hex(), code.co_names, constants])
        return reference
    home, _, name = reference.rpartition(":")
    if str(sources.folder) not in sys.path:
        sys.path.append(str(sources.folder))
    try:
        module = _run_file(home, sources) if code_file_of(reference) else importlib.import_module(home)
    except (Exception, SystemExit) as error:
        raise ValueError(f"{home} could not be imported: {describe(error)}") from None
    function: Function | None = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise ValueError(f'{home} has no function "{name}". {suggest(name, known)}')
    if module.__file__:
        sources.note(home, Path(module.__file__).read_bytes().replace(b"\r\n", b"\n").hex())
    return function


def code_file_of(reference: str) -> str | None:
    """The file in `app.py:answer`. None for a module's function."""
    home = reference.rpartition(":")[0]
    return home if home.endswith(".py") else None


def require_parameters(function: Function, *names: str) -> None:
    try:
        inspect.signature(function).bind(*names)
    except TypeError:
        raise ValueError(f"the function must take ({', '.join(names)}). Change its parameters.") from None


def _run_file(name: str, sources: Sources) -> ModuleType:
    path = Path(sources.locate(name))
    code = path.read_bytes()
    # Keyed by content, so that a notebook or a long-lived worker sees an edited file.
    key = f"assay_user_{digest(str(path), code.hex())}"
    if key not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.insert(0, str(path.parent))
        module = sys.modules[key] = ModuleType(key)
        module.__file__ = str(path)
        try:
            exec(compile(code, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[key]
            raise
    return sys.modules[key]


class Threads:
    """Daemon threads, made as needed. The standard pool would wait for a hung function when Python exits."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Function, tuple[Any, ...]]] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def submit(self, function: Function, *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, function, arguments))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()
        return future

    def _serve(self) -> None:
        while True:
            try:
                future, function, arguments = self._jobs.get(timeout=IDLE_THREAD_SECONDS)
            except Empty:
                if self._idle.acquire(blocking=False):
                    return
                continue
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*arguments))
                except Exception as error:
                    future.set_exception(error)
                except BaseException as error:
                    # A function that calls sys.exit() must not end the run, least of all with exit code 0.
                    future.set_exception(RuntimeError(describe(error)))
            self._idle.release()


threads = Threads()
