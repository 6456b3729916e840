"""A run's live state in one process: what it holds open and how far it has come. Its results are in the store."""

from contextlib import ExitStack
from functools import cached_property, partial
from typing import Self

from assay.calibration.judging import Advice, JudgingService
from assay.calibration.labelled_set import LabelledAnswers
from assay.core.masking import mask
from assay.evals.calls.batches import Jobs
from assay.evals.calls.caller import WHOLE, Budget, CallSession, Part
from assay.evals.loading import EvalSource
from assay.results.record.plan import Plan
from assay.results.record.stored import jobs_folder, plan_key, work_folder
from assay.results.run_spec import RunSpec
from assay.runs.preparation import Prepared, prepare
from assay.runs.request import RunRequest
from assay.runs.shard_runner import Progress, ShardRunner
from assay.store.lease import Lease


class LiveRun:
    """Leaving its `async with` block closes the connections, ends the worker processes and releases the lease."""

    def __init__(self, request: RunRequest, prepared: Prepared | None = None, part: Part = WHOLE) -> None:
        self.request, self._prepared, self._part = request, prepared, part
        self.budget = Budget(request.budget, whole=request.budget or 0)
        self.progress = Progress()
        self.resources = ExitStack()
        self.is_started = self.is_published = False

    @classmethod
    def prepared_from(cls, request: RunRequest, source: EvalSource | None = None) -> Self:
        """For a caller that validates while Prefect starts. Its `request` then brings it into the flow."""
        prepared = prepare(request, source)
        request = request.model_copy(update={"store": prepared.spec.store.uri, "name": prepared.spec.plan.eval})
        request.live = live = cls(request, prepared)
        return live

    @classmethod
    def of(cls, request: RunRequest) -> LiveRun:
        """A deployment's flow has nothing but the request, and prepares the run when it first needs it."""
        return request.live or cls(request)

    @property
    def prepared(self) -> Prepared:
        self._prepared = self._prepared or prepare(self.request)
        return self._prepared

    @property
    def spec(self) -> RunSpec:
        return self.prepared.spec

    @cached_property
    def lease(self) -> Lease:
        run_id = self.spec.plan.run_id
        return Lease(self.spec.store.objects, f"{work_folder(run_id)}/lease", f"Run {run_id}")

    @cached_property
    def session(self) -> CallSession:
        return CallSession(self.spec.called, self.budget, self._part, self.jobs)

    @cached_property
    def jobs(self) -> Jobs:
        return Jobs(self.spec.store.objects, jobs_folder(self.spec.plan.run_id))

    @cached_property
    def judging(self) -> JudgingService:
        spec = self.spec
        judge = spec.eval.judge if spec.criteria else None
        return JudgingService(judge, self.session, partial(LabelledAnswers.of, spec), Advice.for_run(spec))

    @cached_property
    def shards(self) -> ShardRunner:
        return ShardRunner(self.spec, self.session, self.judging, self.progress)

    def save_plan(self, plan: Plan) -> None:
        self.spec.store.objects.write(plan_key(plan.run_id), mask(plan.model_dump_json()).encode())

    def close(self) -> None:
        self.resources.close()
        if self._prepared:
            self.spec.file.sources.resources.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
        if "session" in vars(self):
            await self.session.close()
