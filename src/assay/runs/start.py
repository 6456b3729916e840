"""Starting a run: its lease, the answers that it already has, and its plan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import polars as pl

from assay.runs.catalog import StoredRun, clear_work, plan_key, published
from assay.runs.publishing import is_sealed
from assay.runs.rows import IS_FINAL, WORTH_KEEPING, Entry, entries_from_rows
from assay.runs.run import Run, Shard
from assay.runs.shard_work import journal_of, served_so_far
from assay.store.journal import encode_entry
from assay.store.tables import ANSWERS, CONFIRMATION_ANSWERS, CONFIRMATION_SCORES, SCORES
from assay.systems.recorded import RecordedSystem

MOST_BUFFERED_BYTES = 16_000_000


def start(run: Run) -> None:
    if run.is_published:
        run.has_verdict = True
        return
    run.store.set_up()
    run.lease.take()
    # Another resume may have finished it while this one was validating.
    if run.request.resume and published(run.store, run.plan.run_id):
        run.lease.stop_renewing()
        clear_work(run.store, run.plan.run_id)
        run.is_published = run.has_verdict = True
        return
    # The plan is saved last, so a run that can be resumed has all its seeds.
    if not run.store.objects.exists(plan_key(run.plan.run_id)):
        for name in run.plan.systems:
            _seed(run, name, _reused(run, run.source, name) if run.source else _recorded(run, name))
            if run.source and run.request.resume:
                _seed_further_trials(run, run.source, name)
    for name in run.live_systems if run.request.resume else ():
        run.plan.systems[name].served_models = served_so_far(run, name)
    run.save_plan()
    run.is_started, run.has_verdict = True, bool(run.request.resume) and is_sealed(run)
    run.progress.total = sum(shard.size for shard in run.shards)


def _recorded(run: Run, name: str) -> Iterator[Entry]:
    system = run.eval.systems[name]
    for case_id, trial, answer in system.answers() if isinstance(system, RecordedSystem) else ():
        yield {"case_id": case_id, "trial": trial, "answer": answer}


def _reused(run: Run, source: StoredRun, name: str) -> Iterator[Entry]:
    # A rescore asks the judge afresh, and people's labels may have been corrected.
    keeps_judgements = bool(run.request.resume and run.eval.judge and run.eval.judge.model)
    scores = source.read(SCORES, None, name, WORTH_KEEPING & pl.lit(keeps_judgements))
    for group in run.store.row_groups(source.files(ANSWERS, name)):
        answers = pl.DataFrame(group).with_columns(reused_from=pl.lit(source.plan.run_id))
        # It was paid for in the earlier run.
        answers = answers.with_columns(judge_cost=pl.lit(None))
        if not run.plan.is_rescore:
            answers = answers.filter(IS_FINAL)
        elif run.request.rescore:
            # Nothing is asked again, so an error keeps its cause.
            answers = answers.with_columns(error=f"in run {source.plan.run_id}: " + pl.col("error"))
        yield from entries_from_rows(answers, scores.join(answers.select("case_id"), on="case_id", how="semi"))
    if not run.plan.is_rescore:
        # Errors are not carried over, and a recorded one has no other way back in.
        yield from (entry for entry in _recorded(run, name) if entry["answer"].status == "error")


def _seed_further_trials(run: Run, source: StoredRun, name: str) -> None:
    answers = source.read(CONFIRMATION_ANSWERS, None, name, IS_FINAL)
    answers = answers.with_columns(reused_from=pl.lit(source.plan.run_id), judge_cost=pl.lit(None))
    if entries := list(entries_from_rows(answers, source.read(CONFIRMATION_SCORES, None, name, WORTH_KEEPING))):
        journal_of(run, Shard(name, 0, [], range(0), is_confirmation=True)).write_lines(map(encode_entry, entries))


def _seed(run: Run, system: str, entries: Iterable[Entry]) -> None:
    shards = {shard.number: shard for shard in run.shards if shard.system == system}
    number_of = {case.id: number for number, shard in shards.items() for case in shard.cases}
    lines: dict[int, list[bytes]] = defaultdict(list)

    def flush() -> None:
        while lines:
            number, buffered = lines.popitem()
            journal_of(run, shards[number]).write_lines(buffered)

    size = 0
    for entry in entries:
        if (number := number_of.get(entry["case_id"])) is not None:
            lines[number].append(line := encode_entry(entry))
            if (size := size + len(line)) > MOST_BUFFERED_BYTES:
                flush()
                size = 0
    flush()
