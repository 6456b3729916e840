"""The task records and log lines that Prefect sends in the background."""

import threading
import time
from typing import Any

from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker


def send_outbox(patience: float) -> None:
    """Send what is waiting for at most `patience` seconds, and drop the rest.

    Left alone, Prefect holds up the process's exit for seconds per record that a dead server doesn't take. It has no
    public way to give up, hence the two private names.
    """
    kinds: list[Any] = [EventsWorker, APILogWorker]
    senders = [sender for kind in kinds for sender in list(kind._instances.values())]
    # In threads, because `drain` has no time limit, and doesn't wait at all where an event loop runs.
    drains = [threading.Thread(target=sender.drain, daemon=True) for sender in senders]
    for drain in drains:
        drain.start()
    deadline = time.monotonic() + patience
    for sender, drain in zip(senders, drains, strict=True):
        drain.join(max(0, deadline - time.monotonic()))
        if drain.is_alive():
            with sender._queue.mutex:
                sender._queue.queue.clear()
            sender._queue.put(None)  # The mark on which a sender ends.
