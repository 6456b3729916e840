"""Why a call failed, which decides whether it is tried again."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal

from assay.answers import Answer
from assay.masking import excerpt

# `refused` is about this one request; `fatal` would hit every other request too.
# A `crash` is not tried again either, but many in a row stop the calls.
Kind = Literal["transient", "timeout", "rate_limit", "refused", "crash", "fatal"]

_FIXES = {
    401: "Check the API key",
    402: "Check the account's billing",
    404: "Check the model's name and the endpoint's URL, which usually ends in /v1",
}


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
