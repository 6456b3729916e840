"""Bytes and text from a local path or an s3:// URI."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from assay.errors import InputError, StoreError
from assay.files.limits import MAX_FILE_BYTES, MEGABYTE


def decode(data: bytes) -> str:
    """Text saved as UTF-8, as Windows-1252, or as anything with a byte-order mark."""
    from bs4.dammit import UnicodeDammit

    # It would log a warning about an empty file.
    return (data and UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup) or ""


def read_bytes(location: str) -> bytes:
    with open_binary(location) as file:
        size = file.seek(0, os.SEEK_END)
        if size > MAX_FILE_BYTES:
            raise InputError(
                f"{location}: the file is larger than the limit of {MAX_FILE_BYTES // MEGABYTE} MB. "
                "Split it, or save a table as JSONL or Parquet, which may be of any size."
            )
        file.seek(0)
        return file.read(size)


@contextmanager
def open_binary(location: str) -> Iterator[BinaryIO]:
    try:
        with _open_s3(location) if location.startswith("s3://") else _open_local(location) as file:
            yield file
    except (FileNotFoundError, NotADirectoryError):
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
