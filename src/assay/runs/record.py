"""A run's stored rows, in progress or published. Every figure and every output is computed from these."""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from assay.cases.sets import CaseSet
from assay.cases.versions import load_version
from assay.metrics.names import ALL, HOLDOUT
from assay.metrics.tallies import ANSWER_COLUMNS, SCORE_COLUMNS, Tallies, tally
from assay.runs.plan import Plan
from assay.store.schema import Table
from assay.store.store import Files, Store
from assay.store.tables import ANSWERS, CASES, CONFIRMATION_ANSWERS, CONFIRMATION_SCORES, SCORES

Columns = Sequence[str | pl.Expr] | None


def work_folder(run_id: str) -> str:
    return f"work/{run_id}"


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

    def tallies(self, system: str) -> Tallies:
        if system not in self._tallies:
            answers, scores = self.read(ANSWERS, ANSWER_COLUMNS, system), self.read(SCORES, SCORE_COLUMNS, system)
            self._tallies[system] = tally(answers, scores, self.plan.systems[system].trials)
        return self._tallies[system]

    def further_tallies(self, system: str) -> Tallies:
        """Of the cases that were asked again."""
        answers = self.read(CONFIRMATION_ANSWERS, ANSWER_COLUMNS, system)
        return tally(answers, self.read(CONFIRMATION_SCORES, SCORE_COLUMNS, system), 1)

    @cached_property
    def cases(self) -> pl.DataFrame:
        """The whole set without its text, also the cases that this run left out."""
        return self.store.read(CASES, self.plan.set.version, ["case_id", "hash", "tags", "kind", "split"])

    @cached_property
    def case_set(self) -> CaseSet:
        return load_version(self.store, self.plan.set.version)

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
