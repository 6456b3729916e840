"""A batch: the new rows of one stretch of one log. It enters the tables whole and once, whenever its writer dies.

Its files are sealed apart from the tables. Then its entry in the ledger, which only one writer can make, commits it.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from assay.core.errors import AssayError
from assay.core.hashing import new_id
from assay.production.logs.ledger import Log
from assay.production.logs.requests import Request
from assay.store.lease import Lease
from assay.store.log_tables import BATCH_CONTENTS, BATCHES, LEDGER, TRAFFIC_DETAILS
from assay.store.schema import Table, path_part
from assay.store.store import Staging, Store, current_user

SEALED = "ingest/sealed"
_CONTENTS = (*BATCH_CONTENTS, TRAFFIC_DETAILS)


@dataclass(slots=True)
class Logged:
    """An answer that may be scored, with its row of `traffic`."""

    original: Request
    masked: Request
    row: dict[str, Any]


class Batch:
    """No dataclass, since Prefect would walk through every row of one that is passed to a task."""

    def __init__(self, eval_name: str, log: Log, source: str, stamp: str | None = None) -> None:
        self.eval, self.log, self.source = eval_name, log, source
        # In a file's last batch: the sign that the file has been read to its end.
        self.stamp = stamp
        self.id, self.at = new_id(), datetime.now(UTC)
        self.marks: list[int] = []
        self.rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.answers: list[Logged] = []
        self.keys: Counter[str] = Counter()
        # How it was sampled and judged, as columns of `batches`.
        self.scoring: dict[str, Any] = {}

    def add(self, table: Table, row: dict[str, Any]) -> dict[str, Any]:
        self.rows[table.name].append(whole := {"eval": self.eval, "batch_id": self.id, **row})
        return whole


def ingest_folder(eval_name: str) -> str:
    return f"ingest/{path_part(eval_name)}"


def ingest_lease(store: Store, eval_name: str) -> Lease:
    return Lease(store.objects, f"{ingest_folder(eval_name)}/lease", f"The production data of {eval_name}")


def part_name(key: str) -> str:
    """A batch's own files are named by its id, and those of a later judging by its id, a dot and another."""
    return key.rpartition("/")[2].removesuffix(".parquet")


def batch_name(key: str) -> str:
    return part_name(key).partition(".")[0]


def commit(store: Store, batch: Batch, number: int) -> None:
    """Safe to repeat."""
    counts = {f"{table.name}_rows": len(batch.rows[table.name]) for table in BATCH_CONTENTS}
    identity = {"eval": batch.eval, "batch_id": batch.id}
    own = identity | {"at": batch.at, "by": current_user(), "source": batch.source} | batch.scoring | counts
    staging = Staging(store, f"{SEALED}/{path_part(batch.eval)}/{number:08}-{batch.id}")
    for table in _CONTENTS:
        if batch.rows[table.name]:
            staging.seal(table, batch.rows[table.name])
    staging.seal(BATCHES, [own])
    log = batch.log
    entry = identity | {"log_id": log.id, "path_hash": log.path_hash, "head": log.head, "marks": batch.marks}
    store.add(LEDGER, batch.eval, f"{number:08}", [entry])
    if batch.id not in finish_sealed(store, batch.eval):
        raise AssayError(f"Another process has read logs of {batch.eval} meanwhile. Run this again for the rest.")


def finish_sealed(store: Store, eval_name: str) -> list[str]:
    """Publishes the sealed batches that the ledger has, gives their ids, and drops the others. Needs the lease."""
    published = []
    sealed = store.objects.list(f"{SEALED}/{path_part(eval_name)}")
    for folder in dict.fromkeys(key.rpartition("/")[0] for key in sealed):
        number, batch_id = folder.rpartition("/")[2].split("-")
        key = f"{LEDGER.folder(eval_name)}/{number}.parquet"
        entry = store.objects.read(key)
        if entry and store.read_files(LEDGER, {key: len(entry)}, ["batch_id"]).item() == batch_id:
            # For its receipt, should the writer have died just before that.
            store.add_file(LEDGER, eval_name, number, entry)
            Staging(store, folder).publish(eval_name, ((table, batch_id) for table in (*_CONTENTS, BATCHES)))
            published.append(batch_id)
        store.objects.remove(folder)
    return published
