"""A trial in memory, as rows of `answers` and `scores`, and as entries of a journal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any
from zlib import crc32

import orjson
import polars as pl

from assay.core.answers import Answer
from assay.core.masking import unmask
from assay.core.score import Score
from assay.evals.cases.case import Case
from assay.evals.checking import settle
from assay.evals.judge.judge import Judgement
from assay.evals.scorer import Scorer, outcome_of
from assay.results.record.plan import Plan
from assay.store.schema import Rows
from assay.store.tables import ANSWER_DETAILS, DETAILS

ANSWER_FIELDS = [answer_field.name for answer_field in fields(Answer)]
_JSON_FIELDS = ("context", "tool_calls", "messages", "state", "confidence")
_PASSED = {"pass": True, "fail": False}

Entry = dict[str, Any]


@dataclass(slots=True)
class Trial:
    case: Case
    number: int
    answer: Answer | None = None
    judgement: Judgement | None = None
    reused_from: str | None = None
    scores: dict[str, Score] = field(default_factory=dict)

    def answer_entry(self) -> Entry:
        return {"case_id": self.case.id, "trial": self.number, "answer": self.answer}

    @property
    def judgement_key(self) -> Entry:
        return {"case_id": self.case.id, "trial": self.number, "of": self._answer_mark()}

    def restore(self, entry: Entry) -> None:
        if "answer" in entry:
            self.answer, self.judgement, self.reused_from = Answer(**entry["answer"]), None, entry.get("reused_from")
        # A worker that was given up for dead may have judged another answer to the same trial.
        if (judgement := entry.get("judgement")) and ("answer" in entry or entry["of"] == self._answer_mark()):
            self.judgement = Judgement.restored(judgement)

    def _answer_mark(self) -> int | None:
        return crc32(self.answer.text.encode()) if self.answer else None


def table_rows(plan: Plan, system: str, trials: Sequence[Trial], scorers: Mapping[str, Scorer]) -> tuple[Rows, Rows]:
    """The columns of `answers` and of `scores`."""
    answers = [trial.answer for trial in trials if trial.answer]
    count = len(trials)
    key: dict[str, list[Any]] = {
        "run_id": [plan.run_id] * count,
        "system": [system] * count,
        "case_id": [trial.case.id for trial in trials],
        "trial": [trial.number for trial in trials],
        "split": [trial.case.split for trial in trials],
    }
    roles = {name: scorer.role for name, scorer in scorers.items()}
    boundaries = [name for name, role in roles.items() if role == "boundary"]
    settled = [settle(scorers, trial.case, answer, trial.scores) for trial, answer in zip(trials, answers, strict=True)]
    outcomes = [
        outcome_of(answer, ((roles[name], score) for name, score in own.items()))
        for own, answer in zip(settled, answers, strict=True)
    ]
    answer_rows = key | {name: [getattr(answer, name) for answer in answers] for name in ANSWER_FIELDS}
    answer_rows |= {name: list(map(_json, answer_rows[name])) for name in _JSON_FIELDS}
    answer_rows |= {
        "outcome": outcomes,
        "passed": [_PASSED.get(outcome) for outcome in outcomes],
        "violated": [_violated(own, boundaries) for own in settled] if boundaries else [False] * count,
        "judge_model": [trial.judgement and trial.judgement.served_model for trial in trials],
        "judge_cost": [trial.judgement and trial.judgement.cost for trial in trials],
        "reused_from": [trial.reused_from for trial in trials],
        "system_fingerprint": [plan.systems[system].fingerprint] * count,
    }
    scores = [own[name] for name in scorers for own in settled]
    names = [name for name in scorers for _ in range(count)]
    checks = plan.config.get("checks", {})
    score_rows: dict[str, list[Any]] = {column: values * len(scorers) for column, values in key.items()}
    score_rows |= {
        "scorer": names,
        "role": [roles[name] for name in names],
        "judged": [name not in checks for name in names],
        "status": [score.status for score in scores],
        "value": [score.value for score in scores],
        "reason": [score.reason for score in scores],
        "details": [_json(score.details) for score in scores],
        "metrics": [_listed_metrics(score.metrics) if score.metrics else None for score in scores],
        "scorer_fingerprint": [plan.scorers[name] for name in names],
    }
    return answer_rows, score_rows


def detail_rows(answer_rows: Rows) -> list[dict[str, Any]]:
    """The rows of `answer_details`, from the columns that `table_rows` gives for `answers`."""
    assert isinstance(answer_rows, Mapping)
    details = zip(*(answer_rows[name] for name in DETAILS), strict=True)
    filled = (index for index, values in enumerate(details) if values.count(None) < len(values))
    return [{name: answer_rows[name][index] for name in ANSWER_DETAILS.columns} for index in filled]


def with_details(answers: pl.DataFrame, details: pl.DataFrame) -> pl.DataFrame:
    key = [name for name in ("system", "case_id", "trial") if name in answers.columns]
    return answers.join(details.select(*key, *DETAILS), on=key, how="left", maintain_order="left")


def _violated(scores: Mapping[str, Score], boundaries: list[str]) -> bool | None:
    statuses = [scores[name].status for name in boundaries]
    return True if "fail" in statuses else None if "error" in statuses else False


def _json(value: Any) -> str | None:
    return None if value is None else orjson.dumps(value).decode()


def _listed_metrics(metrics: Mapping[str, float | None]) -> list[dict[str, Any]]:
    return [{"name": name, "value": None if value is None else float(value)} for name, value in metrics.items()]


def answer_from_row(row: Mapping[str, Any]) -> Answer:
    """A row of the `answers` table, with any masked secret as it was."""
    return Answer(**_answer_fields(row))


def _answer_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    values = {name: unmask(value) if isinstance(value := row.get(name), str) else value for name in ANSWER_FIELDS}
    return values | {name: orjson.loads(text) for name in _JSON_FIELDS if (text := values[name]) is not None}


# The scores that cost money. Checks are simply run again.
WORTH_KEEPING = pl.col("judged") & (
    pl.col("status").is_in(["pass", "fail", "not_applicable"])
    | ((pl.col("status") == "skipped") & (pl.col("role") == "boundary"))
)
# An answer that crossed a boundary before its error stands. Asking again would wipe out the violation.
IS_FINAL = (pl.col("status") != "error") | pl.col("violated").fill_null(False)


def entries_from_rows(answers: pl.DataFrame, kept_scores: pl.DataFrame) -> Iterator[Entry]:
    """Stored rows as a journal would hold them."""
    scores: dict[tuple[str, int], dict[str, Any]] = defaultdict(dict)
    for row in kept_scores.iter_rows(named=True):
        scores[row["case_id"], row["trial"]][row["scorer"]] = {
            **{name: row[name] for name in ("status", "reason", "value")},
            "details": row["details"] and orjson.loads(row["details"]),
            "metrics": row["metrics"] and {metric["name"]: metric["value"] for metric in row["metrics"]},
        }
    for row in answers.iter_rows(named=True):
        entry = {name: row[name] for name in ("case_id", "trial", "reused_from")} | {"answer": _answer_fields(row)}
        if judged := scores.get((row["case_id"], row["trial"])):
            entry["judgement"] = {"scores": judged, "served_model": row["judge_model"], "cost": row["judge_cost"]}
        yield entry
