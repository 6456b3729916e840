"""Pointing Prefect's client at a server, and asking whether its API answers."""

import contextvars
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from urllib.request import getproxies

import certifi
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.exceptions import PrefectHTTPStatusError
from prefect.settings import temporary_settings

from assay.core.files.text import write_whole
from assay.server.home import configured_api, own_folder
from assay.server.servers import Server
from assay.tasks.base import temporary_variable

_ANSWER_SECONDS = 4
# Between probes of an API that is not our own, and may count our requests.
_SHARED_API_SECONDS = 15


@contextmanager
def pointed_at(server: Server, home: Path) -> Iterator[None]:
    with (
        temporary_settings(
            {
                "api.url": server.url,
                "api.auth_string": server.password,
                "api.ssl_cert_file": str(_single_certificate(home)),
                # Each of these costs requests, and we know the answers.
                "client.server_version_check_enabled": False,
                "client.csrf_support_enabled": False,
            }
        ),
        _past_proxies(),
    ):
        yield


def _single_certificate(home: Path) -> Path:
    """Each Prefect client spends 20 ms loading certificates, even for plain HTTP, and refuses an empty file."""
    file = own_folder(home) / "unused.pem"
    if not file.exists():
        write_whole(file, ("".join(certifi.contents().partition(ssl.PEM_FOOTER)[:2]) + "\n").encode())
    return file


def _past_proxies() -> AbstractContextManager[None]:
    """Prefect has no setting for this, and would hand a company's proxy our loopback address and its password."""
    proxies = getproxies()
    exempt = proxies.pop("no", "")
    if not proxies or exempt == "*":
        return nullcontext()
    return temporary_variable("no_proxy", f"{exempt},127.0.0.1".lstrip(","))


def api_fault() -> str | None:
    """What is wrong with the API, or None when it answers and accepts our credentials."""
    with _probe(is_first=True) as fault:
        return fault()


@contextmanager
def _probe(*, is_first: bool = False) -> Iterator[Callable[[], str | None]]:
    """Settings and a client cost Prefect 30 ms to make, so one who asks often keeps them."""
    with temporary_settings({"client.max_retries": 0}), ExitStack() as scope:
        clients: list[SyncPrefectClient] = []

        def fault() -> str | None:
            try:
                if not clients:
                    client = get_client(sync_client=True, httpx_settings={"timeout": _ANSWER_SECONDS})
                    clients.append(scope.enter_context(client))
                # The health check needs no credentials, so it can't tell whether ours are accepted.
                if is_first:
                    clients[0].hello()
                elif failure := clients[0].api_healthcheck():
                    raise failure
            except PrefectHTTPStatusError as error:
                # A server that asks us to slow down is up, and Prefect's own client waits for it.
                return None if error.response.status_code == 429 else f"HTTP {error.response.status_code}"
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
                while not ended.wait(_SHARED_API_SECONDS if configured_api() and not outage.since else 1):
                    outage.since = (outage.since or time.monotonic()) if fault() else None

    threading.Thread(target=contextvars.copy_context().run, args=[watch], name="assay-health", daemon=True).start()
    try:
        yield outage
    finally:
        ended.set()
