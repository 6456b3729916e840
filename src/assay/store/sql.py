"""SQL over the store, with DuckDB."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from io import BytesIO
from typing import Any

import duckdb
import polars as pl
from fsspec import AbstractFileSystem

from assay.core.errors import InputError, listed
from assay.store.schema import TEXT, Table
from assay.store.store import Store
from assay.store.tables import ALL_TABLES

# The rows of a table whose text is hidden whatever their split, by some of its columns.
Hidden = Callable[[Table], pl.DataFrame | None]

SMALL_FILE, MOST_KEPT_FILES = 2_000_000, 64
# docs/guides/query-the-tables.md has the same text, for those who use DuckDB without assay.
VIEWS = {
    "standing_labels": """select * from labels
qualify row_number() over (partition by eval, answer_key, criterion, lower("by") order by "at" desc) = 1
    and verdict is not null""",
}
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
# The types that polars or JSON has no place for.
_TEXT_ONLY = re.compile(r"\b(INTERVAL|BLOB|BIT|UNION|VARIANT|BIGNUM|UUID|TIME WITH)\b")


class _Listed(AbstractFileSystem):  # type: ignore[misc]
    """Answers from our listing what DuckDB would ask S3 five times for each file, also for those that it skips."""

    protocol, cachable = "s3", False

    def __init__(self, s3: Any) -> None:
        super().__init__()
        self._s3 = s3
        self.known: dict[str, int] = {}
        # DuckDB opens a file more than once, and reads its footer apart from its rows. A range spares a HEAD.
        self._whole = lru_cache(MOST_KEPT_FILES)(lambda path, size: s3.cat_file(path, start=0, end=size))

    def info(self, path: str, **_: Any) -> Any:
        path = self._strip_protocol(path)
        return {"name": path, "size": self.known[path], "type": "file"} if path in self.known else self._s3.info(path)

    def ls(self, path: str, detail: bool = True, **_: Any) -> Any:
        return self._s3.ls(path, detail)

    def modified(self, path: str) -> Any:
        # A table's files never change.
        return _LONG_AGO if self._strip_protocol(path) in self.known else self._s3.modified(path)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> Any:
        size = self.known.get(self._strip_protocol(path))
        if size is None or size > SMALL_FILE:
            return self._s3.open(path, mode, size=size)
        return BytesIO(self._whole(path, size))


def query(store: Store, sql: str, hidden: Hidden | None = None) -> pl.DataFrame:
    """Each table is a view. With `hidden`, the text of those rows and of the split `holdout` is null in it."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET enable_progress_bar = false")
    s3 = _Listed(store.objects.fs)
    if not store.objects.is_local:
        connection.register_filesystem(s3)
    try:
        statements = connection.extract_statements(sql)
        if len(statements) != 1 or statements[0].type not in (
            duckdb.StatementType.SELECT,
            duckdb.StatementType.EXPLAIN,
        ):
            raise InputError("Give one SELECT query: the store's rows are never edited.")
        # Only the tables that it may name, since each view costs a listing.
        words = set(re.findall(r"\w+", sql.lower()))
        views = {name: text for name, text in VIEWS.items() if words & {name, "tables", "information_schema"}}
        words.update(re.findall(r"\w+", " ".join(views.values())))
        for name, table in ALL_TABLES.items():
            if name in words or words & {"tables", "information_schema"}:
                files = {store.objects.path(key): size for key, size in store.files(table).items()}
                s3.known |= files
                prefix = "" if store.objects.is_local else "s3://"
                _add_view(connection, table, [prefix + path for path in files], hidden)
        for name, text in views.items():
            connection.execute(f"CREATE VIEW {name} AS {text}")
        return _frame(connection, sql)
    except duckdb.CatalogException as error:
        cause = str(error).splitlines()[0]
        tables = f" The tables are {listed([*ALL_TABLES, *VIEWS], 40)}." if "Table with name" in cause else ""
        raise InputError(f"The query failed: {cause}{tables}") from None
    except duckdb.Error as error:
        raise InputError(f"The query failed: {error}") from None


def _frame(connection: duckdb.DuckDBPyConnection, sql: str) -> pl.DataFrame:
    rows = connection.sql(sql)
    assert rows is not None
    if len(set(rows.columns)) < len(rows.columns):
        # A view numbers repeated names, as after a join.
        rows.create_view("result")
        rows = connection.view("result")
    if any(as_text := [bool(_TEXT_ONLY.search(str(kind))) for kind in rows.types]):
        columns = [duckdb.SQLExpression(f"#{n}" + "::VARCHAR" * cast) for n, cast in enumerate(as_text, 1)]
        rows = rows.project(*(column.alias(name) for column, name in zip(columns, rows.columns, strict=True)))
    return pl.DataFrame(rows)


def _add_view(connection: duckdb.DuckDBPyConnection, table: Table, paths: list[str], hidden: Hidden | None) -> None:
    if not paths:
        connection.from_arrow(table.arrow([])).create_view(table.name)
        return
    columns = {name: f'"{name}"' for name in table.columns}
    if table.partition == "run" and "run_id" in columns:
        # The same value, but a filter on it skips the other runs' files unread.
        columns["run_id"] = "run"
    texts = [name for name, kind in table.columns.items() if kind == TEXT]
    if hidden and texts:
        conditions = ["split IS DISTINCT FROM 'holdout'"] if "split" in columns else []
        if (keys := hidden(table)) is not None and keys.height:
            connection.register(view := f"hidden_{table.name}", keys.select(pl.all().name.prefix("hidden_")).to_arrow())
            is_same = " AND ".join(f'hidden_{name} = "{name}"' for name in keys.columns)
            conditions.append(f"NOT EXISTS (FROM {view} WHERE {is_same})")
        for name in texts if conditions else ():
            columns[name] = f'CASE WHEN {" AND ".join(conditions)} THEN "{name}" END'
    files = connection.read_parquet(paths, hive_partitioning=True)
    files.project(", ".join(f'{value} AS "{name}"' for name, value in columns.items())).create_view(table.name)
