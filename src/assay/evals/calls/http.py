"""HTTP requests, and the `Fault` that every way of failing becomes."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cache
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import orjson

from assay.core.answers import Answer
from assay.core.masking import excerpt

# `refused` is about this one request; `fatal` would hit every other request too.
# A `crash` is not tried again either, but many in a row stop the calls.
Kind = Literal["transient", "timeout", "rate_limit", "refused", "crash", "fatal"]

_FIXES = {
    401: "Check the API key",
    402: "Check the account's billing",
    404: "Check the model's name and the endpoint's URL, which usually ends in /v1",
}

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession

LARGEST_REPLY = 16 * 1024 * 1024


class Fault(Exception):
    def __init__(
        self, kind: Kind, message: str, retry_after: float | None = None, so_far: Answer | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        # What came before the fault.
        self.so_far = so_far


def http_fault(status: int, body: str, retry_after: str | None = None) -> Fault:
    message = f"HTTP {status}: {excerpt(body, 300)}".removesuffix(": ")
    # Anthropic reports an empty account as a bad request.
    if fix := _FIXES.get(402 if status == 400 and "credit balance is too low" in body else status):
        return Fault("fatal", f"{message}. {fix}.")
    if status == 429:
        return Fault("fatal" if "insufficient_quota" in body else "rate_limit", message, _seconds(retry_after))
    if 300 <= status < 400:
        return Fault("fatal", f"HTTP {status}: redirects are not followed, to keep keys safe. Use the final URL.")
    is_transient = status >= 500 or status in (408, 409)
    return Fault("transient" if is_transient else "refused", message, _seconds(retry_after))


def _seconds(retry_after: str | None) -> float | None:
    if retry_after:
        with suppress(ValueError):
            return max(0.0, float(retry_after))
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    return None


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
