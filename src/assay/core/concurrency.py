"""Running things side by side on one event loop."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any


async def gather_or_cancel[T](coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `gather`, but the first fault cancels the rest and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(coroutine) for coroutine in coroutines]
    except ExceptionGroup as faults:
        raise faults.exceptions[0] from None
    return [task.result() for task in tasks]


class Pool:
    """Runs async jobs, at most `size` at once over all its callers, who are served in the order they came."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._slots = asyncio.Semaphore(size)

    async def each[T](self, items: Sequence[T], work: Callable[[T], Awaitable[None]]) -> None:
        remaining = iter(items)

        async def take_turns() -> None:
            async with self._slots:
                for item in remaining:
                    await work(item)

        await gather_or_cancel(take_turns() for _ in range(min(self.size, len(items))))
