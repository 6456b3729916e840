"""The tables of what comes back from production, and the record of what was purged."""

import pyarrow as pa

from assay.store.schema import COUNT, FLAG, KEY, KEYS, NUMBER, TEXT, TIME, Table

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

PROMOTIONS = Table(
    "promotions", "of", {"eval": KEY, "candidate": KEY, "case_id": KEY, "source": TEXT, "at": TIME, "by": KEY}
)

WORKFLOW = Table(
    "workflow",
    "of",
    {"eval": KEY, "period": TIME, "figure": KEY, "value": NUMBER, "higher_is_better": FLAG, "at": TIME, "by": KEY},
)

PURGES = Table(
    "purges",
    "of",
    {
        "eval": KEY,
        "kind": KEY,
        "subject": KEY,
        "made_at": TIME,
        "verdict": KEY,
        "reason": TEXT,
        "files": KEYS,
        "checksums": KEYS,
        "at": TIME,
        "by": KEY,
    },
)

TABLES = (*BATCH_CONTENTS, BATCHES, LEDGER, PROMOTIONS, WORKFLOW, PURGES)
