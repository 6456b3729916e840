"""Whether the rows of runs, sets and batches are all there, judged by the rows alone and never by receipts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import polars as pl

from assay.evidence.problems import Problem
from assay.hashing import digest
from assay.judge.config import CASE_CRITERIA
from assay.metrics.names import ALL
from assay.production.batches import batch_name
from assay.runs.plan import Plan
from assay.runs.summary import Summary
from assay.store.all_tables import ALL_TABLES
from assay.store.production_tables import BATCH_CONTENTS, BATCHES, LEDGER
from assay.store.schema import Table
from assay.store.store import Files, Store
from assay.store.tables import ANSWERS, BASELINES, CASES, METRICS, RUNS, SCORES, SETS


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
            own = self._files[table.name]
            counts = {batch_name(k): self._store.read_files(table, {k: own[k]}, ["batch_id"]).height for k in own}
            named |= counts.keys()
            for batch_id, expected in batches.select("batch_id", f"{table.name}_rows").rows():
                if (found := counts.get(batch_id, 0)) != expected and batch_id not in self._excused:
                    fault = f"it should have {expected:,} rows in {table.name}, and has {found:,}"
                    yield Problem("incomplete", f"batch {batch_id}", fault)
        for batch_id in sorted(named - set(batches["batch_id"]) - self._excused):
            yield Problem(
                "incomplete", f"batch {batch_id}", "other rows name it, but it has no row in batches and no purge"
            )
