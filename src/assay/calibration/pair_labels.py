"""People's choices between two systems' answers, which calibrate the pairwise judge."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import orjson
import polars as pl

from assay.calibration.labels import Label, Labelled, answer_key, content_columns
from assay.core.answers import Answer
from assay.core.hashing import digest, new_id
from assay.core.masking import mask, unmask
from assay.evals.cases.case import Case
from assay.evals.cases.versions import case_from_record
from assay.evals.judge.config import PairwiseConfig
from assay.evals.judge.pairwise import PAIRWISE
from assay.evals.judge.prompt import material_of
from assay.evals.sources import Sources
from assay.evals.templates import Template
from assay.results.record.reader import Reader, among
from assay.results.record.rows import answer_from_row
from assay.results.record.stored import StoredRun
from assay.store.store import Store
from assay.store.tables import ANSWERS, PAIR_LABELS

WINNERS = {"a": True, "b": False, "tie": None}
_CASES_AT_ONCE = 200
_SHOWN = ("output", "context", "tool_calls", "messages", "state")


@dataclass(frozen=True)
class Pair:
    """Its order says nothing of which system gave which answer."""

    case: Case
    answers: tuple[Answer, Answer]
    question: str

    @property
    def key(self) -> str:
        return answer_key(self.case, *self.answers)


class PairReview:
    def __init__(self, *sides: tuple[StoredRun, str]) -> None:
        self._sides, self._run = sides, sides[-1][0]
        plan = self._run.plan
        written = (plan.config.get("judge") or {}).get("pairwise") or {}
        question = written.get("question", PairwiseConfig().question)
        self._question = Template(question, Sources(Path(plan.folder), dict(plan.texts)))

    def pairs(self, reader: Reader, case_ids: list[str] | None = None) -> Iterator[Pair]:
        """Of each case that both were asked alike, the first trials, where they differ. Always in the same order."""
        is_first = (pl.col("trial") == 0) & (pl.col("status") != "error")
        is_first &= pl.lit(True) if case_ids is None else among(case_ids)
        said = [pl.col("case_id"), pl.struct(*_SHOWN).hash().alias("said")]
        left, right = (run.read(ANSWERS, said, name, is_first & reader.is_shown(run)) for run, name in self._sides)
        differing = left.join(right, on="case_id").filter(pl.col("said") != pl.col("said_right"))
        shared = sorted(differing["case_id"], key=digest)
        for start in range(0, len(shared), _CASES_AT_ONCE):
            some = shared[start : start + _CASES_AT_ONCE]
            before, now = (run.cases_by_id(some) for run, _ in self._sides)
            is_wanted = among(some) & is_first
            a, b = (
                {row["case_id"]: answer_from_row(row) for row in rows.to_dicts()}
                for rows in (run.read(ANSWERS, None, name, is_wanted) for run, name in self._sides)
            )
            for case in (now[key] for key in some if before[key].asked() == now[key].asked()):
                if material_of(case, a[case.id]) != material_of(case, b[case.id]):
                    first, second = sorted((a[case.id], b[case.id]), key=partial(answer_key, case))
                    yield Pair(case, (first, second), mask(self._question.render(case)))

    def given(self, by: str) -> dict[tuple[str, str], tuple[str | None, str]]:
        """This person's last winner and note, by the pair's key and question."""
        rows = self._run.store.read(
            PAIR_LABELS, self._run.plan.eval, ["answer_key", "question", "winner", "note", "by", "at"]
        )
        own = rows.filter(pl.col("by").str.to_lowercase() == by.lower()).sort("at")
        return {(key, question): (winner, note) for key, question, winner, note, *_ in own.rows()}

    def save(self, pair: Pair, winner: str | None, note: str, by: str) -> None:
        """A winner of None takes an earlier choice back."""
        a, b = (content_columns(pair.case, answer) for answer in pair.answers)
        row = {"eval": self._run.plan.eval, "answer_key": pair.key, "winner": winner, "by": by, "at": datetime.now(UTC)}
        row |= {"case_id": pair.case.id, "split": pair.case.split, "question": pair.question, "note": note.strip()}
        row |= {"case_record": a["case_record"], "a_record": a["answer_record"], "b_record": b["answer_record"]}
        self._run.store.add(PAIR_LABELS, self._run.plan.eval, new_id(), [row])


def add_pair_labels(labelled: dict[str, Labelled], store: Store, eval_name: str, question: Template) -> None:
    """Those of the store that answer this question. A yes means that A is better, and a tie is no label."""
    for row in store.read(PAIR_LABELS, eval_name).sort("at").iter_rows(named=True):
        case = case_from_record(row["case_record"], store)
        try:
            is_asked = mask(question.render(case)) == row["question"]
        except ValueError:
            is_asked = False
        if is_asked:
            answers = tuple(Answer(**orjson.loads(unmask(row[name]))) for name in ("a_record", "b_record"))
            entry = labelled.setdefault(row["answer_key"], Labelled(case, answers))
            entry.add(PAIRWISE, Label(WINNERS.get(row["winner"]), row["by"], "needed", note=row["note"]))
