"""The description of a run: all that is settled before its first call."""

import random
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from assay.evals.cases.case import Case
from assay.evals.cases.sets import CaseSet
from assay.evals.config import Eval
from assay.evals.judge.criterion import Criterion
from assay.evals.loading import EvalFile
from assay.evals.scorer import Scorer
from assay.evals.systems.base import LiveSystem
from assay.evals.systems.user import SimulatedUser
from assay.results.compare.baseline import Baseline
from assay.results.record.plan import Plan
from assay.results.record.stored import RunRecord
from assay.store.store import Store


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
        """Those that it asks."""
        systems = {} if self.plan.is_rescore else {name: self.eval.systems[name] for name in self.plan.systems}
        return {name: system for name, system in systems.items() if isinstance(system, LiveSystem)}

    @cached_property
    def user(self) -> SimulatedUser | None:
        """The simulated user, where it has anyone to talk to."""
        return self.eval.user if self.live_systems and any(case.goal for case in self.cases) else None

    def record(self) -> RunRecord:
        """The rows that it has stored so far."""
        return RunRecord(self.store, self.plan, published=False)

    def with_plan(self, **changes: Any) -> "RunSpec":
        return replace(self, plan=self.plan.model_copy(update=changes))


def select_cases(case_set: CaseSet, tags: list[str], holdout: bool) -> list[Case]:
    wanted = set(tags)
    return [
        case for case in case_set.cases if (holdout or case.split == "dev") and (not tags or wanted & set(case.tags))
    ]
