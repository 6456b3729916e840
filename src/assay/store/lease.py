"""The right to work on something, held by one process at a time."""

import os
import socket
import threading
import time
from contextlib import suppress
from typing import Any, Self

import orjson
import psutil

from assay.core.errors import InputError, StoreError
from assay.core.hashing import new_id
from assay.store.objects import Objects

RENEW_SECONDS = 10
EXPIRY_SECONDS = 60


class LeaseTaken(InputError):
    pass


class Lease:
    """Held during a `with` block. Raises LeaseTaken if another process still has it after `patience` seconds.

    Each holder creates the next numbered file, which only one of several can do.
    """

    def __init__(self, objects: Objects, folder: str, subject: str, *, patience: float = 0) -> None:
        self._objects, self._folder, self._subject, self._patience = objects, folder, subject, patience
        self._key, self._token = "", new_id()
        self._ended = threading.Event()
        self._writing = threading.Lock()

    def __enter__(self) -> Self:
        deadline = time.monotonic() + self._patience
        while not self._key:
            try:
                self._take()
            except LeaseTaken:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.25)
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _take(self) -> None:
        held = list(self._objects.list(self._folder))
        claim = orjson.loads((held and self._objects.read(held[-1])) or b"{}")
        # An earlier try may have written its claim and then lost the connection.
        if claim.get("token") != self._token and (holder := _living_holder(claim)):
            raise self._taken(holder)
        key = f"{self._folder}/{len(held):06}"
        if not self._objects.write(key, _claim(self._token), replace=False):
            raise self._taken("another process")
        self._key = key
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def _keep_renewing(self) -> None:
        while not self._ended.wait(RENEW_SECONDS):
            with suppress(StoreError), self._writing:
                if not self._ended.is_set():
                    self._objects.write(self._key, _claim(self._token))

    def stop_renewing(self) -> None:
        """For a holder that is about to remove the lease's folder."""
        with self._writing:
            self._ended.set()

    def release(self) -> None:
        was_held = self._key and not self._ended.is_set()
        self._ended.set()
        if was_held and not self._objects.is_failing:
            with suppress(StoreError), self._writing:
                self._objects.write(self._key, b"{}")

    def _taken(self, holder: str) -> LeaseTaken:
        return LeaseTaken(
            f"{self._subject} is in the hands of {holder}. Wait for it to finish; "
            f"if it has died on another machine, try again in {EXPIRY_SECONDS} s."
        )


def _claim(token: str) -> bytes:
    process = {"host": socket.gethostname(), "pid": os.getpid(), "born": psutil.Process().create_time()}
    return orjson.dumps(process | {"renewed": time.time(), "token": token})


def _living_holder(claim: dict[str, Any]) -> str | None:
    if not claim:
        return None
    if claim["host"] == socket.gethostname():
        try:
            process = psutil.Process(claim["pid"])
            alive = abs(process.create_time() - claim["born"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            alive = False
    else:
        alive = True
    is_fresh = time.time() - claim["renewed"] < EXPIRY_SECONDS
    return f"process {claim['pid']} on {claim['host']}" if alive and is_fresh else None
