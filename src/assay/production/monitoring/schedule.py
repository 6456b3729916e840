"""The `monitor` section's schedule: whether it is valid, when runs are due, and where none came."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from itertools import islice, pairwise
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import ValidationError

from assay.core.errors import InputError
from assay.core.files.text import decode, read_bytes
from assay.core.files.yaml_text import load_yaml
from assay.evals.config import MonitorConfig
from assay.evals.environment import Expansion
from assay.evals.loading import EvalFile
from assay.production.logs.ingest import monitored_logs
from assay.production.logs.requests import require_log_fields
from assay.production.monitoring.alerting import Recipient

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


def check_monitoring(file: EvalFile) -> None:
    check_schedule(file)
    monitored_logs(file)
    with file.at("monitor", "log_fields"):
        require_log_fields(file.eval.monitor.log_fields)
    for index, url in enumerate(file.eval.monitor.notify):
        with file.at("monitor", "notify"):
            if not Recipient(url).service:
                raise ValueError(
                    f"entry {index + 1} is not a URL that Apprise can send to. Write it like slack://TOKEN, "
                    "mailtos://USER:PASSWORD@HOST or, for a webhook, jsons://HOST/PATH (json:// without TLS)."
                )


def check_schedule(file: EvalFile) -> None:
    config = file.eval.monitor
    with file.at("monitor", "timezone"):
        try:
            ZoneInfo(config.timezone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            nearest = get_close_matches(config.timezone.title(), available_timezones(), n=1) or ["Europe/Copenhagen"]
            raise ValueError(f'there is no time zone "{config.timezone}". Write it like {nearest[0]}.') from None
    with file.at("monitor", "cron"):
        if config.cron is not None and not _is_ever_due(config.cron, config.timezone):
            raise ValueError(
                f'"{config.cron}" names no time. Give minute, hour, day, month and weekday, '
                'as in "0 6 * * *" for 06:00 each day.'
            )


def _is_ever_due(cron: str, timezone: str) -> bool:
    # Cron's dialects disagree on where a sixth field goes.
    with suppress(CronSimError):
        return len(cron.split()) == 5 and any(due_times(cron, timezone, datetime.now(UTC)))
    return False


def salvage(path: str) -> tuple[str, MonitorConfig] | None:
    """The name and the recipients of an eval that may be wrong in any other part. None if it isn't even YAML."""
    with suppress(InputError, ValidationError):
        data = load_yaml(decode(read_bytes(path)), Path(path).name).data
        if isinstance(data, dict) and isinstance(section := data.get("monitor") or {}, dict):
            kept = {"name": data.get("name") or Path(path).stem, "monitor": {"notify": section.get("notify") or []}}
            kept = Expansion().expand(kept)
            return str(kept["name"]), MonitorConfig.model_validate(kept["monitor"])
    return None
