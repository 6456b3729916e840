"""Bytes in and out of a local folder or S3. Every write is whole or absent, and no request waits for ever."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import fsspec

from assay.core.errors import InputError, StoreError
from assay.core.files.text import replacing
from assay.core.masking import describe

REQUEST_SECONDS = 8
SLOWEST_BYTES_PER_SECOND = 1_000_000
LARGEST_FILE = 64_000_000


class Objects:
    def __init__(self, uri: str) -> None:
        scheme = uri.partition("://")[0] if "://" in uri else "file"
        # fsspec would read `a::b` as a chain of file systems, and open `a`.
        if scheme not in ("file", "s3") or "::" in uri or uri.rstrip("/") == "s3:":
            raise InputError(
                f'The store "{uri}" is neither a folder nor s3://bucket/prefix. Give --store one of those.'
            )
        self.is_local = scheme == "file"
        if not self.is_local:
            import s3fs

            # S3 asks for another try when two conditional writes of one key overlap.
            s3fs.set_custom_error_handler(lambda error: "ConditionalRequestConflict" in str(error))
        self.fs, root = fsspec.url_to_fs(uri, **({} if self.is_local else _S3_OPTIONS))
        self.root: str = root.rstrip("/")
        self.uri = self.root if self.is_local else f"s3://{self.root}"
        if self.is_local and os.path.isfile(self.root):
            raise InputError(f"The store {self.uri} is a file. Give --store a folder.")
        self._failing_since: float | None = None

    @property
    def is_failing(self) -> bool:
        return self._failing_since is not None

    @contextmanager
    def reaching(self) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        except Exception as error:
            self._failing_since = self._failing_since or started
            fix = "Check its free space and permissions" if self.is_local else "Check the bucket, endpoint and keys"
            raise StoreError(
                f"The store {self.uri} can't be used ({describe(error)}). {fix}.",
                outage=time.monotonic() - self._failing_since,
            ) from None
        self._failing_since = None

    def path(self, key: str) -> str:
        return f"{self.root}/{key}"

    def read(self, key: str, size: int = 0) -> bytes | None:
        with self.reaching(), suppress(FileNotFoundError):
            return bytes(self.fs.cat_file(self.path(key), **self._within(size)))
        return None

    def exists(self, key: str) -> bool:
        # `fs.exists` answers False when the server is down.
        return self.read(key) is not None

    def list(self, folder: str, prefix: str = "") -> dict[str, int]:
        """The keys below a folder, in order, with their sizes."""
        options = self._within(LARGEST_FILE // 4) | ({"prefix": prefix} if prefix and not self.is_local else {})
        found: dict[str, Any] = {}
        with self.reaching(), suppress(FileNotFoundError):
            found = self.fs.find(self.path(folder), detail=True, **options)
        keys = {path[len(self.root) + 1 :]: entry["size"] for path, entry in sorted(found.items())}
        return {key: size for key, size in keys.items() if key.startswith(f"{folder}/{prefix}")}

    def write(self, key: str, data: bytes, *, replace: bool = True) -> bool:
        """False where `replace` is off and the key has other data. Of several writers at once, one wins."""
        with self.reaching():
            try:
                if self.is_local:
                    self._write_locally(key, data, replace)
                else:
                    mode = "overwrite" if replace else "create"
                    self.fs.pipe_file(self.path(key), data, mode=mode, **self._within(len(data)))
            except OSError as error:
                conflict = isinstance(error, FileExistsError) or "PreconditionFailed" in str(error.__cause__)
                # A file in the place of a folder raises the same error.
                if replace or not conflict or (self.is_local and not os.path.isfile(self.path(key))):
                    raise
                # Where S3's reply to a write is lost, the retry conflicts with that very write.
                return not self.is_local and self.read(key, len(data)) == data
        return True

    def _write_locally(self, key: str, data: bytes, replace: bool) -> None:
        path, drafts = Path(self.path(key)), Path(self.path("drafts"))
        for folder in (drafts, path.parent):
            folder.mkdir(parents=True, exist_ok=True)
        with replacing(path, drafts=drafts, only_if_absent=not replace) as draft:
            self.fs.pipe_file(str(draft), data)

    def open_for_appending(self, key: str) -> BinaryIO:
        """Only a local store can do this."""
        with self.reaching():
            self.fs.makedirs(os.path.dirname(self.path(key)), exist_ok=True)
            file: BinaryIO = self.fs.open(self.path(key), "ab")
        return file

    def remove(self, *keys: str) -> None:
        """Files, or whole folders."""
        for key in keys:
            with self.reaching(), suppress(FileNotFoundError):
                self.fs.rm(self.path(key), recursive=True, **self._within(LARGEST_FILE // 4))

    def _within(self, size: int) -> dict[str, Any]:
        return {} if self.is_local else {"timeout": REQUEST_SECONDS + size / SLOWEST_BYTES_PER_SECOND}


_S3_OPTIONS = {
    "use_listings_cache": False,
    "config_kwargs": {"connect_timeout": 4, "read_timeout": 20, "retries": {"max_attempts": 1}},
}
