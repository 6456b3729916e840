"""Checking the `monitor` section, which only the commands that keep watch need."""

from contextlib import suppress
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSimError
from pydantic import ValidationError

from assay.config.environment import Expansion
from assay.config.loading import EvalFile
from assay.config.monitor import MonitorConfig
from assay.errors import InputError
from assay.files.text import decode, read_bytes
from assay.files.yaml_text import load_yaml
from assay.monitoring.notices import Recipient
from assay.monitoring.schedule import due_times


def check_monitoring(file: EvalFile) -> None:
    check_schedule(file)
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
        except (ZoneInfoNotFoundError, ValueError, OSError):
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
