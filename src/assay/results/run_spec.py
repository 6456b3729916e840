"""The description of a run: all that is settled before its first call."""

import random
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from assay.evals.calls.limits import CallLimits
from assay.evals.calls.model import ModelConfig
from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.evals.checks.similarity import Similarity
from assay.evals.config import Eval
from assay.evals.judge.criterion import Criterion
from assay.evals.loading import EvalFile
from assay.evals.scorer import Scorer
from assay.evals.systems.base import LiveSystem
from assay.evals.systems.user import SimulatedUser
from assay.results.compare.baseline import Baseline
from assay.results.record.plan import Plan
from assay.results.record.stored import RunRecord
from assay.results.record.tallies import Tallies
from assay.store.store import Store

FAIR_SAMPLE = 10


@dataclass(frozen=True, eq=False)
class RunSpec:
    plan: Plan
    store: Store
    file: EvalFile
    case_set: CaseSet
    baseline: Baseline | None = None

    @property
    def eval(self) -> Eval:
        return self.file.eval

    @cached_property
    def cases(self) -> list[Case]:
        """Those that it runs, in the order that it runs them."""
        cases = select_cases(self.case_set, self.plan.tags, self.plan.case_ids, self.plan.holdout)
        if self.plan.seed is None:
            return cases
        random.Random(self.plan.seed).shuffle(cases)
        return sorted(cases, key=lambda case: case.id not in self.first_cases)

    @property
    def called(self) -> list[CallLimits]:
        """All that answers its calls."""
        judge = self.eval.judge
        return [*self.live_systems.values(), *filter(None, [judge if judge and judge.model else None, self.user])]

    @property
    def models(self) -> list[ModelConfig]:
        embedders = [check.embedder for check in self.eval.checks.values() if isinstance(check, Similarity)]
        return [each for each in (*self.called, *embedders) if isinstance(each, ModelConfig)]

    @cached_property
    def first_cases(self) -> set[str]:
        """Those that must have run before a pass may come early: each old fault, and a fair sample of each tag."""
        cases = select_cases(self.case_set, self.plan.tags, self.plan.case_ids, self.plan.holdout)
        # A race needs a plain random order.
        if self.plan.seed is None or self.plan.is_race:
            return set()
        # In an order of its own, so that the other cases are still a random sample.
        random.Random(self.plan.seed + 1).shuffle(cases)
        first, taken = {case.id for case in cases if case.kind == "regression"}, Counter[str]()
        for case in cases:
            first.update([case.id] if any(taken[tag] < FAIR_SAMPLE for tag in case.tags) else [])
            taken.update(case.tags)
        return first

    @cached_property
    def scorers(self) -> dict[str, Scorer]:
        return {**self.eval.checks, **self.criteria}

    @cached_property
    def criteria(self) -> dict[str, Criterion]:
        return self.eval.criteria_for(self.case_set.cases)

    @cached_property
    def live_systems(self) -> dict[str, LiveSystem]:
        """Those that it asks."""
        systems = {} if self.plan.is_rescore else {name: self.eval.systems[name] for name in self.plan.systems}
        return {name: system for name, system in systems.items() if isinstance(system, LiveSystem)}

    @cached_property
    def user(self) -> SimulatedUser | None:
        """The simulated user, where it has anyone to talk to."""
        return self.eval.user if self.live_systems and any(case.goal for case in self.cases) else None

    def is_finished_by(self, tallies: Tallies, system: str) -> bool:
        """Whether the system has been asked every trial of every case."""
        return (
            tallies.answers is not None and tallies.answers.height == len(self.cases) * self.plan.systems[system].trials
        )

    def record(self) -> RunRecord:
        """The rows that it has stored so far."""
        return RunRecord(self.store, self.plan, published=False)

    def with_plan(self, **changes: Any) -> RunSpec:
        return replace(self, plan=self.plan.model_copy(update=changes))


def select_cases(case_set: CaseSet, tags: list[str], case_ids: list[str], holdout: bool) -> list[Case]:
    wanted, cases = set(tags), [case_set.by_id[key] for key in case_ids] if case_ids else case_set.cases
    return [case for case in cases if (holdout or case.split == "dev") and (not tags or wanted & set(case.tags))]
