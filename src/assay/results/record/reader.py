"""Reading a store for people. The text of holdout cases shows only on request, and each such look is recorded."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import orjson
import polars as pl

from assay.core.errors import InputError, suggest
from assay.core.files.cells import as_text
from assay.core.hashing import new_id
from assay.evals.cases.case import Case
from assay.evals.cases.versions import case_from_record, history
from assay.results.record.stored import StoredRun, list_runs, read_runs
from assay.results.record.summary import Summary
from assay.store.schema import TEXT, Table
from assay.store.store import Files, Store, current_user
from assay.store.tables import ANSWERS, CASES, REVEALS, RUNS, SCORES, SETS

HIDDEN = "(holdout: only `assay show --reveal` shows it)"
IS_DEV = pl.col("split") == "dev"
# The subject of a reveal that could touch any eval, such as a query.
EVERY_EVAL = "*"

_JSON_COLUMNS = ("context", "tool_calls", "messages", "state", "confidence", "details")


def among(values: Collection[str], column: str = "case_id") -> pl.Expr:
    return pl.col(column).is_in(pl.Series(list(values), dtype=pl.String).implode())


def dev_text(text: pl.Expr) -> pl.Expr:
    """For what is stored or sent on, such as a summary, where nobody can ask to reveal."""
    return pl.when(IS_DEV).then(text).otherwise(pl.lit(HIDDEN))


def latest_set_files(store: Store, eval_name: str) -> Files:
    return store.files(CASES, versions[-1].version) if (versions := history(store, eval_name)) else {}


def holdout_in(store: Store, files: Files) -> list[Case]:
    return [case_from_record(record, store) for record in store.read_files(CASES, files, ["record"], ~IS_DEV)["record"]]


class Reader:
    """One person's look at a store. `command` is what the record of a reveal names."""

    def __init__(self, store: Store, *, reveal: bool = False, command: str = "") -> None:
        self.store, self._reveal, self._command = store, reveal, command
        self._recorded: set[str] = set()
        self._holdouts: dict[str, tuple[set[str], set[str]]] = {}
        self._moved_from: dict[tuple[str, str], set[str]] = {}

    def reveals(self, eval_name: str) -> bool:
        """Whether holdout text may be shown. Where it may, that is recorded before any is."""
        if self._reveal and eval_name not in self._recorded:
            row = {"eval": eval_name, "command": self._command, "at": datetime.now(UTC), "by": current_user()}
            self.store.add(REVEALS, eval_name, new_id(), [row])
            self._recorded.add(eval_name)
        return self._reveal

    def _holdout(self, eval_name: str) -> tuple[set[str], set[str]]:
        """The ids of the latest set's holdout, and the inputs that only it has. A case may get a new id there."""
        if eval_name not in self._holdouts:
            files = latest_set_files(self.store, eval_name)
            held = self.store.read_files(CASES, files, ["case_id", "input"], ~IS_DEV)
            inputs = set(held["input"]) - {""}
            shared = self.store.read_files(CASES, files if inputs else {}, ["input"], IS_DEV & among(inputs, "input"))
            self._holdouts[eval_name] = set(held["case_id"]), inputs - set(shared["input"])
        return self._holdouts[eval_name]

    def _moved(self, eval_name: str, version: str) -> set[str]:
        """The open cases of a version of the set that have moved to the holdout since."""
        if (eval_name, version) not in self._moved_from:
            ids, inputs = self._holdout(eval_name)
            files = self.store.files(CASES, version) if ids else {}
            moved = self.store.read_files(CASES, files, ["case_id"], IS_DEV & (among(ids) | among(inputs, "input")))
            self._moved_from[eval_name, version] = set(moved["case_id"])
        return self._moved_from[eval_name, version]

    def shows(self, eval_name: str, case: Case) -> bool:
        ids, inputs = self._holdout(eval_name)
        is_open = case.split == "dev" and case.id not in ids and as_text(case.input) not in inputs
        return is_open or self.reveals(eval_name)

    def is_shown(self, run: StoredRun) -> pl.Expr:
        """True for the rows of a run whose text may be shown."""
        if run.plan.holdout and self.reveals(run.plan.eval):
            return pl.lit(True)
        return IS_DEV & ~among(self._moved(run.plan.eval, run.plan.set.version))

    def shown_summary(self, run: StoredRun, summary: Summary) -> Summary:
        """Without the reasons that may quote a case which has moved to the holdout since."""
        moved = self._moved(run.plan.eval, run.plan.set.version)
        if not moved or self.reveals(run.plan.eval):
            return summary
        summary = summary.model_copy(deep=True)
        for system in summary.systems.values():
            system.worst = [c.model_copy(update={"reason": HIDDEN}) if c.case_id in moved else c for c in system.worst]
            system.causes = [cause.model_copy(update={"message": HIDDEN}) for cause in system.causes]
        return summary

    def rows(
        self, run: StoredRun, table: Table, files: Files, case_ids: Sequence[str], columns: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        """Some cases' rows, a file at a time, with null for hidden text."""
        wanted, is_shown = among(case_ids), self.is_shown(run)
        texts = [pl.when(is_shown).then(name).alias(name) for name in columns if table.columns[name] == TEXT]
        for key, size in files.items():
            yield self.store.read_files(table, {key: size}, ["case_id", "split", *columns], wanted).with_columns(texts)

    def runs(self, eval_name: str | None, limit: int) -> tuple[list[tuple[dict[str, Any], Summary]], int]:
        """The latest runs, each as its row and its summary, and how many earlier ones there are."""
        entries = list_runs(self.store, eval_name)
        rows = read_runs(self.store, reversed(entries[-limit:])).drop("config", "plan").to_dicts()
        return [(row, Summary.model_validate_json(row.pop("summary"))) for row in rows], len(entries) - len(rows)

    def case(self, run: StoredRun, name: str) -> dict[str, Any]:
        """One case with each system's answers and their scores. `name` is its id, or the start of it."""
        ids = run.cases["case_id"]
        matching = [name] if name in ids else ids.filter(ids.str.starts_with(name)).to_list()
        if len(matching) != 1:
            raise InputError(f'Run {run.plan.run_id} has no case "{name}". {suggest(name, matching or ids)}')
        is_this = pl.col("case_id") == matching[0]
        record = self.store.read_files(CASES, self.store.files(CASES, run.plan.set.version), ["record"], is_this).item()
        case = case_from_record(record, self.store)
        is_hidden = not self.shows(run.plan.eval, case)
        answers = _decoded(ANSWERS, run.with_details(run.read(ANSWERS, where=is_this), where=is_this), is_hidden)
        scores = _decoded(SCORES, run.read(SCORES, where=is_this), is_hidden)
        for answer in answers:
            answer["scores"] = [s for s in scores if (s["system"], s["trial"]) == (answer["system"], answer["trial"])]
        shown = {"id": case.id, "split": case.split} if is_hidden else orjson.loads(record)
        about = {"run_id": run.plan.run_id, "uncalibrated": run.summary.uncalibrated}
        return about | {"hidden": is_hidden, "case": shown, "answers": answers}

    def sql(self, query: str, hidden_in_logs: Callable[[Table], pl.DataFrame | None]) -> pl.DataFrame:
        """`hidden_in_logs` gives the keys of a log table's rows that ask what a holdout case asks."""
        # Imported here, since no other command needs DuckDB.
        from assay.store.sql import query as run_query

        def hidden(table: Table) -> pl.DataFrame | None:
            if table is not RUNS and not {"case_id", "split"} <= table.columns.keys():
                return hidden_in_logs(table)
            if (moved := self._all_moved).is_empty():
                return None
            if table is RUNS:
                return moved.select("eval", "set_version").unique()
            if owner := next((name for name in ("eval", "set_version") if name in table.columns), None):
                return moved.select(owner, "case_id")
            runs = self.store.read(RUNS, columns=["run_id", "eval", "set_version"])
            return runs.join(moved, on=["eval", "set_version"]).select("run_id", "case_id")

        return run_query(self.store, query, None if self.reveals(EVERY_EVAL) else hidden)

    @cached_property
    def _all_moved(self) -> pl.DataFrame:
        sets = self.store.read(SETS, columns=["eval", "set_version"]).filter(pl.col("eval").is_duplicated())
        rows = [(*version, case_id) for version in sets.rows() for case_id in self._moved(*version)]
        return pl.DataFrame(rows, ["eval", "set_version", "case_id"], orient="row")


def _decoded(table: Table, rows: pl.DataFrame, is_hidden: bool) -> list[dict[str, Any]]:
    if is_hidden:
        rows = rows.with_columns(pl.lit(None).alias(name) for name, kind in table.columns.items() if kind == TEXT)
    return [
        {name: orjson.loads(value) if value and name in _JSON_COLUMNS else value for name, value in row.items()}
        for row in rows.to_dicts()
    ]
