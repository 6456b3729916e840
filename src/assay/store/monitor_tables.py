"""The tables of what happens after go-live."""

from assay.store.schema import Table

TABLES: tuple[Table, ...] = ()
