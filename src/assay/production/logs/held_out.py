"""The logged rows that a query must hide, since they ask what a holdout case of the latest stored set asks."""

from collections.abc import Iterator
from functools import cached_property

import polars as pl

from assay.evals.cases.case import Case
from assay.production.logs.similar import Holdout
from assay.results.record.reader import holdout_in, latest_set_files
from assay.store.log_tables import BATCHES, FEEDBACK, SET_ASIDE, TRAFFIC
from assay.store.schema import Table
from assay.store.store import Store


class HeldOutRows:
    def __init__(self, store: Store) -> None:
        self._store = store

    def keys(self, table: Table) -> pl.DataFrame | None:
        if table is SET_ASIDE:
            # These could not be read, so it is enough that they hold the words.
            found = [rows.drop("text") for _, rows in self._candidates(table, ["batch_id", "place"], "text")]
            return pl.concat(found) if found else None
        return self._requests if "request_key" in table.columns else None

    @cached_property
    def _requests(self) -> pl.DataFrame:
        keys = [
            (name, key)
            for table in (TRAFFIC, FEEDBACK)
            for holdout, rows in self._candidates(table, ["request_key"], "input")
            for name, text, own in rows.group_by("eval", "input").agg("request_key").rows()
            if holdout.covers(Case(input=text))
            for key in own
        ]
        return pl.DataFrame(keys, ["eval", "request_key"], orient="row")

    @cached_property
    def _holdouts(self) -> dict[str, Holdout]:
        names = self._store.read(BATCHES, columns=["eval"])["eval"].unique()
        return {name: Holdout(holdout_in(self._store, latest_set_files(self._store, name))) for name in names}

    def _candidates(self, table: Table, key: list[str], text: str) -> Iterator[tuple[Holdout, pl.DataFrame]]:
        for name, holdout in self._holdouts.items():
            if holdout:
                files, may_cover = self._store.files(table, name), holdout.may_cover(pl.col(text))
                yield holdout, self._store.read_files(table, files, ["eval", *key, text], may_cover)
