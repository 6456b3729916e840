"""Feedback as rates over time, and as a ranked list of candidate cases."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

import orjson
import polars as pl

from assay.core.metrics import Figure, rate
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.production.logs.requests import FEEDBACK_KINDS
from assay.production.logs.similar import Holdout, input_key
from assay.production.logs.traffic import Traffic
from assay.store.log_tables import FEEDBACK, TRAFFIC
from assay.store.store import Store
from assay.store.tables import PROMOTIONS

Period = Literal["day", "week", "month"]
_LENGTHS = {"day": "1d", "week": "1w", "month": "1mo"}
_OF_REQUEST = ("input", "variables", "output")


@dataclass(frozen=True)
class PeriodRates:
    """Rates are over the logged requests. Feedback on a request that no log has is only counted, as `unmatched`."""

    period: datetime
    requests: int
    counts: dict[str, int]
    rates: dict[str, Figure]
    unmatched: int


@dataclass(frozen=True)
class Candidate:
    id: str
    input: Any
    variables: dict[str, Any]
    requests: int
    kinds: dict[str, int]
    last_seen: datetime
    # From the latest feedback that has them.
    output: str | None
    correction: str | None
    comment: str | None
    source: str
    # The case that asks this already.
    case_id: str | None
    has_failed: bool = True


def read_feedback(store: Store, eval_name: str) -> pl.DataFrame:
    """A row per request and kind, oldest first, with what the logs know of the request. `asked_at` is null without."""
    given = store.read(FEEDBACK, eval_name).sort("at", maintain_order=True)
    given = given.group_by("request_key", "kind", maintain_order=True).agg(pl.all().drop_nulls().last())
    wanted = pl.col("request_key").is_in(given["request_key"].implode())
    files = store.files(TRAFFIC, eval_name) if given.height else {}
    logged = store.read_files(TRAFFIC, files, ["request_key", "at", *_OF_REQUEST], wanted)
    logged = logged.sort("at").unique("request_key", keep="last").rename({"at": "asked_at"})
    both = given.join(logged, on="request_key", how="left", suffix="_logged", maintain_order="left")
    return both.with_columns(pl.coalesce(name, f"{name}_logged") for name in _OF_REQUEST)


def feedback_rates(store: Store, eval_name: str, feedback: pl.DataFrame, by: Period) -> list[PeriodRates]:
    """Feedback counts in the period of its request, so that a rate's two parts are of the same requests."""
    requests: Counter[datetime] = Counter()
    for key, size in store.files(TRAFFIC, eval_name).items():
        periods = store.read_files(TRAFFIC, {key: size}, [pl.col("at").dt.truncate(_LENGTHS[by])])
        requests.update(dict(periods["at"].value_counts().rows()))
    period = pl.coalesce("asked_at", "at").dt.truncate(_LENGTHS[by])
    counts = Counter(feedback.select(period=period, kind=pl.when(pl.col("asked_at").is_not_null()).then("kind")).rows())
    return [
        PeriodRates(
            start,
            requests[start],
            {kind: counts[start, kind] for kind in FEEDBACK_KINDS},
            {kind: rate(counts[start, kind], requests[start]) for kind in FEEDBACK_KINDS},
            counts[start, None],
        )
        for start in sorted({*requests, *(start for start, _ in counts)})
    ]


def candidates(store: Store, eval_name: str, feedback: pl.DataFrame, case_set: CaseSet) -> list[Candidate]:
    """Those with feedback on the most requests first, then the gravest, then the latest."""
    in_set, groups = _in_set(store, eval_name, case_set), defaultdict(list)
    holdout = Holdout(case_set.cases)
    for row in feedback.filter(pl.col("input").is_not_null()).sort("at").iter_rows(named=True):
        if not holdout.covers(case := Case(input=row["input"])):
            groups[input_key(case)].append(row)
    found = [_candidate(key, rows, in_set.get(key)) for key, rows in groups.items()]
    found.sort(key=lambda c: (c.requests, *(c.kinds.get(kind, 0) for kind in FEEDBACK_KINDS), c.last_seen, c.id))
    return found[::-1]


def _in_set(store: Store, eval_name: str, case_set: CaseSet) -> dict[str, str]:
    """The case for each candidate that has one."""
    promoted = store.read(PROMOTIONS, eval_name).sort("at").select("candidate", "case_id").rows()
    in_set = {input_key(case): case.id for case in case_set.cases}
    return in_set | {candidate: case_id for candidate, case_id in promoted if case_id in case_set.by_id}


def request_as_candidate(traffic: Traffic, name: str, case_set: CaseSet) -> Candidate:
    """One logged request, by its id or key, whether or not it has feedback."""
    request = traffic.find(name)
    key, row = input_key(request.case), request.row
    case_id = _in_set(traffic.store, traffic.eval, case_set).get(key)
    if rows := read_feedback(traffic.store, traffic.eval).filter(request_key=row["request_key"]).to_dicts():
        return _candidate(key, rows, case_id)
    found = _candidate(key, [row | {"kind": "asked", "correction": None, "comment": None}], case_id)
    return replace(found, kinds={}, has_failed=row["outcome"] == "fail" or row["status"] != "ok")


def _candidate(key: str, rows: list[dict[str, Any]], case_id: str | None) -> Candidate:
    # A correction holds only for the request that it was made for, so input and variables come from the same row.
    chosen = next((row for row in reversed(rows) if row["correction"]), rows[-1])
    request = f"request {chosen['request_id']}, " if chosen["request_id"] else ""
    return Candidate(
        id=key,
        input=Case(input=chosen["input"]).input,
        variables=orjson.loads(chosen["variables"] or "{}"),
        requests=len({row["request_key"] for row in rows}),
        kinds=dict(Counter(row["kind"] for row in rows).most_common()),
        last_seen=rows[-1]["at"],
        output=chosen["output"],
        correction=chosen["correction"],
        comment=next((row["comment"] for row in reversed(rows) if row["comment"]), None),
        source=f"{chosen['kind']} on {chosen['at']:%Y-%m-%d} ({request}{chosen['place']})",
        case_id=case_id,
    )
