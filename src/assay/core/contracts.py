"""Table-level contracts, checked with Great Expectations. It takes seconds to import, so only this file does."""

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from assay.core.errors import suggest
from assay.core.files.numbers import read_number
from assay.core.files.row import column_key
from assay.core.masking import describe

_NUMERIC = ("values_to_be_between", "_mean_", "_median_", "_sum_", "_min_", "_max_", "_stdev_")


@dataclass(frozen=True)
class Breach:
    description: str
    # Empty where the table as a whole is at fault.
    rows: list[int]
    # Its position in the suite.
    expectation: int


def broken_expectations(
    columns: Mapping[str, Sequence[Any]], expectations: Sequence[Mapping[str, Any]]
) -> list[Breach]:
    """Each expectation is its `type` and its arguments. Raises ValueError for one that can't be applied."""
    import great_expectations as gx
    import pandas
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from tqdm import tqdm

    # It would announce a temporary folder each time.
    logging.getLogger("great_expectations.data_context.types.base").setLevel(logging.WARNING)
    # Even a bar that is switched off makes a lock between processes, which Python 3.14 warns of at exit.
    tqdm.set_lock(threading.RLock())
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    definition = context.data_sources.add_pandas("table").add_dataframe_asset("rows")
    whole = definition.add_batch_definition_whole_dataframe("all")
    table = pandas.DataFrame({name: pandas.Series(values, dtype=object) for name, values in columns.items()})
    breaches = []
    for position, written in enumerate(expectations):
        name, arguments = _parts(written, columns)
        column = arguments.get("column")
        description = f"{name}({', '.join(f'{key}={value}' for key, value in arguments.items())})"
        try:
            frame = table
            if column and any(word in name for word in _NUMERIC):
                frame = table.assign(**{column: _numbers(columns[column])})
            batch = whole.get_batch({"dataframe": frame})
            result = batch.validate(_expectation(gx, name, arguments), result_format="COMPLETE")
        except (ValueError, TypeError) as error:
            raise ValueError(f"{description} can't be applied: {describe(error)}") from None
        if not result.success:
            observed = result.result.get("observed_value")
            rows = [int(index) for index in result.result.get("unexpected_index_list") or []]
            breaches.append(Breach(description + ("" if observed is None else f"; it is {observed}"), rows, position))
    return breaches


def _parts(written: Mapping[str, Any], columns: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    arguments = {key: value for key, value in written.items() if key not in ("type", "kwargs")}
    arguments |= written.get("kwargs", {})
    if "column" in arguments:
        column = arguments["column"] = column_key(str(arguments["column"]))
        if column not in columns:
            raise ValueError(f'there is no column "{column}". {suggest(column, columns)}')
    return str(written.get("type", "")), arguments


def _expectation(gx: Any, name: str, arguments: dict[str, Any]) -> Any:
    classes = {key.lower(): key for key in dir(gx.expectations) if key.startswith("Expect")}
    if (folded := name.replace("_", "").lower()) not in classes:
        raise ValueError(f"there is no such expectation. {suggest(folded, classes.values())}")
    return getattr(gx.expectations, classes[folded])(**arguments)


def _numbers(cells: Sequence[Any]) -> list[float | None]:
    # "Between" would pass on a column with nothing in it.
    if all(cell is None for cell in cells):
        raise ValueError("the column is empty")
    return [None if cell is None else float(read_number(cell, None)) for cell in cells]
