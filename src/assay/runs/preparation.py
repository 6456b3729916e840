"""From a request to a run that is ready to start. All that can be refused is refused here, before anything is spent."""

import random
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import orjson
import polars as pl

from assay.core.errors import AssayError, InputError, suggest
from assay.core.hashing import new_id
from assay.core.masking import mask, unmask
from assay.core.metrics import OVER_REPEATS
from assay.evals.admission import admit, read_eval_set
from assay.evals.cases.sets import CaseSet
from assay.evals.cases.versions import load_version
from assay.evals.fingerprints import SystemPlan, bind_scorers, bind_system, judge_server, system_part
from assay.evals.loading import EvalFile, EvalSource, load_eval
from assay.evals.scorer import metrics_of
from assay.evals.sources import Sources
from assay.results.compare.pinning import baseline_for
from assay.results.record.plan import Plan, SetFacts
from assay.results.record.stored import LATEST, StoredRun, find_run, plan_key
from assay.results.run_spec import RunSpec, select_cases
from assay.runs.origin import git_commit, git_origin, require_own_name
from assay.runs.request import RunRequest
from assay.runs.resuming import (
    find_resumable,
    merged,
    opened_by,
    pending_batches,
    require_nothing_to_resume,
    require_same_inputs,
    require_unchanged,
)
from assay.runs.reuse import Reuse
from assay.runs.validation import validate
from assay.store.store import Store
from assay.store.tables import ANSWERS

SMALLEST_SHARD, LARGEST_SHARD = 100, 1000
# Between two looks at whether a run may stop.
CASES_PER_LOOK = 25
# Bounds the answers in memory at once, however many systems there are.
MOST_OPEN_ANSWERS = 10_000


class Prepared:
    """A run that is ready to start. `source` is the published run whose answers it starts from."""

    def __init__(
        self, spec: RunSpec, source: StoredRun | None = None, notices: Sequence[str] = (), *, is_finished: bool = False
    ) -> None:
        self.spec, self.source, self.notices, self.is_finished = spec, source, notices, is_finished
        self.reuse: Reuse | None = None


def prepare(request: RunRequest, source: EvalSource | None = None, *, dry: bool = False) -> Prepared:
    """`source` is an eval that exists only in memory. A dry run leaves the store and the baseline as they are."""
    if request.resume and request.rescore:
        raise InputError("--resume and --rescore can't be combined. An interrupted rescore goes on with --resume.")
    if request.reuse and (request.resume or request.rescore):
        raise InputError("--reuse starts a new run, and --resume and --rescore reuse what they can. Leave it out.")
    file = load_eval(request.eval if source is None else source)
    with ExitStack() as on_refusal:
        on_refusal.push(file.sources.resources)
        run = _prepare(request, file, dry=dry)
        if not dry:
            on_refusal.pop_all()
    return run


def _prepare(request: RunRequest, file: EvalFile, *, dry: bool) -> Prepared:
    store = Store(request.store)
    case_set = read_eval_set(file)
    notices = []
    resumed = find_resumable(store, file.eval.name, request.resume) if request.resume else None
    if request.resume and not resumed:
        notices.append("There is nothing to resume, so this is a new run.")
    if resumed and resumed.is_finished:
        notices.append(f"Run {resumed.plan.run_id} was already complete. This is its verdict as it was then.")
    rescored = find_run(store, request.rescore, file.eval.name) if request.rescore else None
    if request.failed:
        request = request.model_copy(update={"cases": [*request.cases, *_failed_cases(store, file, case_set, request)]})
    plan = _plan(request, file, case_set, resumed.plan if resumed else rescored.plan if rescored else None)
    run_source = rescored
    if resumed or rescored or request.reuse or request.workers > 1 or request.dask:
        _learn_secrets(file, case_set)
    if resumed:
        require_unchanged(resumed.plan, plan)
        plan, run_source = resumed.continued(plan), resumed.source
    run = RunSpec(plan, store, file, case_set)
    if rescored:
        require_same_inputs(rescored, run.cases)
    require_own_name(store, file, case_set, plan)
    validate(run, request)
    if request.reuse:
        require_nothing_to_resume(store, plan)
    if not resumed and any(model.batch for model in run.models):
        notices += pending_batches(store, plan.eval)
    reuse = Reuse(run, rescored) if request.reuse or rescored else None
    if reuse:
        paid_by = {rescored.plan.run_id: rescored.plan.oldest_answers} if rescored else reuse.paid_by
        more = {"paid_by": paid_by, "reuses_judgements": True, "opened": merged([plan.opened, reuse.opened])}
        plan = plan.model_copy(update=more)
    baseline, save_amendment = baseline_for(store, file, case_set, plan, request.amend)
    number = 0 if dry else admit(store, file, case_set).number
    if not dry:
        save_amendment()
    settled = {
        "set": plan.set.model_copy(update={"number": number}),
        "baseline": baseline and plan.baseline and baseline.run_id,
    }
    run = RunSpec(plan.model_copy(update=settled | {"is_resumed": bool(resumed)}), store, file, case_set, baseline)
    prepared = Prepared(run, run_source, notices + case_set.notices, is_finished=bool(resumed and resumed.is_finished))
    prepared.reuse = reuse
    return prepared


def _failed_cases(store: Store, file: EvalFile, case_set: CaseSet, request: RunRequest) -> list[str]:
    """Those that failed or lacked a result in the latest run, and that the set still has."""
    latest = find_run(store, LATEST, file.eval.name)
    is_open = pl.col("outcome").is_in(["fail", "missing"]) & (
        pl.col("system").is_in(request.systems) | (not request.systems)
    )
    found = latest.read(ANSWERS, ["case_id"], where=is_open)["case_id"].unique()
    cases = [case for key in found if (case := case_set.by_id.get(key)) and (request.holdout or case.split == "dev")]
    if not cases and case_set.by_id.keys() & set(found):
        raise InputError(f"--failed: only holdout cases failed in the latest run, {latest.plan.run_id}. Add --holdout.")
    if not cases:
        raise InputError(f"--failed: no case failed in the latest run, {latest.plan.run_id}. Leave the option out.")
    return [case.id for case in cases]


def _chosen_ids(request: RunRequest, case_set: CaseSet, earlier: Plan | None, *, holdout: bool) -> list[str]:
    for key in request.cases:
        if key not in case_set.by_id:
            raise InputError(f'--case: no case has the id "{key}". {suggest(key, case_set.by_id)}')
        if case_set.by_id[key].split == "holdout" and not holdout:
            raise InputError(f'--case: "{key}" is a holdout case. Add --holdout to run it.')
    return sorted(case_set.by_id.keys() & (request.cases or (earlier.case_ids if earlier else [])))


def prepare_in_worker(store: Store, run_id: str, code_folder: str | None = None) -> Prepared:
    """The run as its plan describes it, with nothing from the caller's memory and no template from its disk."""
    plan = Plan.model_validate_json(store.objects.read(plan_key(run_id)) or b"")
    texts = {name: unmask(text) for name, text in plan.texts.items()}
    config = orjson.loads(unmask(orjson.dumps(plan.config).decode()))
    file = load_eval(config, Sources(Path(code_folder or plan.folder), texts))
    run = RunSpec(plan, store, file, load_version(store, plan.set.version))
    # Fingerprints that hold addresses may differ here, but the code must be the caller's.
    for name in run.live_systems:
        files, planned = bind_system(file, name, run.case_set.cases).files, plan.systems[name].files
        if any(content != planned.get(key, content) for key, content in files.items() if key not in texts):
            raise AssayError(f"A worker has other code for {name} than this machine. Install the same version there.")
    bind_scorers(file, run.case_set.cases)
    return Prepared(run)


def _learn_secrets(file: EvalFile, case_set: CaseSet) -> None:
    """Stored cases and templates are read back, which needs the key-shaped text in them that masking replaced."""
    for part in [file.stored, *file.sources.stored.values(), *(case.record() for case in case_set.cases)]:
        mask(part if isinstance(part, str) else orjson.dumps(part).decode())


def _plan(request: RunRequest, file: EvalFile, case_set: CaseSet, earlier: Plan | None) -> Plan:
    """What the request leaves open is as it was in the run that is resumed or rescored."""
    is_rescore = bool(request.rescore or (earlier and earlier.is_rescore))
    try:
        tags = sorted(map(case_set.tag, request.tags or (earlier.tags if earlier else [])))
    except InputError as error:
        raise InputError(f"--tag: {error}") from None
    holdout = request.holdout or bool(earlier and earlier.holdout)
    case_ids = _chosen_ids(request, case_set, earlier, holdout=holdout)
    cases = select_cases(case_set, tags, case_ids, holdout)
    if not cases:
        raise InputError("No case is selected. If those that match are holdout cases, add --holdout to run them.")
    systems = _systems(request, file, case_set, earlier, is_rescore)
    scorers = bind_scorers(file, case_set.cases)
    opened = earlier.opened if earlier and is_rescore else {}
    of_systems = {part: opened[part] for part in map(system_part, systems) if part in opened}
    trials = max(system.trials for system in systems.values())
    # A small run gets small shards, so that long answers don't pile up in memory and the judge starts early.
    largest = min(LARGEST_SHARD, MOST_OPEN_ANSWERS // len(systems))
    may_stop = request.stop_early or request.race
    # A figure over repeats needs all the trials of the cases that have been run.
    over_repeats = any(
        OVER_REPEATS.fullmatch(name) or name in ("pass_all", "pass_any", "unstable") for name in file.eval.gate
    )
    answers_per_shard = max(SMALLEST_SHARD, min(len(cases) * trials // 20, largest))
    return Plan(
        run_id=new_id(),
        eval=file.eval.name,
        path=str(file.path) if file.path else None,
        folder=str(file.sources.folder),
        started_at=datetime.now(UTC),
        trigger=request.trigger,
        git_commit=earlier.git_commit if earlier and is_rescore else git_commit(file.sources.folder),
        origin=file.path and git_origin(file.path),
        config=file.stored,
        texts=file.sources.stored,
        set=SetFacts(version=case_set.version, number=0, cases=len(case_set.cases)),
        systems=systems,
        scorers=scorers,
        metrics=metrics_of(file.eval.scorers),
        tags=tags,
        case_ids=case_ids,
        holdout=holdout,
        baseline=request.baseline,
        no_baseline=request.no_baseline,
        cases_per_shard=CASES_PER_LOOK if may_stop else max(1, answers_per_shard // trials),
        seed=random.SystemRandom().getrandbits(32) if may_stop else None,
        is_breadth_first=may_stop and not over_repeats,
        is_race=request.race,
        judge_server=judge_server(file),
        reused_from=earlier.run_id if earlier and request.rescore else None,
        is_rescore=is_rescore,
        opened=opened_by(file.sources.news) | of_systems,
    )


def _systems(
    request: RunRequest, file: EvalFile, case_set: CaseSet, earlier: Plan | None, is_rescore: bool
) -> dict[str, SystemPlan]:
    known = earlier.systems if earlier and is_rescore else file.eval.systems
    wanted = request.systems or list(earlier.systems if earlier else known)
    for name in wanted:
        if name not in known:
            raise InputError(f'There is no system "{name}" to run. {suggest(name, known)}')
    names = [name for name in known if name in wanted]
    if earlier and is_rescore:
        return {name: earlier.systems[name] for name in names}
    return {name: bind_system(file, name, case_set.cases) for name in names}
