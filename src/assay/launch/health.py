"""Whether the Prefect API in the current settings answers."""

import contextvars
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.exceptions import PrefectHTTPStatusError
from prefect.settings import temporary_settings

_ANSWER_SECONDS = 4


def api_fault() -> str | None:
    """What is wrong with the API, or None when it answers and accepts our credentials."""
    with _probe() as fault:
        return fault()


@contextmanager
def _probe() -> Iterator[Callable[[], str | None]]:
    """Settings and a client cost Prefect 30 ms to make, so one who asks often keeps them."""
    with temporary_settings({"client.max_retries": 0}), ExitStack() as scope:
        clients: list[SyncPrefectClient] = []

        def fault() -> str | None:
            try:
                if not clients:
                    client = get_client(sync_client=True, httpx_settings={"timeout": _ANSWER_SECONDS})
                    clients.append(scope.enter_context(client))
                clients[0].hello()
            except PrefectHTTPStatusError as error:
                return f"HTTP {error.response.status_code}"
            except Exception as error:
                return str(error) or type(error).__name__
            return None

        yield fault


class Outage:
    """How long the API has been failing."""

    def __init__(self) -> None:
        self.since: float | None = None

    @property
    def seconds(self) -> float:
        since = self.since
        return 0 if since is None else time.monotonic() - since


@contextmanager
def watching_api() -> Iterator[Outage]:
    outage, ended = Outage(), threading.Event()

    def watch() -> None:
        if not ended.wait(1):
            with _probe() as fault:
                while not ended.wait(1):
                    outage.since = (outage.since or time.monotonic()) if fault() else None

    threading.Thread(target=contextvars.copy_context().run, args=[watch], name="assay-health", daemon=True).start()
    try:
        yield outage
    finally:
        ended.set()
