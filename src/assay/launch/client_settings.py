"""Pointing Prefect's client at a server of our own, for the length of a run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.request import getproxies

from prefect.settings import temporary_settings

from assay.launch.server import Server


@contextmanager
def pointed_at(server: Server) -> Iterator[None]:
    settings = {
        "api.url": server.url,
        "api.auth_string": server.password,
        # Each of these costs requests, and we know the answers.
        "client.server_version_check_enabled": False,
        "client.csrf_support_enabled": False,
        # Retries on loopback only put off the news that the server is dead.
        "client.max_retries": 2,
    }
    with temporary_settings(settings), _past_proxies():
        yield


@contextmanager
def _past_proxies() -> Iterator[None]:
    """Prefect has no setting for this, and would hand a company's proxy our loopback address and its password."""
    proxies = getproxies()
    exempt = proxies.pop("no", "")
    if not proxies or exempt == "*" or "127.0.0.1" in exempt:
        yield
        return
    before = os.environ.get("no_proxy")
    os.environ["no_proxy"] = f"{exempt},127.0.0.1".lstrip(",")
    try:
        yield
    finally:
        if before is None:
            del os.environ["no_proxy"]
        else:
            os.environ["no_proxy"] = before
