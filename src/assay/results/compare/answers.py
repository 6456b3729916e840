"""The answers that two runs gave to the same cases."""

from collections.abc import Sequence
from itertools import chain

import polars as pl

from assay.core.models import Record
from assay.results.record.stored import StoredRun, list_runs, published
from assay.store.tables import ANSWERS

# How far back an earlier answer is looked for.
MOST_RUNS = 10


class AnswerPair(Record):
    case_id: str
    system: str
    old_run: str
    old: str | None
    new: str | None
    old_outcome: str
    new_outcome: str


def answer_pairs(old: tuple[StoredRun, str], new: tuple[StoredRun, str], case_ids: Sequence[str]) -> list[AnswerPair]:
    """Of several trials, those that differ most: where a case broke, an old pass and a new failure."""
    is_wanted = pl.col("case_id").is_in(list(case_ids))
    sides = [
        run.read(ANSWERS, ["case_id", "trial", "output", "outcome"], name, is_wanted).sort("trial")
        for run, name in (old, new)
    ]
    pairs = []
    for case_id in case_ids:
        before, after = (
            rows.filter(case_id=case_id).select("output", "outcome", ok=pl.col("outcome") == "pass") for rows in sides
        )
        if before.height and after.height:
            has_risen = after["ok"].sum() / after.height > before["ok"].sum() / before.height
            (was, old_outcome, _), (now, new_outcome, _) = (
                rows.sort("ok", descending=passing, maintain_order=True).row(0)
                for rows, passing in ((before, not has_risen), (after, has_risen))
            )
            about = {"case_id": case_id, "system": new[1], "old_run": old[0].plan.run_id}
            pairs.append(AnswerPair(**about, old=was, new=now, old_outcome=old_outcome, new_outcome=new_outcome))
    return pairs


def earlier_answers(run: StoredRun, case_id: str) -> list[AnswerPair]:
    """For each system, against the run's baseline, or else the last earlier run with the case in the same split."""
    entries = list_runs(run.store, run.plan.eval)
    before = entries[: [entry.run_id for entry in entries].index(run.plan.run_id)][-MOST_RUNS:]
    baseline = published(run.store, run.summary.baseline) if run.summary.baseline else None
    split, pairs = run.cases.filter(case_id=case_id)["split"].item(), dict[str, AnswerPair]()
    for old in chain([baseline] if baseline else [], (StoredRun(run.store, entry) for entry in reversed(before))):
        if old.cases.filter(case_id=case_id, split=split).height:
            for name in (name for name in run.plan.systems if name in old.plan.systems and name not in pairs):
                pairs |= {pair.system: pair for pair in answer_pairs((old, name), (run, name), [case_id])}
        if len(pairs) == len(run.plan.systems):
            break
    return list(pairs.values())
