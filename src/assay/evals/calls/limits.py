"""How many calls an endpoint gets at once and per minute, and whose turn it is."""

import asyncio
import time
from collections import Counter, deque
from dataclasses import dataclass
from math import ceil
from typing import ClassVar

from pydantic import Field

from assay.core.models import Config

DEFAULT_CONCURRENCY = 16

CALM_SECONDS = 2


class CallLimits(Config):
    concurrency: int | None = Field(
        None, ge=1, le=10000, description="The most calls at once to this endpoint. The default is 16."
    )
    rpm: float | None = Field(None, gt=0, description="The most requests a minute to this endpoint.")
    tpm: float | None = Field(None, gt=0, description="The most tokens a minute to this endpoint.")
    timeout: float = Field(120, gt=0, description="The most seconds that one call may take.")
    retries: int = Field(
        10, ge=0, le=100, description="How often a failed call is tried again. Unless set, an outage is waited out."
    )

    # These change how answers are fetched, not what they are, so no fingerprint counts them.
    OPERATIONAL: ClassVar[set[str]] = {"concurrency", "rpm", "tpm", "timeout", "retries", "price", "api_key", "batch"}
    # What it must report for a call's cost to be known.
    COST_SOURCE: ClassVar[str] = "`cost`"

    def destination(self) -> str:
        """Those with the same destination share its limits."""
        raise NotImplementedError


@dataclass(frozen=True)
class RateLimits:
    concurrency: int
    rpm: float | None = None
    tpm: float | None = None


class Limiter:
    """Limits the calls in flight to one destination. A free slot goes to the caller that holds fewest.

    Each HTTP 429 lowers the concurrency by one. It rises again after two seconds without one.
    """

    def __init__(self, limits: RateLimits) -> None:
        self.limits = limits
        # Systems with work left. None of them may hold more than its share, however slow it is.
        self.sharing: set[str] = set()
        self._slots = float(limits.concurrency)
        self._busy = 0
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}
        self._last_refusal = 0.0
        self._next_request = self._next_tokens = 0.0

    async def acquire(self, caller: str) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(caller, deque()).append(turn)
        self._hand_out()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(caller)
            raise

    def release(self, caller: str) -> None:
        self._busy -= 1
        self._held[caller] -= 1
        self._hand_out()

    def leave(self, caller: str) -> None:
        self.sharing.discard(caller)
        self._hand_out()

    def _hand_out(self) -> None:
        while self._waiting and self._busy + 1 <= self._slots:
            share = ceil(self._slots / max(len(self.sharing), 1))
            ready = [name for name in self._waiting if name not in self.sharing or self._held[name] < share]
            if not ready:
                return
            caller = min(ready, key=self._held.__getitem__)
            # Put back last, so that callers who hold equally many take turns.
            queue = self._waiting.pop(caller)
            turn = queue.popleft()
            if queue:
                self._waiting[caller] = queue
            if not turn.cancelled():
                self._busy += 1
                self._held[caller] += 1
                turn.set_result(None)

    def slow_down(self) -> None:
        self._slots = max(1.0, self._slots - 1)
        self._last_refusal = time.monotonic()

    def speed_up(self) -> None:
        if self._slots < self.limits.concurrency and time.monotonic() - self._last_refusal > CALM_SECONDS:
            self._slots = min(self.limits.concurrency, self._slots + 1 / self._slots)

    def book(self, tokens: int) -> float:
        """The seconds until a call may start. Calls are spaced evenly, which no provider's window can object to."""
        now = time.monotonic()
        start = max(now, self._next_request, self._next_tokens)
        if self.limits.rpm:
            self._next_request = start + 60 / self.limits.rpm
        if self.limits.tpm:
            self._next_tokens = start + 60 * tokens / self.limits.tpm
        return start - now

    def rebook(self, further_tokens: int) -> None:
        """Correct the estimate, once the reply says how many tokens there were."""
        if self.limits.tpm:
            self._next_tokens += 60 * further_tokens / self.limits.tpm
