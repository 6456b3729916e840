"""When runs are due, and where none came."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from cronsim import CronSim

# How long the latest run may keep us waiting.
GRACE = timedelta(minutes=15)
# A run this much early counts as punctual, since the scheduler's clock is not the worker's.
CLOCK_SKEW = timedelta(seconds=5)


def due_times(cron: str, timezone: str, after: datetime) -> Iterator[datetime]:
    return (due.astimezone(UTC) for due in CronSim(cron, after.astimezone(ZoneInfo(timezone))))


def schedule_gaps(
    cron: str, timezone: str, run_times: Iterable[datetime], until: datetime
) -> list[tuple[datetime, datetime]]:
    """Each stretch from a time when a run was due and none came, to the next run or `until`.

    A late run counts as long as the next was not yet due. Nothing is due before the first run.
    """
    times = sorted(time for time in run_times if time <= until)
    gaps = [(due, then) for run, then in pairwise(times) if (due := skipped_between(cron, timezone, run, then))]
    if times and (due := overdue(cron, timezone, times[-1], until)):
        gaps.append((due, until))
    return gaps


def skipped_between(cron: str, timezone: str, run: datetime, next_run: datetime) -> datetime | None:
    """The first due time that neither run answers for."""
    due = list(islice(due_times(cron, timezone, run + CLOCK_SKEW), 2))
    return due[0] if len(due) == 2 and due[1] <= next_run + CLOCK_SKEW else None


def overdue(cron: str, timezone: str, last_run: datetime, now: datetime) -> datetime | None:
    """The first due time since the last run, once it is too late to expect that run."""
    due = next(due_times(cron, timezone, last_run + CLOCK_SKEW), None)
    return due if due and due + GRACE <= now else skipped_between(cron, timezone, last_run, now - CLOCK_SKEW)
