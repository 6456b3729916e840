"""Pointing Prefect's client at a server of our own, for the length of a run."""

import ssl
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from urllib.request import getproxies
from uuid import uuid4

import certifi
from prefect.settings import temporary_settings

from assay.launch.home import own_folder
from assay.launch.server import Server
from assay.tasks.environment import temporary_variable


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
        draft = file.with_name(uuid4().hex)
        draft.write_text("".join(certifi.contents().partition(ssl.PEM_FOOTER)[:2]) + "\n")
        draft.replace(file)
    return file


def _past_proxies() -> AbstractContextManager[None]:
    """Prefect has no setting for this, and would hand a company's proxy our loopback address and its password."""
    proxies = getproxies()
    exempt = proxies.pop("no", "")
    if not proxies or exempt == "*":
        return nullcontext()
    return temporary_variable("no_proxy", f"{exempt},127.0.0.1".lstrip(","))
