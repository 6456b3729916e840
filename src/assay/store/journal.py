"""Each paid result, kept the moment it arrives and until it is in a table."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import Any, BinaryIO

import orjson

from assay.core import masking
from assay.core.errors import StoreError
from assay.core.hashing import new_id
from assay.store.objects import Objects

UPLOAD_SECONDS = 1.0


class Journal:
    """Lines of JSON: appended one by one to a local file, or uploaded every second, since S3 can't append."""

    def __init__(self, objects: Objects, folder: str) -> None:
        self._objects, self._folder = objects, folder
        self._unsaved: list[bytes] = []
        self._file: BinaryIO | None = None

    def add(self, entry: dict[str, Any]) -> None:
        self._unsaved.append(encode_entry(entry))
        if self._objects.is_local:
            self._append()

    def _append(self) -> None:
        # After a fault the file may end in half a line, so the next entry starts a new one.
        file, self._file = self._file or self._objects.open_for_appending(self._new_key()), None
        try:
            with self._objects.reaching():
                file.writelines(self._unsaved)
                file.flush()
        except StoreError:
            with suppress(OSError):
                file.close()
            raise
        self._file = file
        self._unsaved.clear()

    def write_lines(self, lines: Iterable[bytes]) -> None:
        self._objects.write(self._new_key(), b"".join(lines))

    @asynccontextmanager
    async def saving(self) -> AsyncIterator[None]:
        """Around the code that adds entries. At its end all are stored, or it raises StoreError and keeps the rest."""
        uploader = None if self._objects.is_local else asyncio.create_task(self._keep_uploading())
        try:
            yield
        except BaseException:
            await self._close(uploader)
            raise
        await self._close(uploader)
        if self._unsaved:
            await asyncio.to_thread(self.write_lines, self._unsaved)
            self._unsaved.clear()

    async def _close(self, uploader: asyncio.Task[None] | None) -> None:
        if self._file:
            file, self._file = self._file, None
            with suppress(OSError):
                file.close()
        if uploader:
            uploader.cancel()
            if not self._objects.is_failing:
                await self._upload()

    async def _keep_uploading(self) -> None:
        while True:
            await asyncio.sleep(UPLOAD_SECONDS)
            await self._upload()

    async def _upload(self) -> None:
        # What fails to go stays in memory, and the end of `saving` reports a lasting fault.
        if lines := self._unsaved[:]:
            with suppress(StoreError):
                await asyncio.to_thread(self.write_lines, lines)
                del self._unsaved[: len(lines)]

    def entries(self) -> Iterator[dict[str, Any]]:
        for key, size in self._objects.list(self._folder).items():
            *whole_lines, _torn = (self._objects.read(key, size) or b"").split(b"\n")
            for line in whole_lines:
                yield decode_entry(line)
        yield from map(decode_entry, self._unsaved)

    def keep_only(self, entries: Iterable[dict[str, Any]]) -> None:
        if not (lines := list(map(encode_entry, entries))):
            return self.discard()
        earlier = self._objects.list(self._folder)
        self.write_lines(lines)
        return self._objects.remove(*earlier)

    def discard(self) -> None:
        self._objects.remove(self._folder)

    def _new_key(self) -> str:
        return f"{self._folder}/{time.time_ns()}-{new_id()}.jsonl"


def decode_entry(line: bytes) -> Any:
    return orjson.loads(masking.unmask(line.decode()) if b"[secret:" in line else line)


def encode_entry(entry: Any) -> bytes:
    line = orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)
    return masking.mask(line.decode()).encode()
