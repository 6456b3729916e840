"""What all callers on one event loop share: connections, each endpoint's limits, and the budget."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self, TypeVar

from assay.calls.caller import Budget, Caller
from assay.calls.http import Http
from assay.calls.limiter import Allowance, Limiter
from assay.calls.limits import DEFAULT_CONCURRENCY, CallLimits

Number = TypeVar("Number", int, float)


@dataclass(frozen=True)
class Part:
    """Which of how many workers this is. Limits and budget are divided among them."""

    index: int = 0
    of: int = 1


WHOLE = Part()


def allowances(called: Iterable[CallLimits], part: Part = WHOLE) -> dict[str, Allowance]:
    """Per destination, the strictest limits that anything calling it names."""
    by_destination = defaultdict(list)
    for limits in called:
        by_destination[limits.destination()].append(limits)
    divided = {}
    for destination, group in by_destination.items():
        concurrency = _least(limits.concurrency for limits in group) or DEFAULT_CONCURRENCY
        rpm, tpm = _least(limits.rpm for limits in group), _least(limits.tpm for limits in group)
        slots = len(range(part.index, concurrency, part.of))
        divided[destination] = Allowance(slots, rpm and rpm / part.of, tpm and tpm / part.of)
    return divided


def _least(values: Iterable[Number | None]) -> Number | None:
    return min((value for value in values if value is not None), default=None)


class Network:
    def __init__(self, called: Iterable[CallLimits], budget: Budget | None = None, part: Part = WHOLE) -> None:
        self.http = Http()
        self.budget = budget or Budget()
        self._limiters = {name: Limiter(allowance) for name, allowance in allowances(called, part).items()}

    def caller(self, name: str, limits: CallLimits) -> Caller:
        return Caller(name, limits, self._limiters[limits.destination()], self.budget)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.http.close()
