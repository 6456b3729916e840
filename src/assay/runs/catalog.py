"""Finding runs in a store. A `runs` file's name holds its time and eval, so one listing is the whole index."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from assay.errors import InputError, listed
from assay.runs.plan import Plan
from assay.runs.record import Columns, RunRecord, work_folder
from assay.runs.request import LATEST
from assay.runs.summary import Summary
from assay.store.schema import path_part
from assay.store.store import Store
from assay.store.tables import RUNS


def runs_file_name(plan: Plan) -> str:
    return f"{plan.started_at:%Y%m%dT%H%M%S%f}-{path_part(plan.eval)}"


@dataclass(frozen=True)
class Entry:
    run_id: str
    name: str
    key: str
    size: int


class StoredRun(RunRecord):
    """A published run."""

    def __init__(self, store: Store, entry: Entry) -> None:
        plan, self._summary = read_runs(store, [entry], ["plan", "summary"]).row(0)
        super().__init__(store, Plan.model_validate_json(plan), published=True)

    @cached_property
    def summary(self) -> Summary:
        return Summary.model_validate_json(self._summary)


def list_runs(store: Store, eval_name: str | None = None, id_prefix: str = "") -> list[Entry]:
    """Oldest first."""
    entries = []
    for key, size in store.objects.list(RUNS.name, f"run={id_prefix}").items():
        folder, name = key.split("/")[-2:]
        if name.endswith(".parquet" if eval_name is None else f"-{path_part(eval_name)}.parquet"):
            entries.append(Entry(folder.removeprefix("run="), name, key, size))
    return sorted(entries, key=lambda entry: entry.name)


def read_runs(
    store: Store, entries: Iterable[Entry], columns: Columns = None, where: pl.Expr | None = None
) -> pl.DataFrame:
    """Their rows of the `runs` table, in the order given."""
    return store.read_files(RUNS, {entry.key: entry.size for entry in entries}, columns, where)


def published(store: Store, run_id: str) -> StoredRun | None:
    entries = list_runs(store, id_prefix=run_id)
    return StoredRun(store, entries[0]) if entries else None


def find_run(store: Store, name: str, eval_name: str | None = None) -> StoredRun:
    """By its id, the start of its id, or `latest` (of that eval)."""
    if name == LATEST:
        entries = list_runs(store, eval_name)[-1:]
    else:
        entries = list_runs(store, id_prefix=name.lower()) if name.isalnum() else []
    if len(entries) > 1:
        raise InputError(f'"{name}" could be {listed(entry.run_id for entry in entries)}. Give more of the id.')
    if entries:
        return StoredRun(store, entries[0])
    for plan in unfinished(store):
        if plan.run_id.startswith(name):
            raise InputError(f"Run {plan.run_id} has not finished. If it was interrupted, go on with --resume.")
    raise InputError(
        f'The store {store.uri} has no run "{name}". `assay runs` lists them; --store picks another store.'
    )


def plan_key(run_id: str) -> str:
    return f"plans/{run_id}.json"


def unfinished(store: Store) -> list[Plan]:
    """The plans of runs that are under way or were interrupted, oldest first."""
    contents = (store.objects.read(key, size) for key, size in store.objects.list("plans").items())
    return sorted((Plan.model_validate_json(c) for c in contents if c), key=lambda plan: plan.started_at)


def clear_work(store: Store, run_id: str) -> None:
    store.objects.remove(plan_key(run_id), work_folder(run_id))
