"""A run's figures and verdict are sealed in the work folder first, so that publishing can be repeated."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

import orjson
import polars as pl
import pyarrow as pa

from assay.calibration.corrected import corrected_figures, gated_slices
from assay.core.hashing import digest
from assay.core.metrics import ALL, HOLDOUT, Figure
from assay.evals.fingerprints import scorer_part, system_part
from assay.results.findings import find
from assay.results.record.figures import Figures
from assay.results.record.plan import Plan
from assay.results.record.stored import runs_file_name, work_folder
from assay.results.record.summary import Summary
from assay.results.run_spec import RunSpec
from assay.results.summarising import summarise
from assay.runs.resuming import stored_opened
from assay.store.schema import Table
from assay.store.store import Files, Staging, Store, in_groups
from assay.store.tables import ANSWER_DETAILS, ANSWERS, CONFIRMATION_ANSWERS, CONFIRMATION_SCORES, METRICS, RUNS, SCORES

PART_BYTES = 24_000_000


def _staging(run: RunSpec) -> Staging:
    return Staging(run.store, work_folder(run.plan.run_id), ".parquet")


def has_sealed_verdict(run: RunSpec) -> bool:
    return _staging(run).sealed(RUNS) is not None


def seal_metrics(run: RunSpec) -> int:
    """Work out every figure from the sealed shards, and give their number."""
    record = run.record()
    rows = [
        {"run_id": run.plan.run_id, "system": name, "metric": metric, "slice": slice_name, **vars(figure)}
        for name in run.plan.systems
        for slice_name, figures in _with_all(record.figures(name, run.scorers)).items()
        for metric, figure in figures.items()
    ]
    _staging(run).seal(METRICS, rows)
    return len(rows)


def _with_all(figures: Figures) -> Figures:
    """A run of holdout cases alone has no others to give its overall figures."""
    return {ALL: figures.get(ALL) or figures[HOLDOUT]} | figures


def seal_verdict(run: RunSpec) -> Summary:
    """Hold the sealed figures to the gate."""
    run = run.with_plan(opened=stored_opened(run.store, run.plan))
    plan, record = run.plan, run.record()
    figures: dict[str, Figures] = {name: defaultdict(dict) for name in plan.systems}
    for metric in pl.read_parquet(_staging(run).sealed(METRICS) or b"").iter_rows(named=True):
        figures[metric["system"]][metric["slice"]][metric["metric"]] = Figure(**metric)
    corrected = corrected_figures(record, gated_slices(run))
    summary = summarise(run, record, {name: dict(own) for name, own in figures.items()}, corrected)
    summary.findings += find(run, record, summary)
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
    _staging(run).seal(RUNS, [row])
    return summary


def publish(run: RunSpec) -> None:
    """Add the sealed files to the tables. The `runs` row goes last, so a run that is listed is whole."""
    store, plan, record = run.store, run.plan, run.record()
    # Only the sealed plan tells all the files that were opened.
    sealed = pl.read_parquet(_staging(run).sealed(RUNS) or b"", columns=["plan"]).item()
    whole = _whole_fingerprints(Plan.model_validate_json(sealed))
    for table in (ANSWERS, ANSWER_DETAILS, SCORES, CONFIRMATION_ANSWERS, CONFIRMATION_SCORES):
        for system in plan.systems:
            for number, part in enumerate(_parts(store, table, record.files(table, system), whole)):
                store.add_file(table, plan.run_id, f"{plan.file_prefix(system)}{number:04}", part)
    _staging(run).publish(plan.run_id, [(METRICS, "metrics"), (RUNS, runs_file_name(plan))])


def _whole_fingerprints(plan: Plan) -> dict[str, dict[str, str]]:
    """By column and name, the fingerprints that have grown by files which were opened during the run."""
    systems = {name: plan.system_fingerprint(name) for name in plan.systems if plan.used(system_part(name))}
    scorers = {name: plan.scorer_fingerprint(name) for name in plan.scorers if plan.used(scorer_part(name))}
    return {column: grown for column, grown in (("system", systems), ("scorer", scorers)) if grown}


def _parts(store: Store, table: Table, shards: Files, whole: dict[str, dict[str, str]]) -> Iterator[bytes]:
    """Shards joined into fewer, larger files. Each stays a row group, so that no reader must hold more than one."""
    updates = {
        column: pl.col(name).replace_strict(grown, default=pl.col(column))
        for name, grown in whole.items()
        if (column := f"{name}_fingerprint") in table.columns
    }
    for group in in_groups(shards, PART_BYTES):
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
