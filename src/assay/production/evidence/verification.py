"""Checking a store: each file against its receipt, each table against its contract, and that the rows add up."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from assay.core.errors import InputError
from assay.evals.cases.attachments import FOLDER
from assay.production.evidence.attached import of_sets
from assay.production.evidence.contents import Contents, Problem, contract_problems
from assay.production.logs.batches import SEALED, batch_name
from assay.store.store import RECEIPTS, Store
from assay.store.tables import ALL_TABLES, PURGES, RUNS

# A receipt is written just after its file, and a look may fall between the two.
SETTLE_SECONDS = 0.5


@dataclass(frozen=True)
class Verification:
    store: str
    problems: list[Problem]
    # Each file's SHA-256 as it is now.
    checksums: dict[str, str]
    purged: int


def receipt_key(key: str) -> str:
    return f"{RECEIPTS}/{key}.sha256"


def subject_of(key: str) -> str:
    """The run or batch that a table's file belongs to, if any."""
    partition = key.split("/")[1]
    return partition.removeprefix("run=") if partition.startswith("run=") else batch_name(key)


def require_store(store: Store) -> None:
    if not store.objects.exists("format") and not store.objects.list(RECEIPTS):
        raise InputError(f"There is no store at {store.uri}. --store picks another.")


def verify_store(store: Store) -> Verification:
    require_store(store)
    # Work that starts or ends while the tables are listed shows in one of the two looks.
    under_way = _under_way(store)
    receipted = {key.removeprefix(f"{RECEIPTS}/").removesuffix(".sha256") for key in store.objects.list(RECEIPTS)}
    listed = {name: store.files(table) for name, table in ALL_TABLES.items()}
    under_way |= _under_way(store)
    sizes = {key: size for files in listed.values() for key, size in files.items()}
    with ThreadPoolExecutor(2 if store.objects.is_local else 8) as pool:
        found = dict(zip(sizes, pool.map(lambda key: _inspect(store, key, sizes[key]), sizes), strict=True))
    readable = {
        name: {key: size for key, size in files.items() if found[key].is_readable} for name, files in listed.items()
    }
    purges = store.read_files(PURGES, readable[PURGES.name], ["kind", "subject"])
    purged = set(purges["subject"])
    problems = [*_file_problems(store, found, under_way)]
    problems += [
        Problem("missing", key, "it has a receipt, but the file is gone")
        for key in receipted - sizes.keys()
        if key.endswith(".parquet") and subject_of(key) not in purged
    ]
    left = {subject_of(key) for key in sizes}
    problems += [
        Problem(
            "half_purged", f"{kind} {subject}", f"some of its files are still there. Repeat `assay purge {subject}`"
        )
        for kind, subject in purges.filter(pl.col("subject").is_in(left)).rows()
    ]
    problems += Contents(store, readable, purged | under_way).problems()
    for name, table in ALL_TABLES.items():
        problems += contract_problems(store, table, readable[name])
    if not problems:
        problems += _attachment_problems(store)
    checksums = {key: file.checksum for key, file in found.items()}
    return Verification(store.uri, list(dict.fromkeys(problems)), checksums, len(purged))


def _attachment_problems(store: Store) -> Iterator[Problem]:
    """An attachment's name is its checksum."""
    stored = store.objects.list(FOLDER)
    for key in sorted(of_sets(store, store.read(RUNS, columns=["set_version"])["set_version"]) - stored.keys()):
        yield Problem("missing", key, "a run's case has this attachment, but the file is gone")
    for key, size in stored.items():
        if not key.endswith(f"/{sha256(store.objects.read(key, size) or b'').hexdigest()}"):
            yield Problem("changed", key, "its content is not the one that its name is the checksum of")


def _under_way(store: Store) -> set[str]:
    runs = {key.removeprefix("plans/").removesuffix(".json") for key in store.objects.list("plans")}
    sealed = (key.split("/")[-2].split("-") for key in store.objects.list(SEALED))
    # A batch's entry in the ledger is named by its number.
    return runs | {name for number_and_id in sealed for name in number_and_id}


@dataclass(frozen=True)
class _File:
    checksum: str
    receipt: bytes | None
    is_readable: bool


def _inspect(store: Store, key: str, size: int) -> _File:
    content = store.objects.read(key, size) or b""
    checksum, receipt = sha256(content).hexdigest(), store.objects.read(receipt_key(key))
    # A changed file's rows count for nothing, and may be too damaged to parse.
    if receipt is not None and receipt.strip() != checksum.encode():
        return _File(checksum, receipt, is_readable=False)
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        is_readable = file.schema_arrow.equals(ALL_TABLES[key.partition("/")[0]].schema)
        for _ in file.iter_batches(1024) if receipt is None else ():
            pass
    except pa.ArrowException, OSError:
        is_readable = False
    return _File(checksum, receipt, is_readable)


def _file_problems(store: Store, found: dict[str, _File], under_way: set[str]) -> Iterator[Problem]:
    if any(file.receipt is None for file in found.values()):
        time.sleep(SETTLE_SECONDS)
    for key, file in found.items():
        receipt = file.receipt if file.receipt is not None else store.objects.read(receipt_key(key))
        if receipt is None and subject_of(key) not in under_way:
            yield Problem("unreceipted", key, "it has no receipt, so it may not have been written by assay")
        elif receipt is not None and receipt.strip() != file.checksum.encode():
            yield Problem("changed", key, "its checksum is not the one on its receipt")
        elif not file.is_readable:
            yield Problem("unreadable", key, "it is no Parquet file with this table's columns")
