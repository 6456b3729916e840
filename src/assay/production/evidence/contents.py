"""Checking that the rows of runs, sets and batches are all there and meet their contracts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import polars as pl

from assay.core.contracts import broken_expectations
from assay.core.hashing import digest
from assay.core.metrics import ALL
from assay.core.score import Status
from assay.evals.cases.case import Kind, Split
from assay.evals.judge.config import CASE_CRITERIA
from assay.evals.scorer import Outcome
from assay.production.logs.batches import batch_name, part_name
from assay.production.logs.requests import FEEDBACK_KINDS
from assay.results.record.plan import Plan
from assay.results.record.summary import Summary, Verdict
from assay.store.log_tables import BATCH_CONTENTS, BATCHES, LEDGER
from assay.store.schema import Table
from assay.store.store import Files, Store
from assay.store.tables import ALL_TABLES, ANSWERS, BASELINES, CASES, METRICS, RUNS, SCORES, SETS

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


@dataclass(frozen=True, order=True)
class Problem:
    kind: Literal["changed", "missing", "unreceipted", "unreadable", "incomplete", "contract", "half_purged"]
    # A file's path in the store, or a run, set or batch.
    subject: str
    detail: str


class Contents:
    def __init__(self, store: Store, files: Mapping[str, Files], excused: set[str]) -> None:
        """`files` are the readable ones, by table. `excused` are the runs and batches that are purged or under way."""
        self._store, self._files, self._excused = store, files, excused
        self._in_folder: dict[str, dict[str, int]] = defaultdict(dict)
        for own in files.values():
            for key, size in own.items():
                self._in_folder[key.rpartition("/")[0]][key] = size

    def _whole(self, table: Table, *columns: str) -> pl.DataFrame:
        return self._store.read_files(table, self._files[table.name], columns)

    def _pieces(self, table: Table, key: str, *columns: str | pl.Expr) -> Iterator[pl.DataFrame]:
        for path, size in self._in_folder[table.folder(key)].items():
            yield self._store.read_files(table, {path: size}, columns)

    def problems(self) -> Iterator[Problem]:
        yield from self._of_runs()
        yield from self._of_sets()
        yield from self._of_batches()

    def _of_runs(self) -> Iterator[Problem]:
        for key, size in self._files[RUNS.name].items():
            run_id, plan, summary = self._store.read_files(RUNS, {key: size}, ["run_id", "plan", "summary"]).row(0)
            if run_id not in self._excused:
                try:
                    faults = list(
                        self._faults_of_run(Plan.model_validate_json(plan), Summary.model_validate_json(summary))
                    )
                except ValueError:
                    faults = ["its plan or summary can't be read"]
                yield from (Problem("incomplete", f"run {run_id}", fault) for fault in faults)
        runs = self._whole(RUNS, "run_id", "reused_from")
        named = {*runs["reused_from"].drop_nulls(), *self._whole(BASELINES, "run_id")["run_id"]}
        for table in ALL_TABLES.values():
            if table.partition == "run":
                named |= {key.split("/")[1].removeprefix("run=") for key in self._files[table.name]}
        for run_id in sorted(named - set(runs["run_id"]) - self._excused):
            yield Problem("incomplete", f"run {run_id}", "other rows name it, but it has no row in runs and no purge")

    def _faults_of_run(self, plan: Plan, summary: Summary) -> Iterator[str]:
        answers: Counter[str] = Counter()
        keys = []
        for rows in self._pieces(
            ANSWERS, plan.run_id, "system", pl.struct("system", "case_id", "trial").hash().alias("key")
        ):
            answers.update(dict(rows["system"].value_counts().rows()))
            keys.append(rows["key"])
        for name, system in summary.systems.items():
            if answers[name] != system.answers:
                yield f"{name} should have {system.answers:,} answers, and has {answers[name]:,}"
        if keys and pl.concat(keys).n_unique() != answers.total():
            yield "it has an answer twice"
        scores: Counter[str] = Counter()
        for rows in self._pieces(SCORES, plan.run_id, "scorer"):
            scores.update(dict(rows["scorer"].value_counts().rows()))
        expected = sum(system.answers for system in summary.systems.values())
        # The cases' own criteria have a fingerprint, but no scores where no case has any.
        for name in (plan.scorers.keys() - {CASE_CRITERIA}) | scores.keys():
            if scores[name] != expected:
                yield f"{name} should have {expected:,} scores, and has {scores[name]:,}"
        stored = {
            tuple(row[:3]): row[3]
            for rows in self._pieces(METRICS, plan.run_id, "system", "slice", "metric", "value")
            for row in rows.rows()
        }
        reported = {
            (name, slice_name, metric): figure.value
            for name, system in summary.systems.items()
            for slice_name, figures in {ALL: system.metrics, **system.slices}.items()
            for metric, figure in figures.items()
        }
        if stored != reported:
            yield "its metrics are not those of its summary"

    def _of_sets(self) -> Iterator[Problem]:
        recorded = set(self._whole(SETS, "eval", "set_version").rows())
        used = set(self._whole(RUNS, "eval", "set_version").rows())
        for name, version in sorted(used - recorded):
            yield Problem("incomplete", f"set {version}", f"a run of {name} used it, but it has no row in sets")
        for version in sorted({version for _, version in recorded | used}):
            hashes = [row for rows in self._pieces(CASES, version, "case_id", "hash") for row in rows.rows()]
            if len(hashes) != len(dict(hashes)) or digest(dict(hashes), length=len(version)) != version:
                yield Problem("incomplete", f"set {version}", f"its {len(hashes):,} stored cases are not that version")

    def _of_batches(self) -> Iterator[Problem]:
        batches = self._whole(BATCHES)
        named = set(self._whole(LEDGER, "batch_id")["batch_id"])
        for batch_id in sorted(set(batches["batch_id"]) - named):
            yield Problem("incomplete", f"batch {batch_id}", "the ledger lacks it, so its rows would be read again")
        for table in BATCH_CONTENTS:
            named |= set(map(batch_name, self._files[table.name]))
            own = {key: size for key, size in self._files[table.name].items() if part_name(key) == batch_name(key)}
            counts = {batch_name(k): self._store.read_files(table, {k: own[k]}, ["batch_id"]).height for k in own}
            for batch_id, expected in batches.select("batch_id", f"{table.name}_rows").rows():
                if (found := counts.get(batch_id, 0)) != expected and batch_id not in self._excused:
                    fault = f"it should have {expected:,} rows in {table.name}, and has {found:,}"
                    yield Problem("incomplete", f"batch {batch_id}", fault)
        for batch_id in sorted(named - set(batches["batch_id"]) - self._excused):
            yield Problem(
                "incomplete", f"batch {batch_id}", "other rows name it, but it has no row in batches and no purge"
            )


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
