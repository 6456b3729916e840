"""A verdict is sealed in the work folder first, so that publishing can be repeated after a crash."""

from collections.abc import Iterator
from datetime import timedelta

import orjson
import polars as pl
import pyarrow as pa

from assay.hashing import digest
from assay.metrics.names import ALL
from assay.runs.catalog import clear_work, runs_file_name
from assay.runs.plan import Plan, scorer_part, system_part
from assay.runs.run import Run
from assay.runs.summary import Summary
from assay.store.schema import Table
from assay.store.store import Files, Store
from assay.store.tables import ANSWERS, CONFIRMATION_ANSWERS, CONFIRMATION_SCORES, METRICS, RUNS, SCORES

PART_BYTES = 24_000_000


def _sealed_key(run: Run, table: Table) -> str:
    return f"{run.folder}/{table.name}.parquet"


def is_sealed(run: Run) -> bool:
    return run.store.objects.exists(_sealed_key(run, RUNS))


def seal_verdict(run: Run, summary: Summary) -> None:
    plan = run.plan
    metrics = [
        {"run_id": plan.run_id, "system": name, "metric": metric, "slice": slice_name, **vars(figure)}
        for name, system in summary.systems.items()
        for slice_name, figures in {ALL: system.metrics, **system.slices}.items()
        for metric, figure in figures.items()
    ]
    row = {
        **{name: getattr(plan, name) for name in ("run_id", "eval", "started_at", "trigger", "git_commit", "holdout")},
        **{name: getattr(summary, name) for name in ("verdict", "reason", "uncalibrated", "reused_from", "spent")},
        "set_version": plan.set.version,
        "scorer_fingerprint": digest({name: plan.scorer_fingerprint(name) for name in plan.scorers}),
        "finished_at": plan.started_at + timedelta(seconds=summary.duration),
        "systems": list(plan.systems),
        "partial": summary.partial or summary.stopped_early,
        "config": orjson.dumps(plan.config).decode(),
        "plan": plan.model_dump_json(),
        "summary": summary.model_dump_json(),
    }
    run.store.objects.write(_sealed_key(run, METRICS), METRICS.parquet(metrics))
    run.store.objects.write(_sealed_key(run, RUNS), RUNS.parquet([row]))


def publish(run: Run) -> None:
    """The `runs` row goes last, so a run that is listed is whole."""
    store, plan = run.store, run.plan
    if not run.is_published:
        record = run.record()
        # A run that is resumed after its verdict has only the sealed plan to tell what was opened.
        sealed = pl.read_parquet(store.content(_sealed_key(run, RUNS)), columns=["plan"]).item()
        whole = _whole_fingerprints(Plan.model_validate_json(sealed))
        for table in (ANSWERS, SCORES, CONFIRMATION_ANSWERS, CONFIRMATION_SCORES):
            for system in plan.systems:
                for number, part in enumerate(_parts(store, table, record.files(table, system), whole)):
                    store.add_file(table, plan.run_id, f"{plan.file_prefix(system)}{number:04}", part)
        for table, name in ((METRICS, "metrics"), (RUNS, runs_file_name(plan))):
            store.add_file(table, plan.run_id, name, store.content(_sealed_key(run, table)))
        run.is_published = True
    run.lease.stop_renewing()
    clear_work(store, plan.run_id)


def _whole_fingerprints(plan: Plan) -> dict[str, dict[str, str]]:
    """By column and name, the fingerprints that have grown by files which were opened during the run."""
    systems = {name: plan.system_fingerprint(name) for name in plan.systems if plan.used(system_part(name))}
    scorers = {name: plan.scorer_fingerprint(name) for name in plan.scorers if plan.used(scorer_part(name))}
    return {column: grown for column, grown in (("system", systems), ("scorer", scorers)) if grown}


def _parts(store: Store, table: Table, shards: Files, whole: dict[str, dict[str, str]]) -> Iterator[bytes]:
    """Shards joined into fewer, larger files. Each stays a row group, so that no reader must hold more than one."""
    groups: list[dict[str, int]] = []
    for key, size in shards.items():
        if not groups or sum(groups[-1].values()) + size > PART_BYTES:
            groups.append({})
        groups[-1][key] = size
    updates = {
        column: pl.col(name).replace_strict(grown, default=pl.col(column))
        for name, grown in whole.items()
        if (column := f"{name}_fingerprint") in table.columns
    }
    for group in groups:
        if len(group) == 1 and not updates:
            yield store.content(*group.popitem())
            continue
        sink = pa.BufferOutputStream()
        with table.writer(sink) as writer:
            for rows in store.row_groups(group):
                writer.write_table(
                    pl.DataFrame(rows).with_columns(**updates).to_arrow().cast(table.schema) if updates else rows
                )
        yield bytes(sink.getvalue())
