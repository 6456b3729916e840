"""When stored answers may be used again: `--resume` and `--rescore`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import orjson

from assay.core.answers import Answer
from assay.core.errors import InputError, listed
from assay.core.hashing import digest, new_id
from assay.core.masking import mask
from assay.evals.cases.case import Case
from assay.evals.fingerprints import scorer_part, system_part
from assay.evals.sources import WRITTEN, Sources
from assay.evals.usercode.project_files import changed_files
from assay.results.record.plan import Plan
from assay.results.record.stored import (
    LATEST,
    StoredRun,
    clear_work,
    find_run,
    jobs_folder,
    list_runs,
    published,
    unfinished,
    work_folder,
)
from assay.store.store import Store
from assay.store.tables import ANSWERS

Opened = dict[str, dict[str, str]]


@dataclass(frozen=True)
class Resumable:
    plan: Plan
    # Set where the run ended with results missing, so that a new run must go on from its rows.
    source: StoredRun | None = None
    is_finished: bool = False

    def continued(self, now: Plan) -> Plan:
        """The old plan's identity and shards, with today's config: the gate and the limits may have changed."""
        old = self.plan
        kept = ["cases_per_shard", "seed", "is_breadth_first", "is_race", "trigger", "git_commit", "systems"]
        kept += ["paid_by", "reuses_judgements"]
        if not (now.baseline or now.no_baseline):
            kept += ["baseline", "no_baseline"]
        changes: dict[str, object]
        if self.source:
            changes = {"run_id": _successor_id(old.run_id), "reused_from": old.run_id}
            changes["first_started_at"] = old.first_started_at or old.started_at
        else:
            changes, kept = {}, [*kept, "run_id", "started_at", "first_started_at", "reused_from"]
        kept_values = {name: getattr(old, name) for name in kept}
        return now.model_copy(update=kept_values | changes | {"opened": merged([old.opened, now.opened])})


def _successor_id(run_id: str) -> str:
    # Derived, so that two resumes of one run meet at the same lease and only one of them pays.
    return digest(run_id, "resumed", length=12)


def find_resumable(store: Store, eval_name: str, name: str) -> Resumable | None:
    """None where the eval has no run at all, as when the first was killed before it had a plan."""
    under_way = _under_way(store, eval_name)
    if name == LATEST:
        if not (run_id := _latest(store, eval_name, under_way)):
            return None
    else:
        matching = [run_id for run_id in under_way if run_id.startswith(name)]
        run_id = matching[0] if len(matching) == 1 else find_run(store, name).plan.run_id
    resumable = _follow(store, run_id, under_way)
    if resumable.plan.eval != eval_name:
        raise InputError(f'Run {run_id} belongs to the eval "{resumable.plan.eval}". Resume it with that eval.')
    if name == LATEST and resumable.is_finished and run_id not in under_way:
        # Repeating its verdict would let a script that always resumes pass without asking anything.
        raise InputError(f"There is nothing to resume: the last run has its verdict. See it with: assay show {run_id}")
    return resumable


def _latest(store: Store, eval_name: str, under_way: dict[str, Plan]) -> str | None:
    plans = [*under_way.values(), *(StoredRun(store, entry).plan for entry in list_runs(store, eval_name)[-1:])]
    return max(plans, key=lambda plan: plan.started_at).run_id if plans else None


def _under_way(store: Store, eval_name: str) -> dict[str, Plan]:
    return {plan.run_id: plan for plan in unfinished(store) if plan.eval == eval_name}


def _follow(store: Store, run_id: str, under_way: dict[str, Plan]) -> Resumable:
    ended = published(store, run_id)
    if ended is None:
        plan = under_way[run_id]
        return Resumable(plan.model_copy(update={"opened": stored_opened(store, plan)}))
    if run_id in under_way:
        clear_work(store, run_id)
    summary = ended.summary
    if summary.verdict != "incomplete" and not any(system.causes for system in summary.systems.values()):
        return Resumable(ended.plan, is_finished=True)
    successor = _successor_id(run_id)
    if successor in under_way or published(store, successor):
        return _follow(store, successor, under_way)
    return Resumable(ended.plan, source=ended)


def require_nothing_to_resume(store: Store, now: Plan) -> None:
    """`--reuse` reads finished runs only, and would pay again for the answers and batch jobs of an interrupted one."""
    under_way = _under_way(store, now.eval)
    resumable = (run_id := _latest(store, now.eval, under_way)) and _follow(store, run_id, under_way)
    if not resumable or resumable.is_finished or resumable.source:
        return
    if not _changes(old := resumable.plan, now):
        raise InputError(
            f"Run {old.run_id} has not ended, and --reuse would pay again for what it has asked. "
            f"Finish it with --resume {old.run_id}, or leave out --reuse."
        )


def pending_batches(store: Store, eval_name: str) -> list[str]:
    """A notice for each unfinished run that has submitted a batch job, which a new run would pay for again."""
    return [
        f"Run {run_id} has batch jobs that are paid for and not collected. --resume {run_id} would pick them up."
        for run_id in _under_way(store, eval_name)
        if store.objects.list(jobs_folder(run_id))
    ]


def _changes(old: Plan, now: Plan) -> list[str]:
    changes = ["the set"] if old.set.version != now.set.version else []
    changes += (
        ["the choice of cases"]
        if (old.tags, old.case_ids, old.holdout) != (now.tags, now.case_ids, now.holdout)
        else []
    )
    for name in old.systems | now.systems:
        if (why := _system_change(old, now, name)) is not None:
            changes.append(f'the system "{name}"' + f" ({why})" * bool(why))
    for name in old.scorers | now.scorers:
        files = _changed_files(old, now, scorer_part(name))
        if files or old.scorers.get(name) != now.scorers.get(name):
            changes.append(f'the scorer "{name}"' + f" ({listed(files)})" * bool(files))
    return changes


def require_unchanged(old: Plan, now: Plan) -> None:
    if changes := _changes(old, now):
        raise InputError(
            f"Run {old.run_id} can't be resumed, since {listed(changes)} changed after it began. Undo that, or start "
            "a new run without --resume. (--rescore puts new scorers to a finished run's answers.)"
        )


def _system_change(old: Plan, now: Plan, name: str) -> str | None:
    """What differs in a system, as far as that can be named. None if nothing does."""
    before, after = old.systems.get(name), now.systems.get(name)
    if not (before and after):
        return ""
    what = [key for key in before.config | after.config if before.config.get(key) != after.config.get(key)]
    what += [
        key for key in before.files | after.files if mask(before.files.get(key, "")) != mask(after.files.get(key, ""))
    ]
    if (before.fingerprint, before.trials) != (after.fingerprint, after.trials):
        return listed(what)
    if now.is_rescore:
        return None
    if files := _changed_files(old, now, system_part(name)):
        return listed(files)
    # The commit is all that there is to go by for a service.
    commits = {commit and commit.removesuffix("-dirty") for commit in (old.git_commit, now.git_commit)}
    return "the git commit" if before.is_opaque and len(commits - {None}) > 1 else None


def _changed_files(old: Plan, now: Plan, part: str) -> list[str]:
    return changed_files(old.opened.get(part, {}), now.opened.get(part, {}), Path(now.folder))


def require_same_model(system: str, kept: list[str], answer: Answer) -> None:
    """Refuse to go on with a resumed run once a model answers that gave none of its kept answers."""
    if kept and answer.served_model and answer.served_model not in kept:
        raise InputError(
            f'The run can\'t be resumed, since the served model of "{system}" changed: {listed(kept)} gave its '
            f"answers so far, and {answer.served_model} answers now. Start a new run without --resume."
        )


def require_same_inputs(source: StoredRun, cases: Sequence[Case]) -> None:
    if source.summary.stopped_early:
        raise InputError(f"Run {source.plan.run_id} stopped early, so it lacks answers. Rescore a full run.")
    answered = set(source.read(ANSWERS, ["case_id"], next(iter(source.plan.systems)))["case_id"])
    before = source.case_set.by_id
    if changed := [case.id for case in cases if case.id not in answered or before[case.id].asked() != case.asked()]:
        raise InputError(
            f"Run {source.plan.run_id} has no answer to the present input of {listed(changed)}: "
            "they are new, or their input or variables changed. Run without --rescore."
        )


def opened_by(news: Iterable[tuple[str, str, str]]) -> Opened:
    return merged({part: {name: content}} for part, name, content in news)


def merged(records: Iterable[Mapping[str, Mapping[str, str]]]) -> Opened:
    """A file keeps the first hash that it was seen with, unless the code wrote it."""
    opened: Opened = {}
    for record in records:
        for part, files in record.items():
            own = opened.setdefault(part, {})
            own.update({name: content for name, content in files.items() if name not in own or content == WRITTEN})
    return opened


def stored_opened(store: Store, plan: Plan) -> Opened:
    """All that any process of an unpublished run has noted."""
    files = store.objects.list(f"{work_folder(plan.run_id)}/opened")
    return merged([plan.opened, *(orjson.loads(store.content(*file)) for file in files.items())])


class OpenedFiles:
    """Stores what this process's code has opened since the last time."""

    def __init__(self, store: Store, plan: Plan, sources: Sources) -> None:
        self._store, self._folder, self._sources = store, f"{work_folder(plan.run_id)}/opened", sources
        self._saved = 0

    @property
    def has_news(self) -> bool:
        return len(self._sources.news) > self._saved

    def save(self) -> None:
        if news := self._sources.news[self._saved :]:
            self._store.objects.write(f"{self._folder}/{new_id()}.json", orjson.dumps(opened_by(news)))
            self._saved += len(news)
