"""`--reuse` and `--rescore`: finding the answers and judgements of earlier runs that still hold."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import orjson
import polars as pl

from assay.core.answers import Answer
from assay.core.errors import InputError
from assay.core.hashing import digest
from assay.core.masking import mask
from assay.evals.checking import SPARED
from assay.evals.fingerprints import scorer_part, system_part
from assay.evals.usercode.project_files import changed_files
from assay.results.record.plan import Plan
from assay.results.record.rows import IS_FINAL, WORTH_KEEPING, Entry, entries_from_rows, with_details
from assay.results.record.stored import StoredRun, list_runs
from assay.results.run_spec import RunSpec
from assay.runs.resuming import Opened, merged
from assay.store.tables import ANSWER_DETAILS, ANSWERS, SCORES

# How far back it looks.
MOST_RUNS = 50
_KEY = ["case_id", "trial"]


def judged_mark(answer: Answer) -> str:
    """A hash of all of an answer that the judge gets to see."""
    seen = answer.status, answer.output, answer.context, answer.tool_calls, answer.messages, answer.state
    return digest(mask(orjson.dumps(seen).decode()))


def entries_of(
    source: StoredRun, system: str, pick: Callable[[pl.DataFrame], pl.DataFrame], scores: pl.DataFrame
) -> Iterator[Entry]:
    """The stored answers that `pick` keeps, each with those of `scores` that are its own."""
    details = source.read(ANSWER_DETAILS, None, system)
    for group in source.store.row_groups(source.files(ANSWERS, system)):
        answers = with_details(pick(pl.DataFrame(group)), details)
        # The answer and its judgement were paid for in an earlier run.
        answers = answers.with_columns(pl.col("reused_from").fill_null(source.plan.run_id), judge_cost=pl.lit(None))
        yield from entries_from_rows(answers, scores.join(answers.select("case_id"), on="case_id", how="semi"))


def _only(wanted: pl.DataFrame) -> Callable[[pl.DataFrame], pl.DataFrame]:
    return lambda answers: answers.join(wanted, on=_KEY, how="semi")


@dataclass
class _Taken:
    source: StoredRun
    # Its name in that run.
    system: str
    rows: pl.DataFrame


class Reuse:
    def __init__(self, run: RunSpec, rescored: StoredRun | None) -> None:
        """A rescore has its answers, and looks only for judgements."""
        self._run, self._rescored = run, rescored
        self._entries = list_runs(run.store, run.plan.eval)[-MOST_RUNS:][::-1]
        self._loaded: dict[str, StoredRun] = {}
        self._taken = {name: list(self._find(name)) for name in run.live_systems}

    def _sources(self) -> Iterator[StoredRun]:
        """The newest first."""
        for entry in self._entries:
            if entry.run_id not in self._loaded:
                self._loaded[entry.run_id] = StoredRun(self._run.store, entry)
            yield self._loaded[entry.run_id]

    def _find(self, name: str) -> Iterator[_Taken]:
        plan, system = self._run.plan, self._run.plan.systems[name]
        if system.is_opaque and "version" not in system.config:
            raise InputError(
                f"--reuse: assay can't see inside the system \"{name}\", so it can't tell whether it has changed. "
                "Give it a `version`, and raise that with each change."
            )
        ids = pl.DataFrame({"case_id": [case.id for case in self._run.cases]})
        lacking = ids.join(pl.DataFrame({"trial": range(system.trials)}), how="cross")
        for source in self._sources():
            same = [key for key, each in source.plan.systems.items() if each.fingerprint == system.fingerprint]
            # Two systems may be set up alike, to show the noise between them.
            theirs = name if name in same else next((key for key in same if key not in plan.systems), None)
            if theirs is None or self._has_changed(source.plan, system_part(theirs), system_part(name)):
                continue
            rows = source.read(ANSWERS, [*_KEY, "reused_from"], theirs, IS_FINAL).join(lacking, on=_KEY, how="semi")
            if rows.height and (rows := rows.filter(self._is_unchanged(source, as_asked=True))).height:
                yield _Taken(source, theirs, rows)
                if (lacking := lacking.join(rows, on=_KEY, how="anti")).is_empty():
                    return

    def _has_changed(self, then: Plan, their_part: str, part: str) -> bool:
        plan = self._run.plan
        return bool(changed_files(then.opened.get(their_part, {}), plan.opened.get(part, {}), Path(plan.folder)))

    def _is_unchanged(self, source: StoredRun, *, as_asked: bool) -> pl.Expr:
        """A system sees only what a case asks. The judge also sees what it expects."""
        now = self._run.case_set
        if source.plan.set.version == now.version:
            return pl.lit(True)
        then = source.case_set
        same = [
            key
            for key in then.hashes.keys() & now.hashes.keys()
            if then.hashes[key] == now.hashes[key]
            or (
                then.by_id[key].asked() == now.by_id[key].asked()
                if as_asked
                else then.by_id[key].judged() == now.by_id[key].judged()
            )
        ]
        return pl.col("case_id").is_in(pl.Series(same, dtype=pl.String).implode())

    def count(self, system: str) -> int:
        return sum(taken.rows.height for taken in self._taken.get(system, ()))

    @cached_property
    def paid_by(self) -> dict[str, datetime]:
        return {
            run_id or plan.run_id: plan.paid_by.get(run_id) or plan.first_started_at or plan.started_at
            for each in self._taken.values()
            for taken in each
            for plan in [taken.source.plan]
            for run_id in taken.rows["reused_from"].unique()
        }

    @property
    def opened(self) -> Opened:
        """The files that the reused answers rest on are this run's too."""
        return merged(
            {system_part(name): taken.source.plan.opened.get(system_part(taken.system), {})}
            for name, each in self._taken.items()
            for taken in each
        )

    def answers(self, system: str) -> Iterator[Entry]:
        for taken in self._taken.get(system, ()):
            yield from entries_of(taken.source, taken.system, _only(taken.rows), pl.DataFrame(schema=SCORES.types))

    def judgements(self, system: str) -> Iterator[Entry]:
        """Offers, each for whichever answer to its case has its mark. The newest come first."""
        run, plan = self._run, self._run.plan
        if not (run.eval.judge and run.eval.judge.model):
            return
        # A run of the whole set ends the search, unless answers come from further back.
        needed = {taken.source.plan.run_id for taken in self._taken.get(system, ())}
        needed |= {self._rescored.plan.run_id} if self._rescored else set()
        lacking = {case.id for case in run.cases}
        for source in self._sources():
            if not (lacking or needed):
                return
            is_needed, then = source.plan.run_id in needed, source.plan
            needed.discard(then.run_id)
            names = [
                name
                for name in run.criteria
                if then.scorers.get(name) == plan.scorers[name]
                and not self._has_changed(then, *[scorer_part(name)] * 2)
            ]
            if not (names and then.judge_server == plan.judge_server and (lacking or is_needed)):
                continue
            for theirs in [system] if system in then.systems else then.systems:
                is_wanted = WORTH_KEEPING & pl.col("scorer").is_in(names) & ~pl.col("reason").str.ends_with(SPARED)
                scores = source.read(SCORES, None, theirs, is_wanted).filter(self._is_unchanged(source, as_asked=False))
                lacking -= set(source.read(ANSWERS, ["case_id"], theirs)["case_id"])
                for entry in entries_of(source, theirs, _only(scores.select(_KEY)), scores):
                    offer = {"of": judged_mark(Answer(**entry["answer"])), "judgement": entry["judgement"]}
                    yield (
                        {key: entry[key] for key in _KEY}
                        | offer
                        | {"judged_in": entry["answer"]["judged_in"] or then.run_id}
                    )
