"""The tables that logs are read into. docs/reference/tables.md explains each column."""

import pyarrow as pa

from assay.store.schema import COUNT, KEY, NUMBER, TEXT, TIME, Table

_IN_BATCH = {"eval": KEY, "batch_id": KEY}
_REQUEST = _IN_BATCH | {
    "request_key": KEY,
    "request_id": TEXT,
    "at": TIME,
    "place": TEXT,
    "input": TEXT,
    "variables": TEXT,
    "output": TEXT,
}

TRAFFIC = Table(
    "traffic",
    "of",
    _REQUEST
    | {
        "status": KEY,
        "error": TEXT,
        "context": TEXT,
        "tool_calls": TEXT,
        "served_model": TEXT,
        "cost": NUMBER,
        "latency": NUMBER,
        "outcome": KEY,
        "overlap": NUMBER,
        "nearest_case": KEY,
    },
)

TRAFFIC_SCORES = Table(
    "traffic_scores",
    "of",
    _IN_BATCH
    | {
        "request_key": KEY,
        "scorer": KEY,
        "role": KEY,
        "status": KEY,
        "value": NUMBER,
        "reason": TEXT,
        "scorer_fingerprint": KEY,
    },
)

# A row for each request that has either. They stand apart, so that all files of `traffic` have the same columns.
TRAFFIC_DETAILS = Table("traffic_details", "of", _IN_BATCH | {"request_key": KEY, "messages": TEXT, "state": TEXT})

# A row for each request that was judged after its batch was stored. Its scores are in `traffic_scores`.
TRAFFIC_JUDGEMENTS = Table(
    "traffic_judgements",
    "of",
    _IN_BATCH
    | {"request_key": KEY, "outcome": KEY, "judge": KEY, "judge_model": KEY, "judge_cost": NUMBER, "at": TIME},
)

FEEDBACK = Table("feedback", "of", _REQUEST | {"kind": KEY, "correction": TEXT, "comment": TEXT})

SET_ASIDE = Table("set_aside", "of", _IN_BATCH | {"place": TEXT, "reason": TEXT, "text": TEXT})

BATCH_CONTENTS = (TRAFFIC, TRAFFIC_SCORES, FEEDBACK, SET_ASIDE)

BATCHES = Table(
    "batches",
    "of",
    _IN_BATCH
    | {"at": TIME, "by": KEY, "source": TEXT, "sample": NUMBER, "seed": COUNT, "judge": KEY, "judge_cost": NUMBER}
    | {f"{table.name}_rows": COUNT for table in BATCH_CONTENTS},
)

# Hashes only. It outlives a purge, so that purged rows are not read in again.
LEDGER = Table(
    "ledger", "of", _IN_BATCH | {"log_id": KEY, "path_hash": KEY, "head": pa.list_(COUNT), "marks": pa.list_(COUNT)}
)

# All that have files of a batch. The one that lists it comes first.
BATCH_TABLES = (BATCHES, *BATCH_CONTENTS, TRAFFIC_DETAILS, TRAFFIC_JUDGEMENTS)
