"""Finding runs in a store, and reading their rows. Every figure and every output is computed from these."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from assay.core.errors import InputError, listed
from assay.core.metrics import ALL, HOLDOUT
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.evals.cases.versions import case_from_record, load_version
from assay.results.record.figures import Figures, figures_of
from assay.results.record.plan import Plan
from assay.results.record.rows import with_details
from assay.results.record.summary import Summary
from assay.results.record.tallies import ANSWER_COLUMNS, SCORE_COLUMNS, Tallies, tally
from assay.store.schema import Table, path_part
from assay.store.store import Files, Store
from assay.store.tables import ANSWER_DETAILS, ANSWERS, CASES, CONFIRMATION_ANSWERS, CONFIRMATION_SCORES, RUNS, SCORES

LATEST, PREVIOUS = "latest", "previous"

Columns = Sequence[str | pl.Expr] | None


def work_folder(run_id: str) -> str:
    return f"work/{run_id}"


def jobs_folder(run_id: str) -> str:
    return f"{work_folder(run_id)}/batches"


class RunRecord:
    def __init__(self, store: Store, plan: Plan, *, published: bool) -> None:
        self.store, self.plan, self._published = store, plan, published
        self._files: dict[str, Files] = {}
        self._tallies: dict[str, Tallies] = {}

    def files(self, table: Table, system: str | None = None) -> Files:
        if table.name not in self._files:
            run_id = self.plan.run_id
            folder = table.folder(run_id) if self._published else f"{work_folder(run_id)}/{table.name}"
            self._files[table.name] = self.store.objects.list(folder)
        prefix = "" if system is None else self.plan.file_prefix(system)
        return {key: size for key, size in self._files[table.name].items() if key.rpartition("/")[2].startswith(prefix)}

    def read(
        self, table: Table, columns: Columns = None, system: str | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        """Name the columns and narrow the rows: a run can hold a million answers."""
        return self.store.read_files(table, self.files(table, system), columns, where)

    def with_details(
        self, answers: pl.DataFrame, system: str | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        """Rows of `answers`, with the columns of `answer_details` beside them."""
        return with_details(answers, self.read(ANSWER_DETAILS, None, system, where))

    def tallies(self, system: str) -> Tallies:
        if system not in self._tallies:
            answers, scores = self.read(ANSWERS, ANSWER_COLUMNS, system), self.read(SCORES, SCORE_COLUMNS, system)
            if self.files(ANSWER_DETAILS, system):
                answers = self.with_details(answers, system)
            trials = self.plan.systems[system].trials
            # A run that stopped in its first round has no figures over repeats.
            trials = answers["trial"].n_unique() if self.plan.is_breadth_first else trials
            self._tallies[system] = tally(answers, scores, trials, self.plan.metrics)
        return self._tallies[system]

    def figures(self, system: str, scorers: Iterable[str]) -> Figures:
        return figures_of(self.tallies(system), self.slices, scorers)

    def further_tallies(self, system: str) -> Tallies:
        """Of the cases that were asked again."""
        answers = self.read(CONFIRMATION_ANSWERS, ANSWER_COLUMNS, system)
        answers = self.with_details(answers, system) if self.files(ANSWER_DETAILS, system) else answers
        return tally(answers, self.read(CONFIRMATION_SCORES, SCORE_COLUMNS, system), 1)

    @cached_property
    def cases(self) -> pl.DataFrame:
        """The whole set without its text, also the cases that this run left out."""
        return self.store.read(CASES, self.plan.set.version, ["case_id", "hash", "tags", "kind", "split"])

    @cached_property
    def case_set(self) -> CaseSet:
        return load_version(self.store, self.plan.set.version)

    def cases_by_id(self, case_ids: Sequence[str]) -> dict[str, Case]:
        """Without reading the whole set."""
        files, is_wanted = self.store.files(CASES, self.plan.set.version), pl.col("case_id").is_in(case_ids)
        rows = self.store.read_files(CASES, files, ["case_id", "record"], is_wanted).rows()
        return {case_id: case_from_record(record, self.store) for case_id, record in rows}

    @cached_property
    def slices(self) -> pl.DataFrame:
        """A row per case and slice that it counts in."""
        is_dev = pl.col("split") == "dev"
        dev = self.cases.filter(is_dev)
        tagged = dev.select("case_id", "tags").explode("tags", empty_as_null=False).drop_nulls()
        return pl.concat(
            [
                self.cases.select("case_id", slice=pl.when(is_dev).then(pl.lit(ALL)).otherwise(pl.lit(HOLDOUT))),
                dev.select("case_id", slice="kind:" + pl.col("kind")),
                tagged.select("case_id", slice="tag:" + pl.col("tags")),
            ]
        )

    def cases_in(self, slice_name: str) -> pl.DataFrame:
        return self.slices.filter(pl.col("slice") == slice_name).select("case_id")


def runs_file_name(plan: Plan) -> str:
    return f"{plan.started_at:%Y%m%dT%H%M%S%f}-{path_part(plan.eval)}"


@dataclass(frozen=True)
class Entry:
    run_id: str
    name: str
    key: str
    size: int

    @property
    def eval_part(self) -> str:
        return self.name.partition("-")[2]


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
    """By its id, the start of its id, `latest` (of that eval), or `previous`, which is that eval's run before it."""
    if name == LATEST:
        entries = list_runs(store, eval_name)[-1:]
    elif name == PREVIOUS:
        every = list_runs(store, eval_name)
        entries = [entry for entry in every[:-1] if entry.eval_part == every[-1].eval_part][-1:]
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
