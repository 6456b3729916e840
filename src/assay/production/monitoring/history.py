"""What the monitor remembers. File names start with the time, so only the latest few are ever read."""

from datetime import UTC, datetime
from typing import Any

import polars as pl

from assay.core.hashing import digest
from assay.core.models import Record
from assay.production.monitoring.drift import HISTORY_RUNS, Point
from assay.production.monitoring.incidents import FILE_STAMP
from assay.results.record.plan import Plan
from assay.store.schema import Table
from assay.store.store import Store
from assay.store.tables import DRIFT_HISTORY, MONITOR_PASSES

RECENT_PASSES = 20


class Pass(Record):
    """One system in one pass of the monitor."""

    eval: str
    run_id: str
    system: str
    finished_at: datetime
    schedule: str | None
    baseline: str | None
    complete: bool
    # The last that were seen, so a pass without answers repeats those of the one before.
    served_models: list[str]
    judge_models: list[str]
    cost_per_case: float | None
    usual_cost_per_case: float | None
    latency_p50: float | None
    usual_latency_p50: float | None


def _file_name(plan: Plan) -> str:
    return f"{plan.started_at:{FILE_STAMP}}-{plan.run_id}"


def _latest(store: Store, table: Table, key: str, count: int, without: str | None, columns: Any = None) -> pl.DataFrame:
    files = [file for file in store.files(table, key).items() if not file[0].endswith(f"-{without}.parquet")]
    return store.read_files(table, dict(files[-count:]), columns)


def recent_passes(store: Store, eval_name: str, count: int = RECENT_PASSES, without: str | None = None) -> list[Pass]:
    return [Pass(**row) for row in _latest(store, MONITOR_PASSES, eval_name, count, without).to_dicts()]


def pass_starts(store: Store, eval_name: str) -> list[datetime]:
    stamps = (key.rpartition("/")[2].partition("-")[0] for key in store.files(MONITOR_PASSES, eval_name))
    return [datetime.strptime(stamp, FILE_STAMP).replace(tzinfo=UTC) for stamp in stamps]


def save_passes(store: Store, plan: Plan, passes: list[Pass]) -> None:
    store.add(MONITOR_PASSES, plan.eval, _file_name(plan), [one.model_dump() for one in passes])


_POINT_COLUMNS = ("run_id", "alarm", "passed", "trials", pl.struct("case_id", "hash").hash().alias("key"))


class Series:
    """The runs of one system that can be compared. Anything in `basis` that changes starts a new series."""

    def __init__(self, store: Store, plan: Plan, system: str, measure: str, basis: Any) -> None:
        self._store, self._plan = store, plan
        self._key = digest(plan.eval, system, measure, basis)
        self._names = {"eval": plan.eval, "run_id": plan.run_id, "system": system, "measure": measure}

    def _rows(self, outcomes: pl.DataFrame, alarm: bool) -> pl.DataFrame:
        return outcomes.with_columns(alarm=alarm, **{name: pl.lit(value) for name, value in self._names.items()})

    def today(self, outcomes: pl.DataFrame) -> Point:
        """`outcomes` is this run's: `case_id`, `hash`, `passed` and `trials`."""
        return _point(self._rows(outcomes, False).select(_POINT_COLUMNS))

    def history(self) -> list[Point]:
        rows = _latest(self._store, DRIFT_HISTORY, self._key, HISTORY_RUNS, self._plan.run_id, _POINT_COLUMNS)
        return [_point(run) for run in rows.partition_by("run_id")]

    def add_today(self, outcomes: pl.DataFrame, *, alarm: bool) -> None:
        rows = self._rows(outcomes, alarm).to_dict(as_series=False)
        self._store.add(DRIFT_HISTORY, self._key, _file_name(self._plan), rows)


def _point(rows: pl.DataFrame) -> Point:
    rows = rows.sort("key").cast({"passed": pl.Int64, "trials": pl.Int64})
    cases, passed, trials = (rows[name].to_numpy() for name in ("key", "passed", "trials"))
    return Point(rows["run_id"][0], cases, passed, trials, rows["alarm"][0])
