"""What some batches hold, computed from their stored rows a file at a time."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl

from assay.core.metrics import Figure, rate
from assay.core.models import Record
from assay.production.logs.traffic import KEY, NAME, QUESTION, Traffic
from assay.results.record.plan import Trust
from assay.results.record.summary import Ruling
from assay.store.log_tables import BATCHES, SET_ASIDE

MOST_LISTED = 10
_LONGEST_LISTED = 300


class IngestSummary(Record):
    eval: str
    batches: list[str]
    ingested: int
    # Logged answers in which the system reported an error. Only boundaries hold for them.
    errors: int
    has_many_errors: bool = False
    feedback: int
    set_aside: int
    first_set_aside: list[dict[str, Any]]
    # The answers that the checks saw, and those of them that also met the judge, where there is one.
    checked: int
    sampled: int
    # Answers of earlier batches that were judged now.
    judged_later: int = 0
    metrics: dict[str, Figure]
    not_applicable: list[str]
    # The answers that crossed a boundary, and the first of those crossings.
    violations: int
    first_violations: list[dict[str, Any]]
    rulings: list[Ruling] = []
    least_like: list[dict[str, Any]]
    judge_cost: float | None = None
    judge: Trust = Trust()
    unread: list[str] = []
    notices: list[str] = []

    @property
    def exit_code(self) -> int:
        if self.violations or any(ruling.verdict == "fail" for ruling in self.rulings):
            return 1
        is_all_bad = self.set_aside and not (self.ingested or self.feedback)
        is_missing = any(figure.missing for figure in self.metrics.values())
        is_open = any(ruling.verdict == "incomplete" for ruling in self.rulings)
        return 3 if self.unread or is_all_bad or self.has_many_errors or is_missing or is_open else 0


def summarise_batches(traffic: Traffic, new: Sequence[str], earlier: Sequence[str] = ()) -> IngestSummary:
    """The `earlier` batches count in the scores, but not among the rows that were read."""
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    errors = checked = violations = 0
    unlike: list[pl.DataFrame] = []
    set_aside: list[dict[str, Any]] = []
    crossings: list[dict[str, Any]] = []
    for batch_id in (*new, *earlier):
        shown = QUESTION.str.head(_LONGEST_LISTED), NAME.alias("request")
        rows = traffic.requests(batch_id, "status", "overlap", "place", *shown)
        statuses["pass_rate"].update(dict(rows["outcome"].drop_nulls().value_counts().rows()))
        failed = rows.filter(status="error").height
        checked += rows.height - failed
        scores = traffic.scores(batch_id, "role", "status", "reason")
        for scorer, status, count in scores.group_by("scorer", "status", maintain_order=True).len().rows():
            statuses[scorer][status] += count
        crossed = scores.filter(role="boundary", status="fail")
        violations += crossed[KEY].n_unique()
        first = crossed.head(MOST_LISTED - len(crossings)).join(rows, on=KEY, maintain_order="left")
        crossings += first.select("request", "scorer", "reason").to_dicts()
        if batch_id not in earlier:
            errors += failed
            both = pl.concat([*unlike, rows.select("input", "overlap", "place").filter(pl.col("overlap") < 1)])
            unlike = [both.unique("input", maintain_order=True).sort("overlap", "input").head(MOST_LISTED)]
            set_aside += traffic.read(SET_ASIDE, batch_id, ["place", "reason"])[
                : MOST_LISTED - len(set_aside)
            ].to_dicts()
    metrics = {
        name: rate(seen["pass"], seen["pass"] + seen["fail"] + seen["skipped"], seen["error"] + seen["missing"])
        for name, seen in statuses.items()
    }
    files = {key: size for batch_id in new for key, size in traffic.files(BATCHES, batch_id).items()}
    batches = traffic.store.read_files(BATCHES, files)
    return IngestSummary(
        eval=traffic.eval,
        batches=list(new),
        ingested=int(batches["traffic_rows"].sum()),
        errors=errors,
        feedback=int(batches["feedback_rows"].sum()),
        set_aside=int(batches["set_aside_rows"].sum()),
        first_set_aside=set_aside,
        checked=checked,
        sampled=statuses["pass_rate"].total(),
        metrics={name: figure for name, figure in metrics.items() if figure.n or figure.missing},
        not_applicable=[name for name, f in metrics.items() if not (f.n or f.missing or name == "pass_rate")],
        violations=violations,
        first_violations=crossings,
        least_like=unlike[0].to_dicts() if unlike else [],
    )
