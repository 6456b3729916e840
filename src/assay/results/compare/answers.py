"""The answers that two runs gave to the same cases."""

from collections.abc import Sequence
from itertools import chain
from statistics import mean

from assay.core.models import Record
from assay.results.record.reader import Reader, among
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


def answer_pairs(
    old: tuple[StoredRun, str], new: tuple[StoredRun, str], case_ids: Sequence[str], reader: Reader
) -> list[AnswerPair]:
    """Of several trials, those that differ most: where a case broke, an old pass and a new failure."""
    sides: list[dict[str, list[tuple[str | None, str]]]] = [{}, {}]
    for said, (run, name) in zip(sides, (old, new), strict=True):
        rows = run.read(
            ANSWERS, ["case_id", "trial", "output", "outcome"], name, among(case_ids) & reader.is_shown(run)
        )
        for case_id, _, output, outcome in rows.sort("trial").rows():
            said.setdefault(case_id, []).append((output, outcome))
    pairs = []
    for case_id in (each for each in case_ids if each in sides[0] and each in sides[1]):
        before, after = (said[case_id] for said in sides)
        has_risen = mean(map(_passed, after)) > mean(map(_passed, before))
        (was, old_outcome), (now, new_outcome) = (
            (min(before, key=_passed), max(after, key=_passed))
            if has_risen
            else (max(before, key=_passed), min(after, key=_passed))
        )
        about = {"case_id": case_id, "system": new[1], "old_run": old[0].plan.run_id}
        pairs.append(AnswerPair(**about, old=was, new=now, old_outcome=old_outcome, new_outcome=new_outcome))
    return pairs


def _passed(trial: tuple[str | None, str]) -> bool:
    return trial[1] == "pass"


def earlier_answers(run: StoredRun, case_id: str, reader: Reader) -> list[AnswerPair]:
    """For each system, against the run's baseline, or else the last earlier run with the case in the same split."""
    entries = list_runs(run.store, run.plan.eval)
    before = entries[: [entry.run_id for entry in entries].index(run.plan.run_id)][-MOST_RUNS:]
    baseline = published(run.store, run.summary.baseline) if run.summary.baseline else None
    split, pairs = run.cases.filter(case_id=case_id)["split"].item(), dict[str, AnswerPair]()
    for old in chain([baseline] if baseline else [], (StoredRun(run.store, entry) for entry in reversed(before))):
        if old.cases.filter(case_id=case_id, split=split).height:
            for name in (name for name in run.plan.systems if name in old.plan.systems and name not in pairs):
                pairs |= {pair.system: pair for pair in answer_pairs((old, name), (run, name), [case_id], reader)}
        if len(pairs) == len(run.plan.systems):
            break
    return list(pairs.values())
