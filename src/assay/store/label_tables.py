"""The tables of people's labels and of calibrations."""

from assay.store.schema import Table

TABLES: tuple[Table, ...] = ()
