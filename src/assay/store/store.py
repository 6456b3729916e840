"""The store: tables of Parquet files that are written once and never edited."""

import getpass
import os
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from assay.core.errors import InputError, StoreError
from assay.store.objects import Objects
from assay.store.schema import FORMAT_VERSION, Rows, Table

DEFAULT_STORE = ".assay"
RECEIPTS = "receipts"
BYTES_AT_ONCE = 64_000_000

# Keys with their sizes.
Files = Mapping[str, int]


class Store:
    def __init__(self, uri: str | os.PathLike[str] | None = None) -> None:
        self.objects = Objects(str(uri or os.environ.get("ASSAY_STORE") or DEFAULT_STORE))
        self.uri = self.objects.uri
        recorded = self.objects.read("format")
        if recorded and recorded.strip() != str(FORMAT_VERSION).encode():
            raise InputError(f"The store {self.uri} was written by a newer assay. Upgrade assay to open it.")
        self._is_set_up = recorded is not None

    @property
    def option(self) -> str:
        """To end a command that is suggested to the user. Empty for the store that it would use anyway."""
        default = os.environ.get("ASSAY_STORE") or DEFAULT_STORE
        return (
            "" if self.uri in (default.rstrip("/"), os.path.abspath(default)) else f" --store {shlex.quote(self.uri)}"
        )

    def set_up(self) -> None:
        """Readers never call this, so that looking at a store doesn't create one."""
        if not self._is_set_up:
            # A folder that was there before may hold files that git should go on seeing.
            if self.objects.is_local and not (os.path.isdir(self.uri) and os.listdir(self.uri)):
                self.objects.write(".gitignore", b"*\n", replace=False)
            self.objects.write("format", b"%d\n" % FORMAT_VERSION, replace=False)
            self._is_set_up = True

    def add(self, table: Table, key: str, name: str, rows: Rows) -> bool:
        """Add a file to a partition. If the name is taken, the earlier file stays and this returns False."""
        return self.add_file(table, key, name, table.parquet(rows))

    def add_file(self, table: Table, key: str, name: str, parquet: bytes) -> bool:
        self.set_up()
        path = f"{table.folder(key)}/{name}.parquet"
        is_new = self.objects.write(path, parquet, replace=False)
        # A writer that died may have left its file without a receipt.
        content = parquet if is_new else self.objects.read(path, len(parquet)) or b""
        self.objects.write(f"{RECEIPTS}/{path}.sha256", sha256(content).hexdigest().encode(), replace=False)
        return is_new

    def files(self, table: Table, key: str | None = None) -> Files:
        return {path: size for path, size in self.objects.list(table.folder(key)).items() if path.endswith(".parquet")}

    def read(self, table: Table, key: str | None = None, columns: Sequence[str] | None = None) -> pl.DataFrame:
        """One partition, or the whole table."""
        return self.read_files(table, self.files(table, key), columns)

    def read_files(
        self, table: Table, files: Files, columns: Sequence[str | pl.Expr] | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        def read_together(paths: list[str]) -> pl.DataFrame:
            rows = pl.scan_parquet(self._sources(paths, files), glob=False, hive_partitioning=False)
            rows = rows if where is None else rows.filter(where)
            try:
                return rows.select(columns or list(table.columns)).collect()
            except pl.exceptions.PolarsError, OSError:
                if len(paths) == 1:
                    raise self._damaged(paths[0]) from None
            # To name the file that is at fault.
            return pl.concat(read_together([path]) for path in paths)

        if not files:
            return pl.DataFrame(schema=table.types).select(columns or list(table.columns))
        return pl.concat(read_together(list(group)) for group in in_groups(files, BYTES_AT_ONCE))

    def _sources(self, paths: list[str], files: Files) -> list[str] | list[bytes]:
        """Of a local file, polars reads only the columns and row groups that it needs."""
        if self.objects.is_local:
            return list(map(self.objects.path, paths))
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda path: self.content(path, files[path]), paths))

    def row_groups(self, files: Files, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The files' rows a piece at a time, for work that must not hold them all."""
        for path, size in files.items():
            try:
                file = pq.ParquetFile(pa.BufferReader(self.content(path, size)))
                yield from (file.read_row_group(index, columns) for index in range(file.num_row_groups))
            except pa.ArrowException, OSError:
                raise self._damaged(path) from None

    def content(self, path: str, size: int = 0) -> bytes:
        content = self.objects.read(path, size)
        if content is None:
            raise self._damaged(path)
        return content

    def _damaged(self, path: str) -> StoreError:
        message = f"{self.uri}/{path} is damaged or gone. Restore it from a backup; `assay verify` checks the rest."
        return StoreError(message, outage=float("inf"))


def in_groups(files: Files, most_bytes: int) -> list[dict[str, int]]:
    """In their order. A larger file is a group of its own."""
    groups: list[dict[str, int]] = []
    room = 0
    for key, size in files.items():
        if not groups or size > room:
            groups.append({})
            room = most_bytes
        groups[-1][key] = size
        room -= size
    return groups


class Staging:
    """A folder of files that are to enter the tables together. They are sealed first, so publishing can be repeated."""

    def __init__(self, store: Store, folder: str, suffix: str = "") -> None:
        self._store, self._folder, self._suffix = store, folder, suffix

    def _key(self, table: Table) -> str:
        return f"{self._folder}/{table.name}{self._suffix}"

    def seal(self, table: Table, rows: Rows) -> None:
        self._store.objects.write(self._key(table), table.parquet(rows))

    def sealed(self, table: Table) -> bytes | None:
        return self._store.objects.read(self._key(table))

    def publish(self, key: str, names: Iterable[tuple[Table, str]]) -> None:
        """Add each table's sealed file to its partition `key`, in the order given."""
        for table, name in names:
            if (content := self.sealed(table)) is not None:
                self._store.add_file(table, key, name, content)


def current_user() -> str:
    """Who to record for a decision."""
    return os.environ.get("ASSAY_USER") or getpass.getuser()
