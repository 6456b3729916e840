"""Gathering a model's calls into batch jobs, which a run that was killed picks up again."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import count

import orjson

from assay.core.concurrency import gather_or_cancel
from assay.core.errors import AssayError
from assay.core.hashing import digest, new_id
from assay.evals.calls.batch_apis import BatchApi, Outcome, batch_api
from assay.evals.calls.http import Fault, Http
from assay.store.objects import Objects

# Both providers charge this share of the ordinary price.
BATCH_SHARE = 0.5
MOST_WAITING = 50_000
# A job is sent once no further call has come for so long.
QUIET_SECONDS = 1.5
FIRST_POLL, LONGEST_POLL = 0.5, 60.0
MOST_FAILURES, CALL_SECONDS = 12, 900

# The system, case and trial that the current call is for. Two trials send the same request, but are two calls.
PURPOSE: ContextVar[object] = ContextVar("purpose", default=None)


@dataclass
class _Job:
    """As it is stored. Without `id`, the provider may or may not have it."""

    name: str
    keys: list[str]
    upload: str
    at: float
    id: str | None = None


class Jobs:
    """A run's batch jobs."""

    def __init__(self, objects: Objects, folder: str) -> None:
        self._objects, self._folder = objects, folder
        # In a few words, by job id, for those that are under way.
        self.states: dict[str, str] = {}

    @cached_property
    def by_key(self) -> dict[str, _Job]:
        stored = (self._objects.read(*file) for file in self._objects.list(self._folder).items())
        jobs = sorted((_Job(**orjson.loads(content)) for content in stored if content), key=lambda job: job.at)
        return {key: job for job in jobs for key in job.keys}

    async def save(self, job: _Job) -> None:
        await asyncio.to_thread(self._objects.write, f"{self._folder}/{job.name}.json", orjson.dumps(asdict(job)))
        self.by_key.update(dict.fromkeys(job.keys, job))


class Batcher:
    """Stands in for one model's HTTP call."""

    def __init__(self, name: str, http: Http, jobs: Jobs) -> None:
        self._name, self._http, self._jobs = name, http, jobs
        self._tries: Counter[str] = Counter()
        self._waiting: dict[str, tuple[bytes, asyncio.Future[Outcome]]] = {}
        self._results: dict[str, asyncio.Task[dict[str, Outcome]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_call = 0.0
        # What ends the run. It is kept here, since LiteLLM would wrap it.
        self.fault: AssayError | None = None

    async def send(self, url: str, headers: Mapping[str, str], body: bytes) -> Outcome:
        self._tries[call := digest(self._name, PURPOSE.get(), body.decode(), length=32)] += 1
        key, outcome = f"{call}-{self._tries[call]}", asyncio.get_running_loop().create_future()
        if not self._waiting:
            self._start(self._send_when_quiet(batch_api(self._http, url, headers)))
        self._waiting[key], self._last_call = (body, outcome), time.monotonic()
        result: Outcome = await outcome
        return result

    def _start(self, work: Awaitable[None]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)

    def close(self) -> None:
        for task in [*self._tasks, *self._results.values()]:
            task.cancel()

    async def _send_when_quiet(self, api: BatchApi) -> None:
        seen = None
        while seen != self._last_call:
            seen = self._last_call
            await asyncio.sleep(QUIET_SECONDS)
        waiting, self._waiting = self._waiting, {}
        try:
            await self._settle(api, waiting)
        except Exception as error:
            cause = error if isinstance(error, Fault | AssayError) else "a reply is not as the batch API has it."
            self.fault = AssayError(f"The batch of {self._name} can't go on: {cause}")
            for _, outcome in waiting.values():
                if not outcome.done():
                    outcome.set_result(Outcome.failed(cause))

    async def _settle(self, api: BatchApi, waiting: dict[str, tuple[bytes, asyncio.Future[Outcome]]]) -> None:
        known = await asyncio.to_thread(lambda: self._jobs.by_key)
        for job in {known[key].name: known[key] for key in waiting if key in known}.values():
            await self._recover(api, job)
        new = {key: body for key, (body, _) in waiting.items() if key not in known or not known[key].id}
        for requests in _split(new, api):
            await self._submit(api, requests)

        async def hand_out(job_id: str) -> None:
            if job_id not in self._results:
                self._results[job_id] = asyncio.create_task(self._wait_for(api, job_id))
            outcomes = await self._results[job_id]
            for key, (_, outcome) in waiting.items():
                if known[key].id == job_id and not outcome.done():
                    outcome.set_result(outcomes.pop(key, outcomes[""]))

        await gather_or_cancel(hand_out(job_id) for job_id in {known[key].id or "" for key in waiting})

    async def _recover(self, api: BatchApi, job: _Job) -> None:
        if not job.id:
            ours = {each.id for each in self._jobs.by_key.values() if each.id}
            job.id = await _patiently(lambda: api.find(job.upload, len(job.keys), job.at, ours))
            await self._jobs.save(job)

    async def _submit(self, api: BatchApi, requests: dict[str, bytes]) -> None:
        """The intent is stored first, and a job is looked for before another try, so that none is made twice."""
        job = _Job(new_id(), list(requests), await _patiently(lambda: api.upload(requests)), time.time())
        await self._jobs.save(job)
        tries = count()

        async def create() -> str:
            if next(tries):
                await self._recover(api, job)
            return job.id or await api.create(job.upload, requests)

        job.id = await _patiently(create)
        await self._jobs.save(job)

    async def _wait_for(self, api: BatchApi, job_id: str) -> dict[str, Outcome]:
        pause = FIRST_POLL
        while True:
            self._jobs.states[job_id], outcomes = await _patiently(lambda: api.poll(job_id))
            if outcomes is not None:
                del self._jobs.states[job_id]
                return outcomes
            await asyncio.sleep(pause := min(LONGEST_POLL, pause * 1.3))


def _split(requests: dict[str, bytes], api: BatchApi) -> list[dict[str, bytes]]:
    parts: list[dict[str, bytes]] = []
    size = 0
    for key, body in requests.items():
        if not parts or len(parts[-1]) >= api.MOST_REQUESTS or size + len(body) > api.MOST_BYTES:
            parts.append({})
            size = 0
        parts[-1][key] = body
        size += len(body)
    return parts


async def _patiently[T](call: Callable[[], Awaitable[T]]) -> T:
    """Try again after a passing fault, for some minutes."""
    failures = 0
    while True:
        try:
            async with asyncio.timeout(CALL_SECONDS):
                return await call()
        except (Fault, TimeoutError) as error:
            fault = error if isinstance(error, Fault) else Fault("timeout", "the provider does not reply.")
            if fault.kind in ("fatal", "refused", "declined") or failures >= MOST_FAILURES:
                raise fault from None
        await asyncio.sleep(min(LONGEST_POLL, FIRST_POLL * 2**failures))
        failures += 1
