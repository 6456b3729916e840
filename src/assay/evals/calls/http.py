"""HTTP requests, and the `Fault` that every way of failing becomes."""

import os
import re
import ssl
import time
from bisect import bisect_left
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
# An `outage` is a transient fault of the whole endpoint, and `declined` is the provider's filter at work.
Kind = Literal["transient", "outage", "timeout", "rate_limit", "refused", "declined", "crash", "fatal"]

_FIXES = {
    401: "Check the API key",
    402: "Check the account's billing",
    403: "Check that the account and its key may use this model",
    404: "Check the model's name and the endpoint's URL, which usually ends in /v1",
}
# Providers report a spent quota as a 400, a 403 or a 429.
_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|credit balance is too low|spend_limit|billing_hard_limit"
    r"|billing_error|usage_limit_(?:reached|exceeded)|reached your specified (?:\w+ )?API usage limits|PerDay"
)
_FILTERED = re.compile(r'"(?:content_filter|content_policy_violation|ResponsibleAIPolicyViolation)"')
_ABOUT_THE_INPUT = re.compile(r"(?i)moderat|flagged|guardrail|content.?(?:policy|filter|violat)|<html")
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]+)s"')
_STREAM_TYPES = ("text/event-stream", "application/x-ndjson", "application/ndjson", "application/jsonl")
_LAST_EVENT = re.compile(rb"\ndata: ?\[DONE\]\s+\Z")
STREAMED = "the reply is a stream, which is not read. Ask the service for one whole reply."
UNTRUSTED = "its certificate is not trusted. For a private CA, name its file in SSL_CERT_FILE or REQUESTS_CA_BUNDLE."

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
    message = f"HTTP {status}: {excerpt(_error_text(body), 300)}".removesuffix(": ")
    if status == 400 and _FILTERED.search(body):
        return Fault("declined", message)
    if status == 403 and _ABOUT_THE_INPUT.search(body):
        return Fault("refused", message)
    if fix := _FIXES.get(402 if status in (400, 403, 429) and _SPENT.search(body) else status):
        return Fault("fatal", f"{message}. {fix}.")
    if 300 <= status < 400:
        return Fault("fatal", f"HTTP {status}: redirects are not followed, to keep keys safe. Use the final URL.")
    wait = _seconds(retry_after or (delay[1] if (delay := _RETRY_DELAY.search(body)) else None))
    if status in (429, 502, 503, 504, 529):
        return Fault("rate_limit" if status == 429 else "outage", message, wait)
    return Fault("transient" if status >= 500 or status in (408, 409) else "refused", message, wait)


def private_ca() -> str | None:
    """Many companies set this variable, and not the SSL_CERT_FILE that Python's TLS reads by itself."""
    return os.environ.get("REQUESTS_CA_BUNDLE")


def _tls() -> ssl.SSLContext | bool:
    if not (bundle := private_ca()):
        return True
    context = ssl.create_default_context()
    with suppress(OSError):  # Then a call fails with a message that names the variable.
        context.load_verify_locations(bundle)
    return context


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
        """The whole of a reply that is no stream."""
        await self.receive(received := Received(), method, url, headers, body)
        if received.is_stream:
            raise Fault("fatal", STREAMED)
        return bytes(received.content)

    async def receive(self, into: Received, method: str, url: str, headers: dict[str, str], body: bytes | None) -> None:
        """Fills `into` as the reply arrives, so that the caller keeps what came before a fault."""
        # Imported here, since runs of recorded and Python systems have no use for it.
        import aiohttp

        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=_tls()),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
                # A cookie would carry state from one case into the next.
                cookie_jar=aiohttp.DummyCookieJar(),
            )
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False, proxy=_proxy_for(*urlsplit(url)[:2])
            ) as response:
                await into.read(response)
        except aiohttp.ClientConnectorCertificateError:
            raise Fault("fatal", f"{host_of(url)} can't be used: {UNTRUSTED}") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise Fault("outage", f"{host_of(url)} can't be reached ({excerpt(cause)}). Is it running?") from None
        if response.status >= 300:
            raise http_fault(
                response.status, into.content.decode(errors="replace"), response.headers.get("Retry-After")
            )

    async def close(self) -> None:
        if self._session:
            await self._session.close()


class Received:
    def __init__(self, largest: int = LARGEST_REPLY) -> None:
        self._largest = largest
        self.content, self.content_type = bytearray(), ""
        self.cookies: Any = None
        self.is_success = False
        self._started = time.perf_counter()
        # After each piece, the length so far and the seconds since the request.
        self._lengths: list[int] = []
        self._times: list[float] = []

    @property
    def is_stream(self) -> bool:
        return self.content_type in _STREAM_TYPES

    def seconds_until(self, length: int) -> float:
        return self._times[min(bisect_left(self._lengths, length), len(self._times) - 1)]

    async def read(self, response: ClientResponse) -> None:
        self.content_type, self.cookies, self.is_success = (
            response.content_type,
            response.cookies,
            response.status < 300,
        )
        while not response.content.at_eof():
            self.content += await response.content.readany()
            self._lengths.append(len(self.content))
            self._times.append(time.perf_counter() - self._started)
            if len(self.content) > self._largest:
                raise Fault("refused", f"the reply is longer than the limit of {self._largest >> 20} MB.")
            # A service may keep the connection open after this.
            if _LAST_EVENT.search(self.content[-20:]):
                return


def read_json(content: bytes | bytearray) -> Any:
    try:
        return orjson.loads(content)
    except orjson.JSONDecodeError:
        raise Fault("transient", f"the reply is not JSON: {excerpt(content.decode(errors='replace'))}") from None


def _error_text(content: str) -> str:
    try:
        error = orjson.loads(content)["error"]
        return f"{error['message']} ({error['code']})" if isinstance(error.get("code"), str) else str(error["message"])
    except ValueError, LookupError, TypeError, AttributeError:
        return content


@cache
def _proxy_for(scheme: str, host: str) -> str | None:
    # aiohttp's own `trust_env` would look this up, and ~/.netrc too, in a thread for every request.
    return None if proxy_bypass(host) else getproxies().get(scheme)
