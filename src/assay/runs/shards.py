"""Dividing a run into shards, and what the store holds of each."""

from collections.abc import Iterable, Iterator

import polars as pl
from attrs import evolve, frozen

from assay.core.score import Score
from assay.evals.calls.caller import Part
from assay.evals.cases.case import Case
from assay.results.compare.drops import FURTHER_TRIALS
from assay.results.gate.race import looks
from assay.results.record.plan import Trust
from assay.results.record.rows import (
    IS_FINAL,
    WORTH_KEEPING,
    Entry,
    Trial,
    detail_rows,
    entries_from_rows,
    table_rows,
    with_details,
)
from assay.results.record.stored import work_folder
from assay.results.run_spec import RunSpec
from assay.store.journal import Journal, decode_entry, encode_entry
from assay.store.tables import ANSWER_DETAILS, ANSWERS, CONFIRMATION_ANSWERS, CONFIRMATION_SCORES, SCORES


# References are no dataclasses, since Prefect looks into those and draws an edge for each field that two of them share.
@frozen
class RunRef:
    """Names a run whose plan is in the store."""

    eval: str
    run_id: str
    trust: Trust
    # By system, the served models of the answers that a resumed run keeps.
    served_models: dict[str, list[str]]
    # A resumed run may have been cut off only while it was being published.
    has_verdict: bool = False


@frozen
class ShardRef:
    """Names the unit of work, which is one system and a slice of the cases, and counts what is stored of it."""

    eval: str
    system: str
    number: int
    # The ids of the cases that are asked again.
    asked_again: tuple[str, ...] = ()
    answers: int = 0
    missing: int = 0
    # Its rows are written, and no stage has anything left to do.
    is_sealed: bool = False

    @property
    def label(self) -> str:
        return f"{self.eval} {self.system} {'again' if self.asked_again else self.number}"

    def having(self, trials: Iterable[Trial], *, is_sealed: bool = False) -> ShardRef:
        lacking = [
            not trial.answer
            or trial.answer.status == "error"
            or any(s.status == "error" for s in trial.scores.values())
            for trial in trials
        ]
        return evolve(self, answers=len(lacking), missing=sum(lacking), is_sealed=is_sealed)


def shards_of(run: RunSpec, part: Part | None = None) -> list[ShardRef]:
    """All shards, or a worker's part. Each worker gets some of every system's, since it has a part of its limits."""
    plan, slices = run.plan, _slices(run)
    return [
        ShardRef(plan.eval, system, number)
        for number in range(slices * (2 if plan.is_breadth_first else 1))
        for offset, system in enumerate(plan.systems)
        if (not part or (number + offset) % part.of == part.index)
        and (number < slices or plan.systems[system].trials > 1)
    ]


def _slices(run: RunSpec) -> int:
    """Where a run goes breadth first, so many shards hold the first trials, and as many again hold the others."""
    return -(-len(run.cases) // run.plan.cases_per_shard)


def further_shard(run: RunSpec, system: str, case_ids: list[str]) -> ShardRef:
    return ShardRef(run.plan.eval, system, 0, asked_again=tuple(case_ids))


def waves(run: RunSpec) -> Iterator[tuple[list[ShardRef], int]]:
    """The shards in groups between which a run may stop, each with the number of cases that have been run after it."""
    shards = shards_of(run)
    if run.plan.seed is None:
        yield shards, len(run.cases)
        return
    start, size = 0, run.plan.cases_per_shard
    for cases_run in looks(run):
        yield [shard for shard in shards if start <= shard.number * size < cases_run], cases_run
        start = cases_run
    if rest := [shard for shard in shards if shard.number >= _slices(run)]:
        yield rest, len(run.cases)


class StoredShard:
    """A shard in the work folder: a journal of paid results, the checks' scores, and in the end its sealed rows."""

    def __init__(self, run: RunSpec, ref: ShardRef) -> None:
        self._run, self._ref, self._objects = run, ref, run.store.objects
        folder, name = work_folder(run.plan.run_id), f"{run.plan.file_prefix(ref.system)}{ref.number:06}"
        kind = "confirmation_" if ref.asked_again else ""
        self.journal = Journal(self._objects, f"{folder}/{kind}journal/{name}")
        # Judgements of earlier runs, for answers that may come again.
        self.offers = Journal(self._objects, f"{folder}/{kind}offers/{name}")
        self._checked_key = f"{folder}/{kind}checked/{name}.json"
        self._tables = (CONFIRMATION_ANSWERS, CONFIRMATION_SCORES) if ref.asked_again else (ANSWERS, SCORES)
        self._keys = [f"{folder}/{table.name}/{name}.parquet" for table in self._tables]
        self._details_key = f"{folder}/{ANSWER_DETAILS.name}/{name}{'-again' * bool(kind)}.parquet"

    @property
    def cases(self) -> list[Case]:
        if self._ref.asked_again:
            return [self._run.case_set.by_id[case_id] for case_id in self._ref.asked_again]
        size, number = self._run.plan.cases_per_shard, self._ref.number % _slices(self._run)
        return self._run.cases[number * size : (number + 1) * size]

    @property
    def trial_numbers(self) -> range:
        trials = self._run.plan.systems[self._ref.system].trials
        if self._ref.asked_again:
            return range(trials, trials + FURTHER_TRIALS)
        if self._run.plan.is_breadth_first:
            return range(1) if self._ref.number < _slices(self._run) else range(1, trials)
        return range(trials)

    @property
    def size(self) -> int:
        return len(self.cases) * len(self.trial_numbers)

    def load(self, *, with_errors: bool = True) -> list[Trial]:
        """Its trials with all that is stored of them. Empty where it was sealed with nothing missing."""
        numbers = self.trial_numbers
        trials = {(case.id, number): Trial(case, number) for case in self.cases for number in numbers}
        if (sealed := self._sealed_entries(len(trials))) is None:
            return []
        for entries in (sealed, self.journal.entries()):
            for entry in entries:
                if (with_errors or "ask_again" not in entry) and (
                    trial := trials.get((entry["case_id"], entry["trial"]))
                ):
                    trial.restore(entry)
        return list(trials.values())

    def _sealed_entries(self, count: int) -> Iterable[Entry] | None:
        if (sealed := self._objects.read(self._keys[0])) is None:
            return ()
        answers, scores = pl.read_parquet(sealed), pl.read_parquet(self._objects.read(self._keys[1]) or b"")
        has_errors = (answers["status"] == "error").any() or (scores["status"] == "error").any()
        if not has_errors and answers.height == count and not self._ref.asked_again:
            return None
        if details := self._objects.read(self._details_key):
            answers = with_details(answers, pl.read_parquet(details))
        return entries_from_rows(answers.filter(IS_FINAL), scores.filter(WORTH_KEEPING))

    def save_checked(self, trials: list[Trial]) -> None:
        scores = [
            {name: (s.status, s.reason, s.value, s.details, s.metrics) for name, s in t.scores.items()} for t in trials
        ]
        self._objects.write(self._checked_key, encode_entry(scores))

    def load_checked(self) -> list[Trial]:
        if trials := self.load():
            for trial, scores in zip(trials, decode_entry(self._run.store.content(self._checked_key)), strict=True):
                trial.scores = {name: Score(*fields) for name, fields in scores.items()}
        return trials

    def seal(self, trials: list[Trial]) -> None:
        """Write its rows. The answers go last, as the sign that the shard is sealed."""
        rows = table_rows(self._run.plan, self._ref.system, trials, self._run.scorers)
        if details := detail_rows(rows[0]):
            self._objects.write(self._details_key, ANSWER_DETAILS.parquet(details))
        for part in (1, 0):
            self._objects.write(self._keys[part], self._tables[part].parquet(rows[part]))
        self.journal.discard()


def count_answered(run: RunSpec, system: str) -> int:
    """The answers that an interrupted run need not ask for again."""
    stored = (StoredShard(run, ref) for ref in shards_of(run) if ref.system == system)
    return sum(shard.size - sum(trial.answer is None for trial in shard.load(with_errors=False)) for shard in stored)


def served_so_far(run: RunSpec, system: str) -> list[str]:
    """The served models of the answers that an unpublished run has."""
    served = set(run.record().read(ANSWERS, ["served_model"], system, IS_FINAL)["served_model"])
    for ref in shards_of(run):
        entries = StoredShard(run, ref).journal.entries() if ref.system == system else ()
        served |= {entry["answer"]["served_model"] for entry in entries if "answer" in entry}
    return sorted(served - {None})
