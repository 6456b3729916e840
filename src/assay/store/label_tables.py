"""The tables of people's labels and of calibrations."""

from assay.store.schema import COUNT, FLAG, KEY, NUMBER, TEXT, TIME, Table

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

TABLES: tuple[Table, ...] = (LABELS, CALIBRATIONS, CALIBRATION_VERDICTS, PAIRWISE)
