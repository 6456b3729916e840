"""One shard's trials while they are worked on: loaded from what is stored, and sealed into Parquet."""

from collections.abc import Iterable

import polars as pl

from assay.runs.rows import IS_FINAL, WORTH_KEEPING, Entry, Trial, entries_from_rows, table_rows
from assay.runs.run import Run, Shard
from assay.store.journal import Journal
from assay.store.tables import ANSWERS, CONFIRMATION_ANSWERS, CONFIRMATION_SCORES, SCORES


def _name(run: Run, shard: Shard) -> str:
    return f"{run.plan.file_prefix(shard.system)}{shard.number:06}"


def journal_of(run: Run, shard: Shard) -> Journal:
    kind = "confirmation_journal" if shard.is_confirmation else "journal"
    return Journal(run.store.objects, f"{run.folder}/{kind}/{_name(run, shard)}")


class ShardWork:
    def __init__(self, run: Run, shard: Shard) -> None:
        self.run, self.shard = run, shard
        self.journal = journal_of(run, shard)
        # Empty for a shard that was sealed with nothing missing.
        self.trials: list[Trial] = []
        self._is_loaded = False
        self._tables = (CONFIRMATION_ANSWERS, CONFIRMATION_SCORES) if shard.is_confirmation else (ANSWERS, SCORES)
        self._keys = [f"{run.folder}/{table.name}/{_name(run, shard)}.parquet" for table in self._tables]

    def load(self) -> None:
        if self._is_loaded:
            return
        trials = {(case.id, n): Trial(case, n) for case in self.shard.cases for n in self.shard.trials}
        sealed = self._sealed_entries(len(trials))
        if sealed is not None:
            for entries in (sealed, self.journal.entries()):
                for entry in entries:
                    if trial := trials.get((entry["case_id"], entry["trial"])):
                        trial.restore(entry)
            self.trials = list(trials.values())
        self._is_loaded = True

    def _sealed_entries(self, count: int) -> Iterable[Entry] | None:
        """None where nothing is left to do."""
        objects = self.run.store.objects
        if (sealed := objects.read(self._keys[0])) is None:
            return ()
        answers, scores = pl.read_parquet(sealed), pl.read_parquet(objects.read(self._keys[1]) or b"")
        has_errors = (answers["status"] == "error").any() or (scores["status"] == "error").any()
        if not has_errors and answers.height == count and not self.shard.is_confirmation:
            return None
        return entries_from_rows(answers.filter(IS_FINAL), scores.filter(WORTH_KEEPING))

    def seal(self) -> None:
        """The answers go last, as the sign that the shard is sealed."""
        if self.trials:
            rows = table_rows(self.run.plan, self.shard.system, self.trials, self.run.scorers)
            for part in (1, 0):
                self.run.store.objects.write(self._keys[part], self._tables[part].parquet(rows[part]))
            self.journal.discard()


def count_answered(run: Run, system: str) -> int:
    """The answers that a resumed run need not ask for again."""
    if run.source:
        return run.source.read(ANSWERS, ["case_id"], system, IS_FINAL).height
    count = 0
    for shard in run.shards if run.request.resume else ():
        if shard.system == system:
            work = ShardWork(run, shard)
            work.load()
            count += shard.size - sum(trial.answer is None for trial in work.trials)
    return count


def served_so_far(run: Run, system: str) -> list[str]:
    """The served models of the answers that an unpublished run has."""
    served = set(run.record().read(ANSWERS, ["served_model"], system, IS_FINAL)["served_model"])
    for shard in run.shards:
        entries = journal_of(run, shard).entries() if shard.system == system else ()
        served |= {entry["answer"]["served_model"] for entry in entries if "answer" in entry}
    return sorted(served - {None})
