"""Rows of a Parquet file, a batch at a time."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from assay.core.errors import InputError
from assay.core.files.cells import as_json
from assay.core.files.row import Row, checked, column_names, filled_cells

_BATCH_ROWS = 256


def parquet_rows(file: BinaryIO, name: str) -> Iterator[Row]:
    number = 0
    try:
        table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        # pandas stores its row numbers under such a name.
        headers = [header for header in table.schema_arrow.names if not header.startswith("__index_level_")]
        names = column_names(headers, name)
        for batch in table.iter_batches(_BATCH_ROWS, use_threads=False):
            for values in zip(*(_values(batch[header]) for header in headers), strict=True):
                number += 1
                spot = f"row {number}"
                place = f"{name}, {spot}"
                if cells := filled_cells(names, values):
                    yield checked(Row(cells, place, spot))
    except UnicodeDecodeError:
        raise InputError(f"{name}: a column holds bytes that are not text. Leave that column out.") from None
    except (pa.ArrowException, OSError, KeyError, ValueError, OverflowError) as error:
        raise InputError(f"{name}: this is no readable Parquet file ({error}). Export it again.") from None


def _values(column: Any) -> list[Any]:
    if pa.types.is_float32(column.type):
        # By way of text, 0.1 stays 0.1 instead of becoming 0.10000000149.
        column = column.cast(pa.string()).cast(pa.float64())
    return [as_json(value) for value in column.to_pylist(maps_as_pydicts="strict")]
