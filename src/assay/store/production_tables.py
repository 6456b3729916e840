"""The tables of what comes back from production."""

from assay.store.schema import Table

TABLES: tuple[Table, ...] = ()
