"""Reading bytes and text from a local path or an s3:// URI, and writing a local file whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from assay.core.errors import InputError, StoreError
from assay.core.files.limits import MAX_FILE_BYTES, MAX_LINE_CHARACTERS, MEGABYTE


def decode(data: bytes) -> str:
    """Text saved as UTF-8, as Windows-1252, or as anything with a byte-order mark."""
    # The library would log a warning about an empty file.
    return (data and _detected(data).unicode_markup) or ""


def text_encoding(data: bytes) -> tuple[bytes, str]:
    """The byte-order mark, and the encoding in which `decode` reads the rest."""
    found = _detected(data or b" ")
    return data[: max(0, len(data) - len(found.detector.markup))], found.original_encoding or "utf-8"


def _detected(data: bytes) -> Any:
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])


def bounded_lines(text: TextIO) -> Iterator[str]:
    """The lines. One past the limit is cut there, and its rest is passed over without being held."""
    read = partial(text.readline, MAX_LINE_CHARACTERS + 1)
    for line in iter(read, ""):
        rest = line
        while len(rest) > MAX_LINE_CHARACTERS and not rest.endswith("\n"):
            rest = read()
        yield line


def read_bytes(location: str) -> bytes:
    with open_binary(location) as file:
        return read_whole(file, location)


def read_whole(file: BinaryIO, name: str) -> bytes:
    if (size := file.seek(0, os.SEEK_END)) > MAX_FILE_BYTES:
        raise InputError(
            f"{name}: the file is larger than the limit of {MAX_FILE_BYTES // MEGABYTE} MB. "
            "Split it, or save a table as JSONL or Parquet, which may be of any size."
        )
    file.seek(0)
    return file.read(size)


@contextmanager
def open_binary(location: str) -> Iterator[BinaryIO]:
    try:
        with _open_s3(location) if location.startswith("s3://") else _open_local(location) as file:
            yield file
    except FileNotFoundError, NotADirectoryError:
        raise InputError(f"{location}: there is no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{location}: this is a folder. Name a file in it.") from None
    except PermissionError:
        raise InputError(
            f"{location}: reading it is not allowed. Check its permissions, and close any program that locks it."
        ) from None
    except OSError as error:
        raise InputError(f"{location}: the file cannot be read ({error}). Check the path and the file.") from None


def _open_local(location: str) -> BinaryIO:
    if "://" in location:
        raise InputError(f"{location}: only local paths and s3:// URIs are read. Download the file first.")
    # Windows reports a folder as a PermissionError.
    if os.path.isdir(location):
        raise IsADirectoryError(location)
    return open(location, "rb")


@contextmanager
def _open_s3(location: str) -> Iterator[BinaryIO]:
    import fsspec
    from botocore import exceptions as boto  # type: ignore[import-untyped, unused-ignore]

    try:
        bucket = fsspec.filesystem("s3", use_listings_cache=False)
        if bucket.info(location)["type"] == "directory":
            raise IsADirectoryError(location)
        with bucket.open(location, "rb", block_size=8 * MEGABYTE) as file:
            yield file
    except boto.NoCredentialsError:
        raise InputError(f"{location}: no S3 credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.") from None
    except boto.ParamValidationError:
        raise InputError(f"{location}: this is no S3 address. Write it as s3://bucket/path.") from None
    except boto.BotoCoreError as error:
        raise StoreError(f"{location}: S3 cannot be reached ({error}). Check the network and the endpoint.") from None


def write_whole(path: Path, content: bytes, *, mode: int | None = None) -> None:
    """Replace a file so that a reader finds the old one or all of the new. It keeps its rights, or gets `mode`."""
    try:
        with replacing(path) as draft:
            draft.touch(0o666 if mode is None else mode)
            if mode is None and path.exists():
                shutil.copymode(path, draft)
            draft.write_bytes(content)
    except OSError as error:
        raise InputError(f"{path} can't be written ({error.strerror}). Check the folder and its rights.") from None


@contextmanager
def replacing(path: Path, *, drafts: Path | None = None, only_if_absent: bool = False) -> Iterator[Path]:
    """Give a draft's path, and move what is written there to `path` in one step, unless an exception comes first."""
    draft = (drafts or path.parent) / f".{path.name}.{os.urandom(6).hex()}"
    try:
        yield draft
        (os.link if only_if_absent else os.replace)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
