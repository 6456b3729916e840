"""What the monitor counts in logged traffic. Each measure is a share of bad requests."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

import polars as pl

from assay.core.formatting import seconds
from assay.core.hashing import digest
from assay.core.metrics import LATENCIES
from assay.core.stats.shares import Period
from assay.evals.config import Eval
from assay.production.logs.requests import FEEDBACK_KINDS
from assay.production.logs.scoring import scorers_for_logs
from assay.production.logs.traffic import KEY, NAME, Traffic
from assay.store.log_tables import FEEDBACK, SET_ASIDE

Kind = Literal["traffic_boundary", "traffic_quality", "traffic_errors", "feedback"]

# Without a threshold or a history, only so many failures are surely too many.
MOST_FAILING = 0.75
MOST_EXAMPLES = 3
ANSWERED, ERRORS, UNREADABLE, UNSCORED = "(answered)", "(errors)", "(unreadable)", "(unscored)"


@dataclass(frozen=True)
class Measure:
    kind: Kind
    # What it is called in a notice.
    title: str
    limit: float | None = None
    # Its history holds only while this stays the same.
    basis: str = ""
    # Of a latency: the seconds beyond which a request is a bad one.
    slowest: float | None = None


def feedback_measure(kind: str) -> str:
    return f"({kind})"


def measures_of(config: Eval, fingerprints: Mapping[str, str]) -> dict[str, Measure]:
    def limit(metric: str) -> float:
        least = config.gate[metric].min if metric in config.gate else None
        return MOST_FAILING if least is None else min(MOST_FAILING, 1 - least)

    scorers, most = scorers_for_logs(config), config.monitor.max_errors
    counting = {name: scorer for name, scorer in scorers.items() if scorer.role != "measure"}
    measures = {
        name: Measure("traffic_boundary", name)
        if scorer.role == "boundary"
        else Measure("traffic_quality", name, limit(name), fingerprints[name])
        for name, scorer in scorers.items()
        if name in counting or (name in config.gate and config.gate[name].min is not None)
    }
    for name, latency in LATENCIES.items():
        if latency.column == "latency" and name in config.gate and (most_seconds := config.gate[name].max):
            title = f"the share answered within {seconds(most_seconds)} ({name})"
            measures[name] = Measure("traffic_quality", title, 1 - latency.quantile, str(most_seconds), most_seconds)
    return measures | {
        "pass_rate": Measure(
            "traffic_quality", "pass_rate", limit("pass_rate"), digest([fingerprints[n] for n in counting])
        ),
        ANSWERED: Measure("traffic_quality", "the share of answers that are neither empty nor cut off", MOST_FAILING),
        ERRORS: Measure("traffic_errors", "errors", most),
        UNREADABLE: Measure("traffic_errors", "rows that can't be read", most),
        UNSCORED: Measure("traffic_errors", "answers that a scorer failed on", most),
        **{feedback_measure(kind): Measure("feedback", f"{kind}s") for kind in FEEDBACK_KINDS},
    }


@dataclass
class Tally:
    """One measure's new requests, by day."""

    rows: Counter[date] = field(default_factory=Counter)
    bad: Counter[date] = field(default_factory=Counter)
    missing: int = 0
    # The latest bad ones.
    examples: list[tuple[datetime, str]] = field(default_factory=list)
    newest: datetime | None = None

    def add(self, rows: pl.DataFrame, is_bad: pl.Expr) -> None:
        """`rows` have an `at` and a `request`. Where `is_bad` is null, the result is missing."""
        rows = rows.select("at", "request", day=pl.col("at").dt.date(), bad=is_bad)
        self.missing += rows["bad"].null_count()
        for day, count, bad in rows.drop_nulls("bad").group_by("day").agg(pl.len(), pl.col("bad").sum()).rows():
            self.rows[day] += count
            self.bad[day] += bad
        latest = rows.filter("bad").select("at", "request").sort("at", maintain_order=True).tail(MOST_EXAMPLES)
        self.newest = max(filter(None, [self.newest, rows.select(pl.col("at").max()).item()]), default=None)
        self.examples = sorted([*self.examples, *latest.rows()], key=lambda example: example[0])[-MOST_EXAMPLES:]

    @property
    def periods(self) -> list[Period]:
        return [Period(day, rows, min(rows, self.bad[day])) for day, rows in sorted(self.rows.items())]


def _failed(column: str, *failures: str) -> pl.Expr:
    return pl.when(pl.col(column).is_in(["pass", *failures])).then(pl.col(column) != "pass")


def tally_batches(traffic: Traffic, batch_ids: Iterable[str], measures: Mapping[str, Measure]) -> dict[str, Tally]:
    """By measure. Feedback has only its `bad` counts, since its requests may be in other batches."""
    tallies: dict[str, Tally] = defaultdict(Tally)
    read_on = dict(traffic.batches.select("batch_id", "at").rows())
    is_blank = (pl.col("output").str.strip_chars() == "") & (pl.col("tool_calls").fill_null("[]") == "[]")
    for batch_id in batch_ids:
        requests = traffic.requests(
            batch_id, "at", NAME.alias("request"), "status", "latency", is_blank.alias("is_blank")
        )
        answered = requests.filter(pl.col("status") != "error")
        tallies[ERRORS].add(requests, pl.col("status") == "error")
        tallies[ANSWERED].add(answered, (pl.col("status") == "truncated") | pl.col("is_blank").fill_null(False))
        tallies["pass_rate"].add(answered.filter(pl.col("outcome") != "not_applicable"), _failed("outcome", "fail"))
        for name, measure in measures.items():
            if measure.slowest:
                tallies[name].add(answered.drop_nulls("latency"), pl.col("latency") > measure.slowest)
        scores = traffic.scores(batch_id, "role", "status", "reason").filter(pl.col("status") != "not_applicable")
        scores = scores.join(requests.drop("status"), on=KEY)
        for (scorer, role), own in scores.partition_by("scorer", "role", as_dict=True).items():
            # To give no answer crosses no boundary.
            own = own.filter(pl.col("status") != "skipped") if role == "boundary" else own
            tallies[scorer].add(own, _failed("status", "fail", "skipped"))
        # A judge that may not judge has an alert of its own.
        unscored = scores.filter(~pl.col("reason").str.starts_with("not judged"), status="error")[KEY].implode()
        tallies[UNSCORED].add(answered, pl.col(KEY).is_in(unscored))
        set_aside = traffic.read(SET_ASIDE, batch_id, [pl.col("place").alias("request")])
        for rows, is_bad in ((requests, False), (set_aside, True)):
            tallies[UNREADABLE].add(rows.with_columns(at=pl.lit(read_on[batch_id])), pl.lit(is_bad))
        feedback = traffic.read(FEEDBACK, batch_id, ["at", NAME.alias("request"), "kind"])
        for kind in FEEDBACK_KINDS:
            tallies[feedback_measure(kind)].add(feedback.filter(kind=kind), pl.lit(True))
    return tallies
