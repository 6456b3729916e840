"""A run in progress, as one process holds it.

What goes into or out of a task is a plain class: Prefect would walk through every case in a dataclass or a model.
"""

import random
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import orjson

from assay.calls.caller import Budget
from assay.calls.limits import CallLimits
from assay.cases.case import Case
from assay.cases.sets import CaseSet
from assay.cases.versions import load_version
from assay.compare.baseline import Baseline
from assay.config.eval import Eval
from assay.config.loading import EvalFile, load_eval
from assay.errors import AssayError
from assay.judge.criterion import Criterion
from assay.masking import mask, unmask
from assay.runs.binding import bind_scorers, bind_system
from assay.runs.catalog import StoredRun, plan_key
from assay.runs.plan import Plan
from assay.runs.record import RunRecord, work_folder
from assay.runs.request import RunRequest
from assay.scoring import Scorer
from assay.sources import Sources
from assay.store.lease import Lease
from assay.store.store import Store
from assay.systems.base import LiveSystem


class Shard:
    """The unit of work: one system, and some trials of a slice of the cases."""

    def __init__(
        self, system: str, number: int, cases: list[Case], trials: range, *, is_confirmation: bool = False
    ) -> None:
        self.system, self.number, self.cases, self.trials = system, number, cases, trials
        self.is_confirmation = is_confirmation
        self.size = len(cases) * len(trials)


@dataclass
class Progress:
    total: int = 0
    answered: int = 0
    scored: int = 0
    errors: int = 0
    is_calibrating: bool = False


class Run:
    def __init__(self, request: RunRequest, store: Store, file: EvalFile, case_set: CaseSet, plan: Plan) -> None:
        self.request, self.store, self.file, self.case_set, self.plan = request, store, file, case_set, plan
        self.folder = work_folder(plan.run_id)
        self.lease = Lease(store.objects, f"{self.folder}/lease", f"Run {plan.run_id}")
        self.budget = Budget(request.budget, whole=request.budget or 0)
        self.progress = Progress()
        self.baseline: Baseline | None = None
        # The published run whose answers this one starts from.
        self.source: StoredRun | None = None
        self.notices: list[str] = []
        self.is_started = self.has_verdict = self.is_published = self.stopped_early = False

    @property
    def eval(self) -> Eval:
        return self.file.eval

    @cached_property
    def cases(self) -> list[Case]:
        cases = select_cases(self.case_set, self.plan.tags, self.plan.holdout)
        if self.plan.seed is not None:
            random.Random(self.plan.seed).shuffle(cases)
        return cases

    @cached_property
    def scorers(self) -> dict[str, Scorer]:
        return {**self.eval.checks, **self.criteria}

    @cached_property
    def criteria(self) -> dict[str, Criterion]:
        return self.eval.criteria_for(self.case_set.cases)

    @cached_property
    def live_systems(self) -> dict[str, LiveSystem]:
        """Those that this run asks."""
        systems = {} if self.plan.is_rescore else {name: self.eval.systems[name] for name in self.plan.systems}
        return {name: system for name, system in systems.items() if isinstance(system, LiveSystem)}

    @property
    def called(self) -> list[CallLimits]:
        judge = self.eval.judge
        return [*self.live_systems.values(), *([judge] if judge and judge.model else [])]

    @cached_property
    def shards(self) -> list[Shard]:
        size = self.plan.cases_per_shard
        return [
            Shard(name, start // size, self.cases[start : start + size], range(system.trials))
            for start in range(0, len(self.cases), size)
            for name, system in self.plan.systems.items()
        ]

    def record(self) -> RunRecord:
        """The rows sealed so far."""
        return RunRecord(self.store, self.plan, published=False)

    def save_plan(self) -> None:
        self.store.objects.write(plan_key(self.plan.run_id), mask(self.plan.model_dump_json()).encode())


def select_cases(case_set: CaseSet, tags: list[str], holdout: bool) -> list[Case]:
    wanted = set(tags)
    return [
        case for case in case_set.cases if (holdout or case.split == "dev") and (not tags or wanted & set(case.tags))
    ]


def open_in_worker(request: RunRequest, run_id: str, code_folder: str | None = None) -> Run:
    """The run as its plan describes it, with nothing from the caller's memory and no template from its disk."""
    store = Store(request.store)
    plan = Plan.model_validate_json(store.objects.read(plan_key(run_id)) or b"")
    texts = {name: unmask(text) for name, text in plan.texts.items()}
    config = orjson.loads(unmask(orjson.dumps(plan.config).decode()))
    file = load_eval(config, Sources(Path(code_folder or plan.folder), texts))
    run = Run(request, store, file, load_version(store, plan.set.version), plan)
    # Fingerprints that hold addresses may differ here, but the code must be the caller's.
    for name in run.live_systems:
        files, planned = bind_system(file, name, run.case_set.cases).files, plan.systems[name].files
        if any(content != planned.get(key, content) for key, content in files.items() if key not in texts):
            raise AssayError(f"A worker has other code for {name} than this machine. Install the same version there.")
    bind_scorers(file, run.case_set.cases)
    return run
