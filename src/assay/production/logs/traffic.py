"""Reading an eval's stored requests and their scores, a batch at a time."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import orjson
import polars as pl

from assay.core.answers import Answer
from assay.core.errors import InputError
from assay.core.hashing import digest
from assay.core.masking import excerpt
from assay.evals.cases.case import LoggedCase
from assay.production.logs.batches import batch_name, part_name
from assay.store.log_tables import BATCHES, FEEDBACK, TRAFFIC, TRAFFIC_DETAILS, TRAFFIC_JUDGEMENTS, TRAFFIC_SCORES
from assay.store.schema import Table
from assay.store.store import Files, Store

KEY = "request_key"
# What to call a request, such that `Traffic.find` finds it.
NAME = pl.coalesce(pl.when(pl.col("request_id").is_unique()).then("request_id"), KEY)
# The input, or of a conversation its last message.
QUESTION = pl.coalesce(
    pl.when(pl.col("input").str.starts_with("[{")).then("input").str.json_path_match("$[-1].content"), "input"
).alias("input")


@dataclass(frozen=True)
class StoredRequest:
    """A row of `traffic`, as the case and the answer that a scorer or a person gets."""

    row: dict[str, Any]
    case: LoggedCase
    answer: Answer


class Traffic:
    def __init__(self, store: Store, eval_name: str) -> None:
        self.store, self.eval = store, eval_name
        self._files: dict[str, dict[str, dict[str, int]]] = {}

    def files(self, table: Table, batch_id: str) -> Files:
        """The batch's own file, and then those of later judgings in the order of their time."""
        if table.name not in self._files:
            by_batch: dict[str, dict[str, int]] = defaultdict(dict)
            for key, size in sorted(self.store.files(table, self.eval).items(), key=lambda file: part_name(file[0])):
                by_batch[batch_name(key)][key] = size
            self._files[table.name] = by_batch
        return self._files[table.name].get(batch_id, {})

    def read(
        self, table: Table, batch_id: str, columns: Sequence[str | pl.Expr] | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        return self.store.read_files(table, self.files(table, batch_id), columns, where)

    @cached_property
    def batches(self) -> pl.DataFrame:
        """Oldest first."""
        return self.store.read(BATCHES, self.eval).sort("at")

    @cached_property
    def batch_ids(self) -> list[str]:
        """Of those that hold requests."""
        return self.batches.filter(pl.col("traffic_rows") > 0)["batch_id"].to_list()

    def requests(self, batch_id: str, *columns: str | pl.Expr, where: pl.Expr | None = None) -> pl.DataFrame:
        """With their key, and with their `outcome` as the latest judging left it."""
        rows = self.read(TRAFFIC, batch_id, [KEY, "outcome", *columns], where)
        if not self.files(TRAFFIC_JUDGEMENTS, batch_id):
            return rows
        return rows.update(self.read(TRAFFIC_JUDGEMENTS, batch_id, [KEY, "outcome"]).unique(KEY, keep="last"), on=KEY)

    def scores(self, batch_id: str, *columns: str, where: pl.Expr | None = None) -> pl.DataFrame:
        """The latest of each request and scorer."""
        rows = self.read(TRAFFIC_SCORES, batch_id, [KEY, "scorer", *columns], where)
        is_judged_later = len(self.files(TRAFFIC_SCORES, batch_id)) > 1
        return rows.unique([KEY, "scorer"], keep="last", maintain_order=True) if is_judged_later else rows

    def whole(self, batch_id: str, keys: Collection[str]) -> Iterator[StoredRequest]:
        is_wanted = pl.col(KEY).is_in(pl.Series(list(keys), dtype=pl.String).implode())
        rows = self.requests(batch_id, pl.exclude(KEY, "outcome"), where=is_wanted).unique(KEY, maintain_order=True)
        details = self.read(TRAFFIC_DETAILS, batch_id, [KEY, "messages", "state"], is_wanted)
        for row in rows.join(details, on=KEY, how="left", maintain_order="left").iter_rows(named=True):
            parts = {name: row[name] for name in ("output", "status", "error", "served_model", "cost", "latency")}
            parts |= {n: orjson.loads(row[n] or "null") for n in ("context", "tool_calls", "messages", "state")}
            variables = orjson.loads(row["variables"] or "{}")
            yield StoredRequest(row, LoggedCase(id="logged", input=row["input"], variables=variables), Answer(**parts))

    def find(self, name: str) -> StoredRequest:
        """The latest request with this id or key. Of several in one batch, one that failed comes first."""
        # The key also finds an id that was masked.
        is_named = (pl.col("request_id") == name) | pl.col(KEY).is_in([name, digest(name)])
        for batch_id in reversed(self.batch_ids):
            if (found := self.requests(batch_id, where=is_named)).height:
                failed = self.scores(batch_id, "status").filter(status="fail").join(found, on=KEY)
                return next(self.whole(batch_id, pl.concat([failed[KEY], found[KEY]])[:1]))
        raise InputError(
            f'The logs of {self.eval} in the store {self.store.uri} have no request "{excerpt(name)}". '
            "Give its id or its `request_key`, after `assay ingest` has read it."
        )

    def inspected(self, request: StoredRequest) -> dict[str, Any]:
        """One request with its scores and its feedback."""
        is_this = pl.col(KEY) == request.row[KEY]
        scores = self.scores(request.row["batch_id"], "role", "status", "value", "reason", where=is_this)
        said = ["kind", "correction", "comment", "at"]
        feedback = self.store.read_files(FEEDBACK, self.store.files(FEEDBACK, self.eval), said, is_this)
        parts = {name: getattr(request.answer, name) for name in ("context", "tool_calls", "messages", "state")}
        parts |= {"input": request.case.input, "variables": request.case.variables}
        return request.row | parts | {"scores": scores.drop(KEY).to_dicts(), "feedback": feedback.to_dicts()}
