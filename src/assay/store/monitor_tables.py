"""The tables of what happens after go-live."""

from assay.store.schema import COUNT, FLAG, KEY, KEYS, NUMBER, TEXT, TIME, Table

# A row per event in an incident's life: opened, recovered, closed, acknowledged, sent or send_failed.
ALERTS = Table(
    "alerts",
    "of",
    {
        "eval": KEY,
        "incident": KEY,
        "kind": KEY,
        "system": KEY,
        "event": KEY,
        "message": TEXT,
        "run_id": KEY,
        "at": TIME,
        "by": KEY,
        "notice": KEY,
        "recipient": COUNT,
        "recipients": COUNT,
        "is_news": FLAG,
    },
)

MONITOR_PASSES = Table(
    "monitor_passes",
    "of",
    {
        "eval": KEY,
        "run_id": KEY,
        "system": KEY,
        "finished_at": TIME,
        "schedule": KEY,
        "baseline": KEY,
        "complete": FLAG,
        "served_models": KEYS,
        "judge_models": KEYS,
        "cost_per_case": NUMBER,
        "usual_cost_per_case": NUMBER,
        "latency_p50": NUMBER,
        "usual_latency_p50": NUMBER,
    },
)

DRIFT_HISTORY = Table(
    "drift_history",
    "series",
    {
        "eval": KEY,
        "run_id": KEY,
        "system": KEY,
        "measure": KEY,
        "alarm": FLAG,
        "case_id": KEY,
        "hash": KEY,
        "passed": COUNT,
        "trials": COUNT,
    },
)

TABLES = (ALERTS, MONITOR_PASSES, DRIFT_HISTORY)
