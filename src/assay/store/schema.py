"""A table's declaration, and its rows as Parquet."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from assay.core import masking
from assay.core.hashing import digest

FORMAT_VERSION = 1

KEY = pa.string()
# Free text and JSON, which is searched for secrets whenever it is written.
TEXT = pa.large_string()
TIME = pa.timestamp("us", "UTC")
COUNT = pa.int64()
NUMBER = pa.float64()
FLAG = pa.bool_()
KEYS = pa.list_(KEY)

Rows = Sequence[Mapping[str, Any]] | Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Table:
    name: str
    # The hive partition. Its name is no column's, since readers disagree on what to do when it is both.
    partition: str
    columns: Mapping[str, Any]

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema(list(self.columns.items()), metadata={"assay.format": str(FORMAT_VERSION)})

    def folder(self, key: str | None = None) -> str:
        return self.name if key is None else f"{self.name}/{self.partition}={path_part(key)}"

    @cached_property
    def types(self) -> pl.Schema:
        return pl.Schema(self.schema)

    def arrow(self, rows: Rows) -> pa.Table:
        """From a list of rows or a mapping of columns."""
        if not isinstance(rows, Mapping):
            rows = {name: [row.get(name) for row in rows] for name in self.columns}
        columns = {name: _masked(rows[name]) if kind == TEXT else rows[name] for name, kind in self.columns.items()}
        # Through polars, since pyarrow would import pandas to look at a list.
        return pl.DataFrame(columns, schema=self.types).to_arrow().cast(self.schema)

    def parquet(self, rows: Rows) -> bytes:
        sink = pa.BufferOutputStream()
        with self.writer(sink) as writer:
            writer.write_table(self.arrow(rows))
        return bytes(sink.getvalue())

    def writer(self, sink: pa.BufferOutputStream) -> pq.ParquetWriter:
        keys = [name for name, kind in self.columns.items() if kind == KEY]
        return pq.ParquetWriter(sink, self.schema, compression="zstd", use_dictionary=keys, write_statistics=keys)


def _masked(texts: Sequence[str | None]) -> Sequence[str | None]:
    return [text and masking.mask(text) for text in texts]


def path_part(key: str) -> str:
    """A name that is safe in a path, differs for keys that differ, and is never taken for a number."""
    if re.fullmatch(r"[a-f][0-9a-f]{11,}", key):
        return key
    return f"{re.sub(r'[^a-z0-9]+', '-', key.lower()).strip('-')[:40]}_{digest(key, length=8)}"
