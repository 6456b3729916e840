"""The tables of a run. docs/tables.md explains each column."""

import pyarrow as pa

from assay.store.schema import COUNT, FLAG, KEY, KEYS, NUMBER, TEXT, TIME, Table

RUNS = Table(
    "runs",
    "run",
    {
        "run_id": KEY,
        "eval": KEY,
        "set_version": KEY,
        "scorer_fingerprint": KEY,
        "verdict": KEY,
        "reason": TEXT,
        "started_at": TIME,
        "finished_at": TIME,
        "trigger": KEY,
        "git_commit": KEY,
        "systems": KEYS,
        "partial": FLAG,
        "holdout": FLAG,
        "uncalibrated": FLAG,
        "reused_from": KEY,
        "spent": NUMBER,
        "config": TEXT,
        "plan": TEXT,
        "summary": TEXT,
    },
)

CASES = Table(
    "cases",
    "set",
    {
        "set_version": KEY,
        "case_id": KEY,
        "input": TEXT,
        "expected": TEXT,
        "tags": KEYS,
        "kind": KEY,
        "split": KEY,
        "source": TEXT,
        "hash": KEY,
        "record": TEXT,
    },
)

SETS = Table("sets", "of", {"eval": KEY, "set_version": KEY, "cases": COUNT, "first_seen": TIME})

_ANSWER_KEY = {"run_id": KEY, "system": KEY, "case_id": KEY, "trial": COUNT, "split": KEY}

ANSWERS = Table(
    "answers",
    "run",
    _ANSWER_KEY
    | {
        "status": KEY,
        "outcome": KEY,
        "passed": FLAG,
        "violated": FLAG,
        "output": TEXT,
        "thinking": TEXT,
        "error": TEXT,
        "context": TEXT,
        "tool_calls": TEXT,
        "messages": TEXT,
        "state": TEXT,
        "confidence": TEXT,
        "served_model": KEY,
        "input_tokens": COUNT,
        "cached_tokens": COUNT,
        "output_tokens": COUNT,
        "cost": NUMBER,
        "latency": NUMBER,
        "judge_model": KEY,
        "judge_cost": NUMBER,
        "reused_from": KEY,
        "system_fingerprint": KEY,
    },
)

SCORES = Table(
    "scores",
    "run",
    _ANSWER_KEY
    | {
        "scorer": KEY,
        "role": KEY,
        "judged": FLAG,
        "status": KEY,
        "value": NUMBER,
        "reason": TEXT,
        "details": TEXT,
        "metrics": pa.list_(pa.struct({"name": KEY, "value": NUMBER})),
        "scorer_fingerprint": KEY,
    },
)

METRICS = Table(
    "metrics",
    "run",
    {
        "run_id": KEY,
        "system": KEY,
        "metric": KEY,
        "slice": KEY,
        "value": NUMBER,
        "low": NUMBER,
        "high": NUMBER,
        "n": COUNT,
        "missing": COUNT,
    },
)

# The further trials that confirm an old fault are kept apart, so that they weigh on no metric.
CONFIRMATION_ANSWERS = Table("confirmation_answers", "run", ANSWERS.columns)
CONFIRMATION_SCORES = Table("confirmation_scores", "run", SCORES.columns)

BASELINES = Table("baselines", "of", {"eval": KEY, "run_id": KEY, "set_version": KEY, "at": TIME, "by": KEY})

AMENDMENTS = Table(
    "amendments",
    "of",
    {"eval": KEY, "set_version": KEY, "baseline": KEY, "reason": TEXT, "case_ids": KEYS, "at": TIME, "by": KEY},
)

REVEALS = Table("reveals", "of", {"eval": KEY, "command": TEXT, "at": TIME, "by": KEY})

TABLES = (
    *(RUNS, CASES, SETS, ANSWERS, SCORES, METRICS),
    *(CONFIRMATION_ANSWERS, CONFIRMATION_SCORES, BASELINES, AMENDMENTS, REVEALS),
)
