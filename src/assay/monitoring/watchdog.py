"""What a pass can't say itself: that it failed, or never came."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from assay.errors import AssayError
from assay.masking import describe, excerpt
from assay.monitoring.alerting import Alerts
from assay.monitoring.detectors import FAILED_PASS, missed
from assay.monitoring.history import recent_passes
from assay.monitoring.incidents import Event, Reading
from assay.monitoring.schedule import overdue
from assay.monitoring.settings import salvage
from assay.monitoring.turns import is_pass_under_way
from assay.runs.origin import NameTaken
from assay.store.store import Store

# A pass under way excuses the runs that are due for so long. After that it has hung.
LONGEST_PASS = timedelta(hours=6)


def report_failure(eval_path: str, store_uri: str | None, error: Exception) -> list[Event]:
    """As far as the eval file and the store allow. The caller goes on to raise the error itself."""
    events = []
    with suppress(AssayError):
        # Its name, and so its incidents, would be another eval's.
        if not isinstance(error, NameTaken) and (found := salvage(eval_path)):
            alerts = Alerts(Store(store_uri), *found)
            cause = excerpt(str(error), 600) if isinstance(error, AssayError) else describe(error)
            events = alerts.record({FAILED_PASS: Reading("alert", f"The monitor could not run. {cause}")})
            alerts.deliver()
    return events


def look_for_missed_run(alerts: Alerts, watching_since: datetime | None = None) -> list[Event]:
    """`watching_since` is when runs began to be due, for a schedule that has had none."""
    config, now = alerts.config, datetime.now(UTC)
    passes = recent_passes(alerts.store, alerts.eval, 1)
    last = passes[-1].finished_at if passes else None
    if not passes or passes[-1].schedule != config.schedule:
        last = watching_since and max(watching_since, last or watching_since)
    if not (config.cron and last and (due := overdue(config.cron, config.timezone, last, now))):
        return []
    if alerts.lasting().keys() & {FAILED_PASS, ("missed_run", None)}:
        return []
    if now - due < LONGEST_PASS and is_pass_under_way(alerts.store, alerts.eval):
        return []
    return alerts.record({("missed_run", None): Reading("alert", missed(config, due) + " None has come since.")})
