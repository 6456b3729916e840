"""The Great Expectations suite of each stored table, applied to a bounded number of rows at a time."""

from collections.abc import Iterator
from typing import Any, get_args

import polars as pl

from assay.cases.case import Kind, Split
from assay.contracts import broken_expectations
from assay.evidence.problems import Problem
from assay.production.requests import FEEDBACK_KINDS
from assay.runs.summary import Verdict
from assay.score import Status
from assay.scoring import Outcome
from assay.store.schema import Table
from assay.store.store import Files, Store

ROWS_AT_ONCE = 100_000

_ANSWERS = {"status": ("ok", "truncated", "error"), "outcome": get_args(Outcome)}
_SCORES = {"status": get_args(Status)}
_WORDS: dict[str, dict[str, tuple[str, ...]]] = {
    "runs": {"verdict": get_args(Verdict)},
    "cases": {"kind": get_args(Kind), "split": get_args(Split)},
    "feedback": {"kind": tuple(FEEDBACK_KINDS)},
    **dict.fromkeys(("answers", "confirmation_answers", "traffic"), _ANSWERS),
    **dict.fromkeys(("scores", "confirmation_scores", "traffic_scores"), _SCORES),
}
# In every table that has such a column.
_FILLED = ("eval", "at", "batch_id", "status")
_NOT_NEGATIVE = ("cost", "judge_cost", "spent", "latency", "n", "missing", "trial")
# In the tables of a run.
_KEYS = ("run_id", "system", "case_id", "trial", "scorer", "metric", "verdict")


def _suite(table: Table) -> list[dict[str, Any]]:
    filled = _FILLED + (_KEYS if table.partition in ("run", "set") else ())
    suite: list[dict[str, Any]] = [{"type": "expect_column_values_to_not_be_null", "column": name} for name in filled]
    suite += [{"type": "expect_column_values_to_be_between", "column": name, "min_value": 0} for name in _NOT_NEGATIVE]
    suite += [
        {"type": "expect_column_values_to_be_in_set", "column": name, "value_set": words}
        for name, words in _WORDS.get(table.name, {}).items()
    ]
    return [expectation for expectation in suite if expectation["column"] in table.columns]


def contract_problems(store: Store, table: Table, files: Files) -> Iterator[Problem]:
    suite = _suite(table)
    columns = list(dict.fromkeys(expectation["column"] for expectation in suite))
    held: list[pl.DataFrame] = []
    count = 0
    for key, size in files.items() if suite else ():
        # The suite looks at one row at a time, so a row that repeats another adds nothing.
        rows = store.read_files(table, {key: size}, columns).unique().with_columns(file=pl.lit(key))
        for piece in rows.iter_slices(ROWS_AT_ONCE):
            held.append(piece)
            if (count := count + piece.height) >= ROWS_AT_ONCE:
                yield from _breaches(pl.concat(held), suite)
                held, count = [], 0
    if held:
        yield from _breaches(pl.concat(held), suite)


def _breaches(rows: pl.DataFrame, suite: list[dict[str, Any]]) -> Iterator[Problem]:
    # A cost that is unknown throughout has no range to check. A column that must be filled has its own expectation.
    applicable = [e for e in suite if "min_value" not in e or rows[e["column"]].null_count() < rows.height]
    # NaN would pass any range.
    numbers = rows.with_columns(pl.selectors.float().fill_nan(-1).clip(-1, 2**53))
    for breach in broken_expectations(numbers.drop("file").to_dict(as_series=False), applicable):
        for key in rows["file"].gather(breach.rows).unique():
            yield Problem("contract", key, f"it does not meet {breach.description}")
