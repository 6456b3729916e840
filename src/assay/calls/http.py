"""HTTP requests, with every way of failing turned into a `Fault`."""

from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import orjson

from assay.calls.faults import Fault, http_fault
from assay.masking import excerpt

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession

LARGEST_REPLY = 16 * 1024 * 1024


def require_http_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it is not an HTTP address. Write it as http://localhost:8000/v1.")


def host_of(url: str) -> str:
    """What may be shown of a URL: the rest can hold secrets."""
    return urlsplit(url).netloc.rpartition("@")[2]


class Http:
    def __init__(self) -> None:
        self._session: ClientSession | None = None

    async def request(self, method: str, url: str, headers: dict[str, str], body: bytes | None) -> bytes:
        # Imported here, since runs of recorded and Python systems have no use for it.
        import aiohttp

        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
                # A cookie would carry state from one case into the next.
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False, proxy=_proxy_for(*urlsplit(url)[:2])
            ) as response:
                content = await _read(response)
        except (aiohttp.ClientError, OSError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise Fault("transient", f"{host_of(url)} can't be reached ({excerpt(cause)}). Is it running?") from None
        if response.status >= 300:
            raise http_fault(response.status, _error_text(content), response.headers.get("Retry-After"))
        return content

    async def close(self) -> None:
        if self._session:
            await self._session.close()


async def _read(response: "ClientResponse") -> bytes:
    content = b""
    while not response.content.at_eof():
        content += await response.content.readany()
        if len(content) > LARGEST_REPLY:
            raise Fault("refused", f"the reply is longer than the limit of {LARGEST_REPLY >> 20} MB.")
    return content


def read_json(content: bytes) -> Any:
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        raise Fault("transient", f"the reply is not JSON: {excerpt(content.decode(errors='replace'))}") from None


def _error_text(content: bytes) -> str:
    try:
        error = orjson.loads(content)["error"]
        return f"{error['message']} ({error['code']})" if isinstance(error.get("code"), str) else str(error["message"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return content.decode(errors="replace")


@cache
def _proxy_for(scheme: str, host: str) -> str | None:
    # aiohttp's own `trust_env` would look this up, and ~/.netrc too, in a thread for every request.
    return None if proxy_bypass(host) else getproxies().get(scheme)
