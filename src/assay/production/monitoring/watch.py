"""The standing watch of `assay serve` on one eval: missed runs, notices still owed, and a line for each thing new."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from assay.core.errors import AssayError, StoreError
from assay.core.masking import describe, excerpt
from assay.evals.config import MonitorConfig
from assay.production.monitoring.alerting import Alerts, Recipient, headline, is_pass_under_way
from assay.production.monitoring.detectors import FAILED_PASS, missed
from assay.production.monitoring.history import recent_passes
from assay.production.monitoring.incidents import Event, Reading
from assay.production.monitoring.schedule import overdue, salvage
from assay.results.record.stored import find_run
from assay.runs.origin import NameTaken
from assay.store.lease import LeaseTaken
from assay.store.schema import Table
from assay.store.store import Files, Store
from assay.store.tables import ALERTS, MONITOR_PASSES

RESEND_EVERY = timedelta(minutes=5)
# A restart of the store is nothing to wake anyone for.
STORE_OUTAGE = timedelta(minutes=5)

# A pass under way excuses the runs that are due for so long. After that it has hung.
LONGEST_PASS = timedelta(hours=6)


class Watch:
    def __init__(self, store: Store, eval_name: str, config: MonitorConfig, say: Callable[[str], None]) -> None:
        self._alerts, self._say = Alerts(store, eval_name, config), say
        self._since = self._resend_at = self._store_seen = datetime.now(UTC)
        self._told_of_outage: set[str] = set()
        self._known = {*store.files(ALERTS, eval_name), *store.files(MONITOR_PASSES, eval_name)}

    def look(self) -> list[Event]:
        """Gives the events that it stored itself."""
        events, now = [], datetime.now(UTC)
        try:
            events = look_for_missed_run(self._alerts, self._since)
            if events or now >= self._resend_at:
                self._resend_at = now + RESEND_EVERY
                self._alerts.deliver()
            self._tell_news()
            self._store_seen = now
            self._tell_of_store("The store can be reached again.", is_back=True)
        except StoreError as error:
            if now - self._store_seen >= STORE_OUTAGE:
                self._tell_of_store(f"No run or alert can be stored. {error}", is_back=False)
        except LeaseTaken:
            pass  # A pass is sending the same notices.
        return events

    def _tell_of_store(self, message: str, *, is_back: bool) -> None:
        """The one incident that can't be stored."""
        title = f"{self._alerts.eval}: errors {'recovered' if is_back else 'alert'}"
        for url in self._alerts.config.notify:
            if (url in self._told_of_outage) == is_back and Recipient(url).send(title, message, is_good_news=is_back):
                self._told_of_outage ^= {url}

    def _tell_news(self) -> None:
        store = self._alerts.store
        for run_id in store.read_files(MONITOR_PASSES, self._new(MONITOR_PASSES), ["run_id"]).to_series().unique():
            summary = find_run(store, run_id).summary
            self._say(
                f"{_clock(summary.started_at)}  {summary.eval}: run {run_id}, {summary.verdict}: {summary.reason}"
            )
        for event in (Event(**row) for row in store.read_files(ALERTS, self._new(ALERTS)).to_dicts()):
            if event.event in ("opened", "recovered", "send_failed"):
                self._say(f"{_clock(event.at)}  {headline(event)}: {' '.join(event.message.split())}")

    def _new(self, table: Table) -> Files:
        files = self._alerts.store.files(table, self._alerts.eval)
        new = {key: size for key, size in files.items() if key not in self._known}
        self._known.update(new)
        return new


def _clock(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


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
