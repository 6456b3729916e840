"""The process in which a user's functions run. It needs only the standard library of Python 3.9 or newer.

It reads requests from stdin and writes messages to stdout, one JSON object a line. Whatever the user's code prints
goes to stderr.

    first  {"id", "kind", "functions": [[home, name]], "path", "has_own_path", "libraries"}    import the functions
    then   {"id", "function": index, "arguments"}                              call one
           {"id"}                                                              reply once the event loop is free

A reply is {"id", "value", "seconds"} or {"id", "error"}. In between come {"code": path, "module"}, {"read": path},
{"wrote": path} and {"variable": name, "value"}, for what the code imports, opens and puts in its environment.
"""

from __future__ import annotations

import asyncio
import dataclasses
import datetime
import enum
import importlib
import importlib.machinery
import importlib.util
import inspect
import json
import os
import signal
import sys
import sysconfig
import threading
import time
import traceback
import unicodedata
from collections.abc import Callable, Mapping
from queue import Empty, SimpleQueue
from types import SimpleNamespace
from typing import Any

if __package__:
    from assay.evals.usercode import worker_spans
else:
    import worker_spans  # type: ignore[no-redef, import-not-found]

Function = Callable[..., Any]
Reply = dict[str, Any]

PARAMETERS = {
    "system": ("input", "variables"),
    "check": ("case", "answer"),
    "tool": ("arguments", "state"),
    "mask": ("text",),
}
IDLE_THREAD_SECONDS = 5
EXIT_SECONDS = 1
MOST_FRAMES = 20


class NotLogged(KeyError):
    """A check asked a logged request for something that only a case has."""


class Variables(dict[str, Any]):
    """A case's variables under their headers, which a look-up matches in any letter case."""

    lacking: type[KeyError] = KeyError

    def __missing__(self, name: str) -> Any:
        for header, value in self.items():
            if _folded(header) == _folded(name):
                return value
        raise self.lacking(name)

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


def _folded(name: object) -> str:
    return "_".join(unicodedata.normalize("NFC", str(name)).lower().replace("-", " ").split())


class _LoggedCase(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        if name in self.unlogged:
            raise NotLogged("expected answer")
        raise AttributeError(name)


def _as_parameters(kind: str, arguments: list[Any]) -> list[Any]:
    if kind in ("tool", "mask"):
        return arguments
    first, second = arguments
    if kind == "system":
        return [first, Variables(second)]
    case = (_LoggedCase if "unlogged" in first else SimpleNamespace)(**first)
    case.variables = Variables(case.variables)
    case.variables.lacking = NotLogged if "unlogged" in first else KeyError
    return [case, SimpleNamespace(**second)]


def require_parameters(function: Function, kind: str) -> None:
    try:
        inspect.signature(function).bind(*PARAMETERS[kind])
    except TypeError:
        raise ValueError(f"the function must take ({', '.join(PARAMETERS[kind])}). Change its parameters.") from None


def encode(message: Reply) -> bytes:
    try:
        return _encoder.encode(message).encode() + b"\n"
    except Exception as error:
        return encode({"id": message.get("id"), "error": {"summary": f"what it returned can't be read: {error}."}})


def _plain(value: Any) -> Any:
    if isinstance(value, BaseException):
        raise TypeError(f"it is the exception {value!r}. Raise it instead")
    if result := _agent_result(value):
        return result
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, (Mapping, set, frozenset)):
        return dict(value) if isinstance(value, Mapping) else list(value)
    if isinstance(value, (enum.Enum, datetime.date, datetime.time)):
        return value.value if isinstance(value, enum.Enum) else value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    # A stream or a response object has no text of its own, and its repr must not be scored as an answer.
    if str(value) == repr(value):
        raise TypeError(f"a {type(value).__name__} is neither text nor JSON")
    return str(value)


def _agent_result(value: Any) -> Reply | None:
    """The result of a run in pydantic-ai or the OpenAI Agents SDK."""
    if hasattr(value, "all_messages_json") and hasattr(value, "output"):
        usage = value.usage() if callable(value.usage) else value.usage
        counted = {name: getattr(usage, name, None) for name in ("input_tokens", "output_tokens", "cache_read_tokens")}
        return {"output": value.output, "messages": json.loads(value.all_messages_json()), "run_usage": counted}
    if not (hasattr(value, "to_input_list") and hasattr(value, "raw_responses")):
        return None
    if value.final_output is None:
        return {"error": "the agent's run has no final output.", "messages": value.to_input_list()}
    # Its responses don't name their model, so a run with one agent is priced by the one that was asked for.
    models = [getattr(item.agent.model, "model", item.agent.model) for item in value.new_items]
    model = models[0] if models and isinstance(models[0], str) and set(map(str, models)) == {models[0]} else None
    calls = [{"usage": response.usage, "asked_model": model} for response in value.raw_responses]
    usage = {"model_calls": calls, "run_usage": value.context_wrapper.usage}
    return {"output": value.final_output, "messages": value.to_input_list(), **usage}


_encoder = json.JSONEncoder(default=_plain)


def _is_library(path: str) -> bool:
    return path.startswith(tuple(_libraries)) or "site-packages" in path or "dist-packages" in path


_libraries = [sysconfig.get_path("stdlib") + os.sep, "<", "/proc/", "/sys/", "/dev/"]


def _failure(error: BaseException) -> Reply:
    """The exception, placed at the last line of the user's own code that it passed."""
    report = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in report.stack if frame.filename != __file__ and frame.filename[0] != "<"]
    report.stack[:] = frames[-MOST_FRAMES:]
    last = next((frame for frame in reversed(frames) if not _is_library(frame.filename)), None)
    return {
        "summary": f"{type(error).__name__}: {error}".removesuffix(": "),
        "place": last and f"{os.path.basename(last.filename)}, line {last.lineno}",
        "traceback": "".join(report.format()),
        "types": [kind.__name__ for kind in type(error).__mro__],
        "text": str(error.args[0] if isinstance(error, NotLogged) else error),
    }


class Runner:
    """Calls plain functions in threads, and async ones on one event loop: side by side, unless `in_order`."""

    def __init__(self, kind: str, loop: asyncio.AbstractEventLoop, *, in_order: bool = False) -> None:
        self._kind, self._loop, self._in_order = kind, loop, in_order
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._tasks: dict[int, Any] = {}
        # Where calls are started on the loop's own thread, they need not wake it.
        self.loop_thread: int | None = None
        if in_order:
            threading.Thread(target=self._serve, daemon=True).start()

    def start(self, number: int, function: Function, arguments: list[Any], reply: Callable[[bytes], None]) -> None:
        parameters = _as_parameters(self._kind, arguments)
        capture = worker_spans.begin() if self._kind == "system" else None
        started = time.perf_counter()

        def succeed(value: Any) -> None:
            message = {"id": number, "value": value, "seconds": time.perf_counter() - started}
            if self._kind == "tool":
                message["state"] = parameters[1]
            elif self._kind == "check":
                message["type"] = type(value).__name__
            reply(encode(message | capture.end() if capture else message))

        # Also SystemExit and CancelledError: they end this call, not the run.
        def fail(error: BaseException) -> None:
            state = parameters[1] if self._kind == "tool" else None
            reply(
                encode({"id": number, "error": _failure(error), "state": state, **(capture.end() if capture else {})})
            )

        async def finish(awaitable: Any) -> None:
            try:
                succeed(await awaitable)
            except BaseException as error:
                fail(error)
            self._tasks.pop(number, None)

        def call() -> None:
            try:
                value = function(*parameters)
            except BaseException as error:
                return fail(error)
            if not inspect.isawaitable(value):
                return succeed(value)
            if self._in_order:
                return asyncio.run_coroutine_threadsafe(finish(value), self._loop).result()
            if threading.get_ident() == self.loop_thread:
                return self._begin(number, finish(value))
            self._loop.call_soon_threadsafe(self._begin, number, finish(value))
            return None

        # A task takes over the context in which it is made, also through `call_soon_threadsafe`.
        job: Callable[[], None] = (lambda: capture.context.run(call)) if capture else call
        if self._in_order:
            return self._jobs.put(job)
        if inspect.iscoroutinefunction(function):
            return job()
        self._jobs.put(job)
        # The standard pool would wait for a hung function when Python exits.
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()
        return None

    def _begin(self, number: int, call: Any) -> None:
        self._tasks[number] = self._loop.create_task(call)

    def cancel(self, number: int) -> None:
        if task := self._tasks.get(number):
            self._loop.call_soon_threadsafe(task.cancel)

    def _serve(self) -> None:
        while True:
            try:
                self._jobs.get(timeout=IDLE_THREAD_SECONDS)()
                self._idle.release()
            except Empty:
                if not self._in_order and self._idle.acquire(blocking=False):
                    return


def _watch(send: Callable[[bytes], None], packages: set[str]) -> None:
    """Report the files that the code imports or opens, and the variables that it sets."""
    told: set[tuple[str, str]] = set()

    def tell(what: str, path: Any) -> None:
        if isinstance(path, (str, bytes, os.PathLike)):
            path = os.path.abspath(os.fsdecode(path))
            if (what, path) not in told and ("code", path) not in told and not _is_library(path):
                told.add((what, path))
                send(encode({what: path}))

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            tell("wrote" if arguments[2] & (os.O_WRONLY | os.O_CREAT | os.O_TRUNC) else "read", arguments[0])
        elif event in ("os.listdir", "os.scandir") and "importlib" not in sys._getframe(1).f_code.co_filename:
            tell("read", arguments[0])
        elif event == "os.rename":
            tell("wrote", arguments[1])
        elif event == "os.putenv":
            send(encode({"variable": os.fsdecode(arguments[0]), "value": os.fsdecode(arguments[1])}))

    cached_code = importlib.machinery.SourceFileLoader.get_code

    def fresh_code(loader: Any, name: str) -> Any:
        path = os.path.abspath(loader.path)
        if _is_library(path) and name.partition(".")[0] not in packages:
            return cached_code(loader, name)
        told.add(("code", path))
        send(encode({"code": path, "module": name if _is_library(path) else None}))
        # Python takes cached bytecode for current if the file has the same size and second.
        return loader.source_to_code(loader.get_data(path), path)

    importlib.machinery.SourceFileLoader.get_code = fresh_code  # type: ignore[method-assign, assignment]
    sys.addaudithook(audit)


def _import(home: str) -> Any:
    if not home.endswith(".py"):
        return importlib.import_module(home)
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == home:
            return module
    folder, name = os.path.split(home[:-3])
    sys.path.insert(0, folder)
    # Under its own name where that is free, so that its helpers can import it and it can be pickled.
    name = (
        name
        if name not in sys.modules and name not in getattr(sys, "stdlib_module_names", ())
        else f"_user_{len(sys.modules)}"
    )
    spec = importlib.util.spec_from_file_location(name, home)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load(request: Reply) -> tuple[list[Function], Reply]:
    functions, files = [], []
    for index, (home, name) in enumerate(request["functions"]):
        try:
            module = _import(home)
        except BaseException as error:
            return [], {"error": _failure(error), "function": index}
        if not callable(function := getattr(module, name, None)):
            known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            return [], {"known": known, "function": index}
        try:
            require_parameters(function, request["kind"])
        except ValueError as error:
            return [], {"refused": str(error), "function": index}
        functions.append(function)
        files.append(module.__file__)
    return functions, {"value": files}


def _end() -> None:
    """End this process, and those that it started."""
    if hasattr(os, "killpg"):
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sending, own_id = threading.RLock(), os.getpid()

    def send(line: bytes) -> None:
        # A forked child has the pipe too, but not the lock.
        if os.getpid() == own_id:
            with sending:
                replies.write(line)
                replies.flush()

    first = json.loads(requests.readline())
    own_path = [folder for folder in sys.path if first["has_own_path"] and folder != os.path.dirname(__file__)]
    sys.path[:], sys.argv[1:] = first["path"] + own_path, []
    # At its default of 128, the SDK drops the start of a long conversation.
    os.environ.setdefault("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "100000")
    _libraries.extend(first["libraries"])
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    runner, functions = Runner(first["kind"], loop, in_order=first["kind"] in ("check", "mask")), list[Function]()

    runner.loop_thread = threading.get_ident()

    def start(lines: list[bytearray]) -> None:
        for request in map(json.loads, lines):
            if "function" in request:
                runner.start(request["id"], functions[request["function"]], request["arguments"], send)
            else:
                send(encode(request))

    def serve() -> None:
        try:
            rest = bytearray()
            while chunk := requests.read1(1 << 20):
                rest += chunk
                if b"\n" in chunk:
                    *lines, rest = rest.split(b"\n")
                    loop.call_soon_threadsafe(start, lines)
            # The caller is done or dead. The app's exit handlers get a moment.
            loop.call_soon_threadsafe(loop.stop)
            time.sleep(EXIT_SECONDS)
        finally:
            _end()

    threading.Thread(target=serve, daemon=True).start()
    _watch(send, {home.partition(".")[0] for home, _ in first["functions"] if not home.endswith(".py")})
    functions[:], loaded = _load(first)
    send(encode({"id": first["id"], **loaded}))
    loop.run_forever()


if __name__ == "__main__":
    main()
