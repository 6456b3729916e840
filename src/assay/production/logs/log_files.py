"""Finding logs: files, folders and globs, local or on S3."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import fsspec

from assay.core.errors import AssayError, InputError, StoreError
from assay.core.files.rows import ending_of
from assay.core.hashing import digest
from assay.core.masking import describe

_LOG_ENDINGS = ("jsonl", "ndjson", "json", "log", "csv", "tsv", "parquet", "xlsx")


@dataclass(frozen=True)
class LogFile:
    location: str
    name: str
    # Changes whenever the file does.
    stamp: str


def find_logs(sources: Iterable[str], store_uri: str) -> tuple[list[LogFile], list[AssayError]]:
    """The files, and what is wrong with each source that has none.

    In a folder, only files with a log's ending count, and neither hidden ones nor the store's.
    """
    logs: dict[str, LogFile] = {}
    faults: list[AssayError] = []
    for source in sources:
        if "://" in source and not source.startswith("s3://"):
            raise InputError(f"{source}: only local paths and s3:// URIs are read. Download the file first.")
        try:
            found = [log for log in _logs_at(source) if not log.location.startswith(f"{store_uri}/")]
        except Exception as error:
            faults.append(StoreError(f"{source} can't be listed ({describe(error)}). Check the address and access."))
            continue
        if not found:
            faults.append(InputError(f"{source}: there is no .jsonl, .csv or .parquet file here. Check the path."))
        logs |= {log.location: log for log in found}
    return list(logs.values()), faults


def _logs_at(source: str) -> list[LogFile]:
    scheme = "s3://" if source.startswith("s3://") else ""
    fs, path = fsspec.url_to_fs(source, **({"use_listings_cache": False} if scheme else {}))
    matches = {path: fs.info(path)} if fs.exists(path) else fs.glob(path, detail=True)
    entries: dict[str, Any] = {}
    for match, entry in matches.items():
        if entry["type"] == "directory":
            below = fs.find(match, detail=True).items()
            entries |= {
                key: e
                for key, e in below
                if ending_of(key) in _LOG_ENDINGS and not re.search(r"/[._]", key[len(match) :])
            }
        else:
            entries[match] = entry
    return [
        LogFile(
            scheme + key, key.rpartition("/")[2], digest(key, fs.ukey(key) if entry.get("islink") else _facts(entry))
        )
        for key, entry in sorted(entries.items())
    ]


def _facts(entry: dict[str, Any]) -> list[Any]:
    return [entry.get(name) for name in ("size", "mtime", "created", "ino", "ETag")]
