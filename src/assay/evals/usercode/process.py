"""Our end of a worker process: sending it requests, hearing what it reports, and ending it."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import IO, Any

import orjson
import psutil

from assay.core import masking
from assay.evals.usercode import worker
from assay.evals.usercode.worker import Reply

# A secret that the code has just loaded is announced on the other pipe, and must be known before it is printed.
_RELAY_DELAY_SECONDS = 0.02
_decoder = json.JSONDecoder(parse_constant=lambda _: None)


def decode(line: bytes) -> Reply:
    try:
        reply: Reply = orjson.loads(line)
    except orjson.JSONDecodeError:
        # NaN becomes null, and half a surrogate pair a question mark.
        reply = json.loads(json.dumps(_decoder.decode(line.decode()), ensure_ascii=False).encode(errors="replace"))
    return reply


def kill_family(pid: int, *, is_alive: bool = True) -> None:
    """End a process that leads a session and all that it started, also the children that have left its group."""
    family: list[psutil.Process] = []
    with suppress(psutil.Error):
        if is_alive:
            process = psutil.Process(pid)
            family = [process, *process.children(recursive=True)]
    for member in family:
        with suppress(psutil.Error):
            member.kill()
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


class WorkerProcess:
    """Each request gets one reply. If the process ends first, that is `{"ended": how}`."""

    def __init__(self, hear: Callable[[Reply], None], interpreter: str | None) -> None:
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        if interpreter:
            # As if its environment were activated, for the programs that the app starts.
            pipes["env"] = os.environ | {"PATH": os.pathsep.join([os.path.dirname(interpreter), *os.get_exec_path()])}
        # In a session of its own, so that Ctrl-C is ours to handle and a kill reaches its children.
        self._process = subprocess.Popen(
            [interpreter or sys.executable, "-u", worker.__file__], start_new_session=True, **pipes
        )
        self._hear = hear
        self._numbers = count()
        self._waiting: dict[int, Callable[[Reply], None]] = {}
        self._outgoing: SimpleQueue[bytes | None] = SimpleQueue()
        self._batch: list[bytes] = []
        self._ending = threading.Lock()
        self.ended: str | None = None
        self._threads = [threading.Thread(target=job, daemon=True) for job in (self._write, self._read, self._relay)]
        for thread in self._threads:
            thread.start()
        threading.Thread(target=self._await_exit, daemon=True).start()

    def request(self, **request: Any) -> Future[Reply]:
        reply = Future[Reply]()
        reply.set_running_or_notify_cancel()
        self._outgoing.put(self._line(request, reply.set_result))
        return reply

    async def ask(self, request: dict[str, Any], timeout: float | None = None) -> Reply:
        """Raises TimeoutError. The requests of one turn of the event loop go out together, which halves their cost."""
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[Reply | None] = loop.create_future()
        if not self._batch:
            loop.call_soon(self._send_batch)
        self._batch.append(self._line(request, partial(_settle_from_thread, loop, reply)))
        timer = None if timeout is None else loop.call_later(timeout, _settle, reply, None)
        try:
            message = await reply
        finally:
            if timer:
                timer.cancel()
        if message is None:
            raise TimeoutError
        return message

    def _send_batch(self) -> None:
        self._outgoing.put(b"".join(self._batch))
        self._batch.clear()

    def _line(self, request: dict[str, Any], on_reply: Callable[[Reply], None]) -> bytes:
        number = next(self._numbers)
        line = orjson.dumps({"id": number, **request}, option=orjson.OPT_APPEND_NEWLINE)
        with self._ending:
            if self.ended:
                on_reply({"ended": self.ended})
            else:
                self._waiting[number] = on_reply
        return line

    def kill(self) -> None:
        if not self.ended:
            kill_family(self._process.pid, is_alive=self._process.returncode is None)

    def close(self) -> None:
        """Let it exit, and pass on the last of what it printed."""
        self._outgoing.put(None)
        if self._waiting:
            self.kill()
        self._threads[2].join(worker.EXIT_SECONDS)
        self.kill()

    def _write(self) -> None:
        # In a thread, since a process that is stuck reads nothing.
        with suppress(OSError), _pipe(self._process.stdin) as pipe:
            while line := self._outgoing.get():
                pipe.write(line)
                if self._outgoing.empty():
                    pipe.flush()

    def _read(self) -> None:
        with _pipe(self._process.stdout) as pipe:
            for line in pipe:
                if not line.endswith(b"\n"):
                    break
                try:
                    message = decode(line)
                except ValueError:
                    # An interpreter's start-up may print before the worker has taken the pipe over.
                    _show(line.rstrip())
                    continue
                if "id" not in message:
                    self._hear(message)
                elif on_reply := self._waiting.pop(message["id"], None):
                    on_reply(message)

    def _relay(self) -> None:
        with _pipe(self._process.stderr) as pipe:
            rest = b""
            while chunk := os.read(pipe.fileno(), 1 << 20):
                lines, _, rest = (rest + chunk).rpartition(b"\n")
                if len(chunk) < 4096:
                    time.sleep(_RELAY_DELAY_SECONDS)
                _show(lines)
            _show(rest)

    def _await_exit(self) -> None:
        code = self._process.wait()
        # Its children may hold the pipes open.
        self.kill()
        self._outgoing.put(None)
        self._threads[1].join(worker.EXIT_SECONDS)
        with self._ending:
            self.ended = f"exit code {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"
        while self._waiting:
            self._waiting.popitem()[1]({"ended": self.ended})


def _settle(reply: asyncio.Future[Reply | None], message: Reply | None) -> None:
    if not reply.done():
        reply.set_result(message)


def _settle_from_thread(loop: asyncio.AbstractEventLoop, reply: asyncio.Future[Reply | None], message: Reply) -> None:
    with suppress(RuntimeError):  # The run has been stopped, and its loop closed.
        loop.call_soon_threadsafe(_settle, reply, message)


def _pipe(pipe: IO[bytes] | None) -> IO[bytes]:
    assert pipe
    return pipe


def _show(printed: bytes) -> None:
    if printed:
        with suppress(OSError, ValueError):
            print(masking.mask(printed.decode(errors="replace")), file=sys.stderr, flush=True)
