"""From readings to stored events and sent notices: once per incident, and once more on recovery."""

import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import get_args

from assay.core.errors import StoreError
from assay.evals.config import MonitorConfig
from assay.production.monitoring.incidents import (
    Event,
    Happening,
    Incident,
    Reading,
    Subject,
    lasting,
    read_incidents,
    save_events,
)
from assay.production.monitoring.measures import Kind
from assay.report.document import inert
from assay.store.lease import Lease, LeaseTaken
from assay.store.schema import path_part
from assay.store.store import Store

# Longer than the lease of a process that died on another machine.
PATIENCE_SECONDS = 180
# For how long after an incident's end its notices are still worth sending.
RETRY_FOR = timedelta(days=7)

PAUSES_BETWEEN_TRIES = (0.5, 2)
SEND_SECONDS = 20

# Apprise escapes text for HTML and Markdown, but chat services find mentions and links in plain text too.
_BRACKETS = str.maketrans("<>", "‹›")
_LIVE_SPOT = re.compile(r"(?<=@)(?=[\w&!])|(?<=\])(?=\()")

# Long enough to outlast the turn that `is_pass_under_way` takes.
_GLANCE_SECONDS = 2


class Recipient:
    def __init__(self, url: str) -> None:
        import apprise

        # Its log lines may quote the URL.
        logging.getLogger("apprise").propagate = False
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(http_redirects=False))
        self.service = str(self._apprise[0].service_name) if self._apprise.add(url) else None

    def send(self, title: str, body: str, *, is_good_news: bool = False) -> bool:
        kind = "success" if is_good_news else "failure"
        for pause in (0, *PAUSES_BETWEEN_TRIES) if self.service else ():
            time.sleep(pause)
            if self._apprise.notify(defused(body), defused(title), kind, body_format="text", timeout=SEND_SECONDS):
                return True
        return False


class Alerts:
    """One eval's incidents, and those who are told of them."""

    def __init__(self, store: Store, eval_name: str, config: MonitorConfig) -> None:
        self.store, self.eval, self.config = store, eval_name, config

    def lasting(self) -> dict[Subject, Incident]:
        return lasting(read_incidents(self.store, self.eval))

    def record(self, readings: Mapping[Subject, Reading], run_id: str | None = None) -> list[Event]:
        """Open and end incidents, and give the events. Recording a run's readings twice changes nothing."""
        more = {"run_id": run_id, "recipients": len(self.config.notify)}
        events = []
        with turn(self.store, "alerting", self.eval, PATIENCE_SECONDS):
            known = self.lasting()
            for subject, incident in list(known.items()):
                if run_id and incident.opening.is_news and incident.opening.run_id != run_id:
                    events.append(known.pop(subject).note("closed", "", **more))
            for subject, (state, message) in readings.items():
                if subject in known and state != "alert" and not known[subject].opening.is_news:
                    ending: Happening = "closed" if state == "void" else "recovered"
                    events.append(known.pop(subject).note(ending, message, **more))
                    continue
                if subject not in known and state in ("alert", "news"):
                    events.append(Incident.open(self.eval, subject, message, is_news=state == "news", **more).opening)
            save_events(self.store, events)
        return events

    def deliver(self) -> None:
        """Send each notice that is still owed. A recipient that fails is left for the next time, to keep the order."""
        if not self.config.notify or not any(self._owed()):
            return
        with turn(self.store, "alerting", self.eval, PATIENCE_SECONDS):
            failing = set()
            for incident, event, number in list(self._owed()):
                recipient = Recipient(self.config.notify[number - 1])
                is_sent = number not in failing and _tell(recipient, incident, event)
                about = {"notice": event.event, "recipient": number, "run_id": event.run_id}
                whom = f"recipient {number} ({recipient.service or 'not a usable URL'})"
                if is_sent:
                    save_events(self.store, [incident.note("sent", f"sent to {whom}", **about)])
                    continue
                failing.add(number)
                if (event.event, number) not in incident.delivery("send_failed"):
                    save_events(self.store, [incident.note("send_failed", f"not taken by {whom}", **about)])

    def _owed(self) -> Iterator[tuple[Incident, Event, int]]:
        for incident in read_incidents(self.store, self.eval):
            told, count = incident.events("opened", "recovered"), len(self.config.notify)
            if ending := incident.ending:
                # A recipient who was added since hears only of what still lasts.
                is_recent = datetime.now(UTC) - ending.at < RETRY_FOR
                count = min(count, max(event.recipients or 0 for event in told)) if is_recent else 0
            sent = incident.delivery("sent")
            yield from ((incident, e, n) for e in told for n in range(1, count + 1) if (e.event, n) not in sent)


def headline(event: Event) -> str:
    what = f"{event.kind} {'alert' if event.event == 'opened' else event.event}"
    return f"{event.eval}: {what}" + (f" ({event.system})" if event.system else "")


def _tell(recipient: Recipient, incident: Incident, event: Event) -> bool:
    lines = [event.message, f"Incident {event.incident}, since {incident.opening.at:%Y-%m-%d %H:%M} UTC."]
    if event.kind in get_args(Kind):
        lines.append("To see a request: assay show EVAL_FILE REQUEST")
    elif event.run_id:
        lines.append(f"Details: assay show {event.run_id}")
    return recipient.send(headline(event), "\n".join(lines), is_good_news=event.event == "recovered")


def defused(text: str) -> str:
    return _LIVE_SPOT.sub("\u200b", inert(text).translate(_BRACKETS))


def pass_turn(store: Store, eval_name: str, patience: float = _GLANCE_SECONDS) -> AbstractContextManager[None]:
    return turn(store, "monitoring", eval_name, patience)


def is_pass_under_way(store: Store, eval_name: str) -> bool:
    with suppress(LeaseTaken), pass_turn(store, eval_name, patience=0):
        return False
    return True


@contextmanager
def turn(store: Store, work: str, eval_name: str, patience: float) -> Iterator[None]:
    """Raises `LeaseTaken` if another process has not finished within `patience` seconds."""
    folder = f"turns/{work}/{path_part(eval_name)}"
    store.set_up()
    with Lease(store.objects, folder, f"The {work} of {eval_name}", patience=patience) as lease:
        try:
            yield
        finally:
            # Removed, not released, or each turn would leave a file behind.
            lease.stop_renewing()
            with suppress(StoreError):
                store.objects.remove(folder)
