"""How many calls an endpoint gets at once and per minute, and whose turn it is."""

import asyncio
import time
from collections import Counter, deque
from dataclasses import dataclass
from math import ceil

CALM_SECONDS = 2


@dataclass(frozen=True)
class Allowance:
    concurrency: int
    rpm: float | None = None
    tpm: float | None = None


class Limiter:
    """A 429 takes one slot away, and calm gives them back. A free slot goes to the caller that holds fewest."""

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        # Systems with work left. None of them may hold more than its share, however slow it is.
        self.sharing: set[str] = set()
        self._slots = float(allowance.concurrency)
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
        if self._slots < self.allowance.concurrency and time.monotonic() - self._last_refusal > CALM_SECONDS:
            self._slots = min(self.allowance.concurrency, self._slots + 1 / self._slots)

    def book(self, tokens: int) -> float:
        """The seconds until a call may start. Calls are spaced evenly, which no provider's window can object to."""
        now = time.monotonic()
        start = max(now, self._next_request, self._next_tokens)
        if self.allowance.rpm:
            self._next_request = start + 60 / self.allowance.rpm
        if self.allowance.tpm:
            self._next_tokens = start + 60 * tokens / self.allowance.tpm
        return start - now

    def rebook(self, further_tokens: int) -> None:
        """Correct the estimate, once the reply says how many tokens there were."""
        if self.allowance.tpm:
            self._next_tokens += 60 * further_tokens / self.allowance.tpm
