"""From a request to a run that is ready to start. All that can be refused is refused here, before anything is spent."""

import random
from contextlib import ExitStack
from datetime import UTC, datetime

import orjson

from assay.cases.admission import admit, read_eval_set
from assay.cases.sets import CaseSet
from assay.compare.pinning import baseline_for
from assay.config.loading import EvalFile, EvalSource, load_eval
from assay.errors import InputError, suggest
from assay.hashing import new_id
from assay.masking import mask
from assay.runs.binding import bind_scorers, bind_system
from assay.runs.catalog import find_run
from assay.runs.opened_files import opened_by
from assay.runs.origin import git_commit, git_origin, require_own_name
from assay.runs.plan import Plan, SetFacts, SystemPlan, system_part
from assay.runs.request import RunRequest
from assay.runs.reuse import find_resumable, require_same_inputs, require_unchanged
from assay.runs.run import Run, select_cases
from assay.runs.validation import validate
from assay.store.store import Store

SMALLEST_SHARD, LARGEST_SHARD = 100, 1000
# Bounds the answers in memory at once, however many systems there are.
MOST_OPEN_ANSWERS = 10_000


def prepare(request: RunRequest, source: EvalSource | None = None, *, dry: bool = False) -> Run:
    """`source` is an eval that exists only in memory. A dry run leaves the store and the baseline as they are."""
    if request.resume and request.rescore:
        raise InputError("--resume and --rescore can't be combined. An interrupted rescore goes on with --resume.")
    file = load_eval(request.eval if source is None else source)
    with ExitStack() as on_refusal:
        on_refusal.push(file.sources.resources)
        run = _prepare(request, file, dry=dry)
        if not dry:
            on_refusal.pop_all()
    return run


def _prepare(request: RunRequest, file: EvalFile, *, dry: bool) -> Run:
    store = Store(request.store)
    request = request.model_copy(update={"store": store.uri})
    case_set = read_eval_set(file)
    notices = []
    resumed = find_resumable(store, file.eval.name, request.resume) if request.resume else None
    if request.resume and not resumed:
        notices.append("There is nothing to resume, so this is a new run.")
    if resumed and resumed.is_finished:
        notices.append(f"Run {resumed.plan.run_id} was already complete. This is its verdict as it was then.")
    rescored = find_run(store, request.rescore, file.eval.name) if request.rescore else None
    plan = _plan(request, file, case_set, resumed.plan if resumed else rescored.plan if rescored else None)
    run_source = rescored
    if resumed or rescored or request.workers > 1 or request.dask:
        _learn_secrets(file, case_set)
    if resumed:
        require_unchanged(resumed.plan, plan)
        plan, run_source = resumed.continued(plan), resumed.source
    run = Run(request, store, file, case_set, plan)
    run.source, run.is_published = run_source, bool(resumed and resumed.is_finished)
    if rescored:
        require_same_inputs(rescored, run.cases)
    require_own_name(store, file, case_set, plan)
    validate(run)
    run.baseline, save_amendment = baseline_for(store, file, case_set, plan, request.amend)
    if not dry:
        plan.set.number = admit(store, file, case_set).number
        save_amendment()
    run.notices = notices + case_set.notices
    return run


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
    cases = select_cases(case_set, tags, holdout)
    if not cases:
        raise InputError("No case is selected: all that match are holdout cases. Add --holdout to run them.")
    systems = _systems(request, file, case_set, earlier, is_rescore)
    scorers = bind_scorers(file, case_set.cases)
    opened = earlier.opened if earlier and is_rescore else {}
    of_systems = {part: opened[part] for part in map(system_part, systems) if part in opened}
    trials = max(system.trials for system in systems.values())
    # A small run gets small shards, so that long answers don't pile up in memory and the judge starts early.
    largest = SMALLEST_SHARD if request.stop_early else min(LARGEST_SHARD, MOST_OPEN_ANSWERS // len(systems))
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
        tags=tags,
        holdout=holdout,
        baseline=request.baseline,
        no_baseline=request.no_baseline,
        cases_per_shard=max(1, answers_per_shard // trials),
        seed=random.SystemRandom().getrandbits(32) if request.stop_early else None,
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
