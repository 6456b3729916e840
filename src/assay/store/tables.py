"""The store's tables. docs/reference/tables.md explains each column."""

import pyarrow as pa

from assay.store.log_tables import BATCH_TABLES, LEDGER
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

# A row for each answer that has any of these. They stand apart, so that all files of `answers` have the same columns.
DETAILS = {"first_token": NUMBER, "trace_id": KEY, "user_model": KEY, "user_cost": NUMBER, "judged_in": KEY}
ANSWER_DETAILS = Table("answer_details", "run", _ANSWER_KEY | DETAILS)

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

_RUN_TABLES = (
    *(RUNS, CASES, SETS, ANSWERS, ANSWER_DETAILS, SCORES, METRICS),
    *(CONFIRMATION_ANSWERS, CONFIRMATION_SCORES, BASELINES, AMENDMENTS, REVEALS),
)

LABELS = Table(
    "labels",
    "of",
    {
        "eval": KEY,
        "answer_key": KEY,
        "criterion": KEY,
        "verdict": FLAG,
        "by": KEY,
        "at": TIME,
        "sampling": KEY,
        "run_id": KEY,
        "system": KEY,
        "case_id": KEY,
        "trial": COUNT,
        "split": KEY,
        "question": TEXT,
        "case_record": TEXT,
        "answer_record": TEXT,
    },
)

CALIBRATIONS = Table(
    "calibrations",
    "of",
    {
        "eval": KEY,
        "calibration_id": KEY,
        "subject": KEY,
        "fingerprint": KEY,
        "judge_fingerprint": KEY,
        "model": KEY,
        "served_model": KEY,
        "trusted": FLAG,
        "reason": TEXT,
        "min_kappa": NUMBER,
        "min_labels": COUNT,
        "criteria": TEXT,
        "at": TIME,
        "by": KEY,
    },
)

CALIBRATION_VERDICTS = Table(
    "calibration_verdicts",
    "of",
    {
        "eval": KEY,
        "judge_fingerprint": KEY,
        "served_model": KEY,
        "answer_key": KEY,
        "split": KEY,
        "criterion": KEY,
        "status": KEY,
        "reason": TEXT,
        "at": TIME,
    },
)

CALIBRATION_HISTORY = Table(
    "calibration_history",
    "of",
    {
        "eval": KEY,
        "subject": KEY,
        "event": KEY,
        "about": KEY,
        "wording": KEY,
        "verdicts": KEY,
        "question": TEXT,
        "answers": KEYS,
        "at": TIME,
        "by": KEY,
    },
)

# A row for each row of `labels` that has a grade or a note.
LABEL_DETAILS = Table(
    "label_details",
    "of",
    {
        "eval": KEY,
        "answer_key": KEY,
        "criterion": KEY,
        "by": KEY,
        "at": TIME,
        "split": KEY,
        "grade": COUNT,
        "note": TEXT,
    },
)

PAIR_LABELS = Table(
    "pair_labels",
    "of",
    {"eval": KEY, "answer_key": KEY, "winner": KEY, "by": KEY, "at": TIME, "case_id": KEY, "split": KEY}
    | dict.fromkeys(("question", "note", "case_record", "a_record", "b_record"), TEXT),
)

PAIRWISE = Table(
    "pairwise",
    "of",
    {
        "eval": KEY,
        "comparison_id": KEY,
        "run_a": KEY,
        "system_a": KEY,
        "run_b": KEY,
        "system_b": KEY,
        "case_id": KEY,
        "trial": COUNT,
        "split": KEY,
        "outcome": KEY,
        "a_first": KEY,
        "b_first": KEY,
        "reason": TEXT,
        "judge_fingerprint": KEY,
        "served_model": KEY,
        "calibration_id": KEY,
        "cost": NUMBER,
        "at": TIME,
    },
)

_LABEL_TABLES = (LABELS, LABEL_DETAILS, CALIBRATIONS, CALIBRATION_VERDICTS, CALIBRATION_HISTORY, PAIRWISE, PAIR_LABELS)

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

_MONITOR_TABLES = (ALERTS, MONITOR_PASSES, DRIFT_HISTORY)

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

# A row for each link that was made or revoked. It has only a hash of the link's key.
INVITATIONS = Table("invitations", "of", {"name": KEY, "role": KEY, "key_hash": KEY, "at": TIME, "by": KEY})

_PRODUCTION_TABLES = (*BATCH_TABLES, LEDGER, PROMOTIONS, WORKFLOW, PURGES, INVITATIONS)
ALL_TABLES = {table.name: table for table in (*_RUN_TABLES, *_LABEL_TABLES, *_MONITOR_TABLES, *_PRODUCTION_TABLES)}
