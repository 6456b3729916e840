"""Calling a model or service: waiting for a slot, timing out, trying again, and keeping to a budget."""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Self

from assay.core.answers import Answer
from assay.core.formatting import dollars, seconds
from assay.evals.calls.batches import MOST_WAITING, Batcher, Jobs
from assay.evals.calls.http import Fault, Http
from assay.evals.calls.limits import DEFAULT_CONCURRENCY, CallLimits, Limiter, RateLimits

FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 2.0
# A minute's quota is worth waiting for; a day's is not.
LONGEST_RETRY_AFTER = 120
# Without a Retry-After, the tries must span a minute's quota.
LONGEST_RATE_LIMIT_BACKOFF = 30.0
MOST_TIMEOUTS = 3
# How long an endpoint that has answered before is waited for, when it is overloaded or away.
OUTAGE_SECONDS = 300
LONGEST_OUTAGE_BACKOFF = 8.0
# So many calls that fail for good, with no success between them, mean that the endpoint is down.
GIVE_UP_AFTER = 32


@dataclass
class Budget:
    limit: float | None = None
    spent: float = 0.0
    # As the user gave it; `limit` is this process's part of it.
    whole: float = 0.0

    @property
    def is_spent(self) -> bool:
        return self.limit is not None and self.spent >= self.limit


class Caller:
    def __init__(self, name: str, limits: CallLimits, limiter: Limiter, budget: Budget) -> None:
        self.name, self.limiter = name, limiter
        self._limits, self._budget = limits, budget
        self._is_paced = bool(limiter.limits.rpm or limiter.limits.tpm)
        self._halted: str | None = None
        self._first_call, self._has_tried = asyncio.Lock(), False
        self._successes = 0
        self._failures_in_a_row = 0
        self._outage_since: float | None = None

    @property
    def pool_size(self) -> int:
        """Enough callers that the slots stay full while some of them back off."""
        return max(2 * self.limiter.limits.concurrency, GIVE_UP_AFTER)

    def halt(self, reason: str) -> None:
        """Every call from now on fails at once, with this reason."""
        self._halted = self._halted or reason
        self.limiter.leave(self.name)

    async def call(
        self, send: Callable[[], Awaitable[Answer]], tokens: int = 0, *, times_itself: bool = False
    ) -> Answer:
        """A fault that lasts comes back as an answer with the status `error`.

        `times_itself` is for a `send` that raises TimeoutError on its own, since cancelling would not end its call.
        """
        timeout = None if times_itself else self._limits.timeout
        tries = timeouts = waits = 0
        successes_seen = self._successes
        while True:
            try:
                if self._budget.limit is None or self._has_tried:
                    return await self._try(send, tokens, timeout)
                return await self._try_first(send, tokens, timeout)
            except Fault as raised:
                fault = raised
            # Being turned away while others get through is queueing, not failing.
            is_queueing = fault.kind == "rate_limit" and self._successes > successes_seen
            is_waiting = self._successes == successes_seen and self._waits_out(fault)
            successes_seen = self._successes
            tries += not (is_queueing or is_waiting)
            waits += is_waiting
            timeouts += fault.kind == "timeout"
            if fault.kind == "fatal":
                self.halt(str(fault))
            elif (fault.retry_after or 0) > LONGEST_RETRY_AFTER:
                self.halt(f"{fault}. It asks for a wait of {seconds(fault.retry_after or 0)}; resume after that.")
            if self._halted or fault.kind == "refused":
                return Answer.failed(self._halted or str(fault), fault.so_far)
            if tries > self._limits.retries or timeouts >= MOST_TIMEOUTS or fault.kind == "crash":
                self._failures_in_a_row += 1
                if self._failures_in_a_row >= GIVE_UP_AFTER:
                    self.halt(str(fault))
                return Answer.failed(str(fault), fault.so_far)
            await asyncio.sleep(_backoff(fault, tries + waits, is_waiting=is_waiting))

    def _waits_out(self, fault: Fault) -> bool:
        if (
            fault.kind not in ("outage", "rate_limit")
            or not self._successes
            or "retries" in self._limits.model_fields_set
        ):
            return False
        self._outage_since = self._outage_since or time.monotonic()
        if time.monotonic() - self._outage_since > OUTAGE_SECONDS:
            self.halt(f"{fault}. That lasted for {seconds(OUTAGE_SECONDS)}; resume once it is over.")
        return True

    async def _try_first(self, send: Callable[[], Awaitable[Answer]], tokens: int, timeout: float | None) -> Answer:
        """Under a budget the first call goes alone, to learn whether its cost can be known."""
        async with self._first_call:
            if not self._has_tried:
                try:
                    return await self._try(send, tokens, timeout)
                finally:
                    self._has_tried = True
        return await self._try(send, tokens, timeout)

    async def _try(self, send: Callable[[], Awaitable[Answer]], tokens: int, timeout: float | None) -> Answer:
        self._may_go_on()
        await self.limiter.acquire(self.name)
        try:
            if self._is_paced:
                self._may_go_on()
                await asyncio.sleep(self.limiter.book(tokens))
            self._may_go_on()
            started = time.perf_counter()
            async with asyncio.timeout(timeout) if timeout else nullcontext():
                answer = await send()
        except TimeoutError:
            raise Fault(
                "timeout", f"no reply within {self._limits.timeout:g} s. Raise `timeout` if it is slow."
            ) from None
        except Fault as fault:
            if fault.kind == "rate_limit":
                self.limiter.slow_down()
            raise
        else:
            self._count(answer, tokens, time.perf_counter() - started)
            return answer
        finally:
            self.limiter.release(self.name)

    def _may_go_on(self) -> None:
        if self._budget.is_spent:
            self.halt(f"the budget of {dollars(self._budget.whole)} is spent.")
        if self._halted:
            raise Fault("fatal", self._halted)

    def _count(self, answer: Answer, booked_tokens: int, latency: float) -> None:
        if answer.latency is None:
            answer.latency = latency
        self._budget.spent += answer.cost or 0
        if (
            answer.cost is None
            and self._budget.limit is not None
            and answer.status != "error"
            and not answer.is_declined
        ):
            self.halt(
                f"{self.name} reports no {self._limits.COST_SOURCE}, so the budget can't be kept. Run without one."
            )
        self._successes += 1
        self._failures_in_a_row, self._outage_since = 0, None
        self.limiter.speed_up()
        if self._is_paced and answer.input_tokens is not None:
            self.limiter.rebook(answer.input_tokens + (answer.output_tokens or 0) - booked_tokens)


def _backoff(fault: Fault, tries: int, *, is_waiting: bool) -> float:
    longest = LONGEST_RATE_LIMIT_BACKOFF if fault.kind == "rate_limit" else LONGEST_BACKOFF
    longest = LONGEST_OUTAGE_BACKOFF if is_waiting else longest
    backoff = min(longest, FIRST_BACKOFF * 2.0 ** (tries - 1)) * random.uniform(0.5, 1)
    return backoff if fault.retry_after is None else fault.retry_after + min(backoff, FIRST_BACKOFF)


@dataclass(frozen=True)
class Part:
    """Which of how many workers this is. Limits and budget are divided among them."""

    index: int = 0
    of: int = 1


WHOLE = Part()


def rate_limits(called: Iterable[CallLimits], part: Part = WHOLE) -> dict[str, RateLimits]:
    """Per destination, the strictest limits that anything calling it names."""
    by_destination = defaultdict(list)
    for limits in called:
        by_destination[limits.destination()].append(limits)
    divided = {}
    for destination, group in by_destination.items():
        concurrency = _least(limits.concurrency for limits in group) or DEFAULT_CONCURRENCY
        rpm, tpm = _least(limits.rpm for limits in group), _least(limits.tpm for limits in group)
        slots = len(range(part.index, concurrency, part.of))
        divided[destination] = RateLimits(slots, rpm and rpm / part.of, tpm and tpm / part.of)
    return divided


def _least[Number: (int, float)](values: Iterable[Number | None]) -> Number | None:
    return min((value for value in values if value is not None), default=None)


class CallSession:
    def __init__(
        self, called: Iterable[CallLimits], budget: Budget | None = None, part: Part = WHOLE, jobs: Jobs | None = None
    ) -> None:
        """Without `jobs`, where a run keeps its batches, every call is sent at once."""
        self.http, self.jobs = Http(), jobs
        self._batchers: list[Batcher] = []
        self.budget = budget or Budget()
        self._limiters = {name: Limiter(limits) for name, limits in rate_limits(called, part).items()}

    def caller(self, name: str, limits: CallLimits) -> Caller:
        return Caller(name, limits, self._limiters[limits.destination()], self.budget)

    def batched(self, name: str, limits: CallLimits) -> tuple[Caller, Batcher]:
        """Calls that wait for a batch take none of their destination's slots."""
        assert self.jobs
        self._batchers.append(Batcher(name, self.http, self.jobs))
        return Caller(name, limits, Limiter(RateLimits(MOST_WAITING)), self.budget), self._batchers[-1]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        for batcher in self._batchers:
            batcher.close()
        await self.http.close()
