"""Incidents, as the events in the `alerts` table add up to them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from assay.core.errors import InputError, listed
from assay.core.hashing import new_id
from assay.core.models import Record
from assay.store.store import Store
from assay.store.tables import ALERTS

# Starts a file's name, so that a listing is in order of time.
FILE_STAMP = "%Y%m%dT%H%M%S%f"

Happening = Literal["opened", "recovered", "closed", "acknowledged", "sent", "send_failed"]


class Reading(NamedTuple):
    """What a detector found. One that can't tell gives none, and its incident stays as it is."""

    state: Literal["alert", "news", "clear", "void"]
    """`news` is a change, which has no recovery. `void` closes an incident without a notice."""
    message: str = ""


# An alert's kind and system.
Subject = tuple[str, str | None]


class Event(Record):
    eval: str
    incident: str
    kind: str
    system: str | None
    event: Happening
    message: str
    run_id: str | None = None
    at: datetime
    by: str
    # Of `sent` and `send_failed`: which event the notice told of, and to which entry of `notify`, from 1.
    notice: str | None = None
    recipient: int | None = None
    # Of `opened` and `recovered`: how many entries `notify` had.
    recipients: int | None = None
    # Of `opened`: it tells of a change, so the next pass closes it.
    is_news: bool | None = None


@dataclass
class Incident:
    opening: Event
    later: list[Event] = field(default_factory=list)

    @classmethod
    def open(cls, eval_name: str, subject: Subject, message: str, **more: Any) -> Incident:
        names = {"eval": eval_name, "incident": new_id(), "kind": subject[0], "system": subject[1]}
        return cls(_event(names, "opened", message, more))

    @property
    def subject(self) -> Subject:
        return self.opening.kind, self.opening.system

    @property
    def ending(self) -> Event | None:
        return next(iter(self.events("recovered", "closed")), None)

    @property
    def state(self) -> str:
        return self.ending.event if self.ending else "acknowledged" if self.events("acknowledged") else "open"

    def events(self, *happenings: Happening) -> list[Event]:
        return [event for event in (self.opening, *self.later) if event.event in happenings]

    def note(self, happening: Happening, message: str, **more: Any) -> Event:
        names = self.opening.model_dump(include={"eval", "incident", "kind", "system"})
        self.later.append(_event(names, happening, message, more))
        return self.later[-1]

    def delivery(self, happening: Happening) -> set[tuple[str | None, int | None]]:
        """Each notice and recipient for which this happened."""
        return {(event.notice, event.recipient) for event in self.events(happening)}

    def document(self) -> dict[str, Any]:
        return self.opening.model_dump(include={"eval", "incident", "kind", "system", "message", "run_id"}) | {
            "state": self.state,
            "opened_at": self.opening.at,
            "ended_at": self.ending and self.ending.at,
            "acknowledgements": [e.model_dump(include={"at", "by", "message"}) for e in self.events("acknowledged")],
            "unsent": len(self.delivery("send_failed") - self.delivery("sent")),
        }


def _event(names: dict[str, Any], happening: Happening, message: str, more: dict[str, Any]) -> Event:
    return Event(**{"by": "monitor"} | names | more, event=happening, message=message, at=datetime.now(UTC))


def read_incidents(store: Store, eval_name: str | None = None) -> list[Incident]:
    """Oldest first."""
    events = [Event(**row) for row in store.read(ALERTS, eval_name).sort("at", maintain_order=True).to_dicts()]
    incidents = {event.incident: Incident(event) for event in events if event.event == "opened"}
    for event in events:
        if event.event != "opened" and event.incident in incidents:
            incidents[event.incident].later.append(event)
    return list(incidents.values())


def lasting(incidents: Iterable[Incident]) -> dict[Subject, Incident]:
    return {incident.subject: incident for incident in incidents if not incident.ending}


def save_events(store: Store, events: list[Event]) -> None:
    if events:
        name = f"{events[0].at:{FILE_STAMP}}-{new_id()}"
        store.add(ALERTS, events[0].eval, name, [event.model_dump() for event in events])


def acknowledge(store: Store, id_start: str, note: str, by: str) -> Incident:
    found = [i for i in read_incidents(store) if id_start and i.opening.incident.startswith(id_start.lower())]
    if not found:
        raise InputError(f'The store {store.uri} has no alert "{id_start}". `assay alerts --all` lists them.')
    if len(found) > 1:
        raise InputError(f'"{id_start}" could be {listed(i.opening.incident for i in found)}. Give more of the id.')
    save_events(store, [found[0].note("acknowledged", note, by=by)])
    return found[0]
