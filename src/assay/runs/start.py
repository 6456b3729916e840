"""Starting a run: its lease, the answers that it already has, and its plan."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import polars as pl

from assay.evals.systems.recorded import RecordedSystem
from assay.results.record.rows import IS_FINAL, WORTH_KEEPING, Entry, entries_from_rows
from assay.results.record.stored import StoredRun, plan_key, published
from assay.results.run_spec import RunSpec
from assay.runs.publishing import has_sealed_verdict
from assay.runs.reuse import entries_of
from assay.runs.run import LiveRun
from assay.runs.shards import RunRef, StoredShard, further_shard, served_so_far, shards_of
from assay.store.journal import encode_entry
from assay.store.tables import CONFIRMATION_ANSWERS, CONFIRMATION_SCORES, SCORES

MOST_BUFFERED_BYTES = 16_000_000


def start(live: LiveRun) -> RunRef:
    """Take the run's lease, and store its plan and the answers that it already has."""
    run, source = live.spec, live.prepared.source
    plan, store = run.plan, run.store
    if not live.prepared.is_finished:
        store.set_up()
        live.resources.enter_context(live.lease)
    # Another resume may have finished it while this one was validating.
    if live.prepared.is_finished or (plan.is_resumed and published(store, plan.run_id)):
        live.is_published = True
        return RunRef(plan.eval, plan.run_id, plan.trust, {}, has_verdict=True)
    # The plan is saved last, so a run that can be resumed has all its seeds.
    reuse = live.prepared.reuse
    for name in () if store.objects.exists(plan_key(plan.run_id)) else plan.systems:
        _seed(run, name, _reused(run, source, name) if source else _recorded(run, name))
        if reuse:
            _seed(run, name, reuse.answers(name))
            _seed(run, name, reuse.judgements(name), as_offers=True)
        if source and plan.is_resumed:
            _seed_further_trials(run, source, name)
    live.save_plan(plan)
    live.is_started = True
    live.progress.total = len(run.cases) * sum(system.trials for system in plan.systems.values())
    served = {name: served_so_far(run, name) for name in run.live_systems} if plan.is_resumed else {}
    return RunRef(plan.eval, plan.run_id, plan.trust, served, has_verdict=plan.is_resumed and has_sealed_verdict(run))


def _recorded(run: RunSpec, name: str) -> Iterator[Entry]:
    system = run.eval.systems[name]
    for case_id, trial, answer in system.answers() if isinstance(system, RecordedSystem) else ():
        yield {"case_id": case_id, "trial": trial, "answer": answer}


def _reused(run: RunSpec, source: StoredRun, name: str) -> Iterator[Entry]:
    # A rescore is offered the judgements that still hold, and people's labels may have been corrected.
    keeps_judgements = bool(run.plan.is_resumed and run.eval.judge and run.eval.judge.model)
    scores = source.read(SCORES, None, name, WORTH_KEEPING & pl.lit(keeps_judgements))

    def pick(answers: pl.DataFrame) -> pl.DataFrame:
        answers = answers.with_columns(reused_from=pl.lit(source.plan.run_id))
        if not run.plan.is_rescore:
            return answers.filter(IS_FINAL)
        # Nothing is asked again, so an error keeps its cause.
        origin = "" if run.plan.is_resumed else f"in run {source.plan.run_id}: "
        return answers.with_columns(error=origin + pl.col("error"))

    yield from entries_of(source, name, pick, scores)
    if not run.plan.is_rescore:
        # Errors are not carried over, and a recorded one has no other way back in.
        yield from (entry for entry in _recorded(run, name) if entry["answer"].status == "error")


def _seed_further_trials(run: RunSpec, source: StoredRun, name: str) -> None:
    answers = source.with_details(source.read(CONFIRMATION_ANSWERS, None, name, IS_FINAL), name)
    answers = answers.with_columns(reused_from=pl.lit(source.plan.run_id), judge_cost=pl.lit(None))
    if entries := list(entries_from_rows(answers, source.read(CONFIRMATION_SCORES, None, name, WORTH_KEEPING))):
        StoredShard(run, further_shard(run, name, answers["case_id"].to_list())).journal.write_lines(
            map(encode_entry, entries)
        )


def _seed(run: RunSpec, system: str, entries: Iterable[Entry], *, as_offers: bool = False) -> None:
    shards = [StoredShard(run, ref) for ref in shards_of(run) if ref.system == system]
    shards_with: dict[str, list[StoredShard]] = defaultdict(list)
    for shard in shards:
        for case in shard.cases:
            shards_with[case.id].append(shard)
    lines: dict[StoredShard, list[bytes]] = defaultdict(list)

    def flush() -> None:
        while lines:
            shard, buffered = lines.popitem()
            (shard.offers if as_offers else shard.journal).write_lines(buffered)

    size = 0
    for entry in entries:
        for shard in shards_with.get(entry["case_id"], ()):
            if as_offers or entry["trial"] in shard.trial_numbers:
                lines[shard].append(line := encode_entry(entry))
                size += len(line)
        if size > MOST_BUFFERED_BYTES:
            flush()
            size = 0
    flush()
