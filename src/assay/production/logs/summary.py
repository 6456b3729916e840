"""What some batches hold, computed from their stored rows a file at a time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from assay.core.metrics import Figure, rate
from assay.core.models import Record
from assay.production.logs.batches import batch_files
from assay.results.record.plan import Trust
from assay.store.schema import Table
from assay.store.store import Store
from assay.store.tables import BATCHES, SET_ASIDE, TRAFFIC, TRAFFIC_SCORES

MOST_LISTED = 10
_LONGEST_LISTED = 300


class IngestSummary(Record):
    eval: str
    batches: list[str]
    ingested: int
    # Logged answers in which the system reported an error. They are not scored.
    errors: int
    feedback: int
    set_aside: int
    first_set_aside: list[dict[str, Any]]
    sampled: int
    metrics: dict[str, Figure]
    not_applicable: list[str]
    # Sampled answers that crossed a boundary.
    violations: int
    least_like: list[dict[str, Any]]
    judge_cost: float | None
    judge: Trust = Trust()
    unread: list[str] = []
    notices: list[str] = []

    @property
    def exit_code(self) -> int:
        if self.violations:
            return 1
        is_all_bad = self.set_aside and not (self.ingested or self.feedback)
        return 3 if self.unread or is_all_bad or any(figure.missing for figure in self.metrics.values()) else 0


def summarise_batches(store: Store, eval_name: str, batch_ids: Collection[str]) -> IngestSummary:
    def pieces(table: Table, *columns: str | pl.Expr) -> Iterator[pl.DataFrame]:
        for key, size in batch_files(store, table, eval_name, set(batch_ids)).items():
            yield store.read_files(table, {key: size}, columns)

    batches = store.read_files(BATCHES, batch_files(store, BATCHES, eval_name, set(batch_ids)))
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    errors = violations = 0
    unlike: list[pl.DataFrame] = []
    for rows in pieces(TRAFFIC, "status", "outcome", pl.col("input").str.head(_LONGEST_LISTED), "overlap", "place"):
        statuses["pass_rate"].update(rows["outcome"].drop_nulls())
        errors += rows.filter(status="error").height
        both = pl.concat([*unlike, rows.select("input", "overlap", "place").filter(pl.col("overlap") < 1)])
        unlike = [both.unique("input", maintain_order=True).sort("overlap", "input").head(MOST_LISTED)]
    for rows in pieces(TRAFFIC_SCORES, "request_key", "scorer", "role", "status"):
        for scorer, status, count in rows.group_by("scorer", "status", maintain_order=True).len().rows():
            statuses[scorer][status] += count
        violations += rows.filter(role="boundary", status="fail")["request_key"].n_unique()
    set_aside: list[dict[str, Any]] = []
    for rows in pieces(SET_ASIDE, "place", "reason"):
        set_aside += rows.head(MOST_LISTED - len(set_aside)).to_dicts()
    metrics = {
        name: rate(seen["pass"], seen["pass"] + seen["fail"] + seen["skipped"], seen["error"] + seen["missing"])
        for name, seen in statuses.items()
    }
    costs = batches["judge_cost"].drop_nulls()
    return IngestSummary(
        eval=eval_name,
        batches=list(batch_ids),
        ingested=int(batches["traffic_rows"].sum()),
        errors=errors,
        feedback=int(batches["feedback_rows"].sum()),
        set_aside=int(batches["set_aside_rows"].sum()),
        first_set_aside=set_aside,
        sampled=statuses["pass_rate"].total(),
        metrics={name: figure for name, figure in metrics.items() if figure.n or figure.missing},
        not_applicable=[name for name, f in metrics.items() if not (f.n or f.missing or name == "pass_rate")],
        violations=violations,
        least_like=unlike[0].to_dicts() if unlike else [],
        judge_cost=float(costs.sum()) if len(costs) else None,
    )
