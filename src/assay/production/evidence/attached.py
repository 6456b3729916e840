"""Which of a store's attachments are still needed."""

from collections.abc import Iterable

import orjson
import polars as pl

from assay.evals.cases.attachments import FOLDER
from assay.results.record.stored import unfinished
from assay.store.store import Store
from assay.store.tables import CASES, LABELS, RUNS


def _keys_in(records: Iterable[str]) -> set[str]:
    return {f"{FOLDER}/{each['sha256']}" for record in records for each in orjson.loads(record).get("attachments", ())}


def of_sets(store: Store, versions: Iterable[str]) -> set[str]:
    has_any = pl.col("record").str.contains('"attachments"', literal=True)
    files = {key: size for version in set(versions) for key, size in store.files(CASES, version).items()}
    return _keys_in(store.read_files(CASES, files, ["record"], has_any)["record"])


def needed(store: Store) -> set[str]:
    """Those of every run, finished or not, and of the answers that people have labelled."""
    versions = [*store.read(RUNS, columns=["set_version"])["set_version"], *(p.set.version for p in unfinished(store))]
    return of_sets(store, versions) | _keys_in(store.read(LABELS, columns=["case_record"])["case_record"].unique())
