"""The keys of the eval file that every called thing shares."""

from typing import ClassVar

from pydantic import Field

from assay.config.base import Config

DEFAULT_CONCURRENCY = 16


class CallLimits(Config):
    concurrency: int | None = Field(None, ge=1, le=10_000, description="Calls at once to this endpoint; default 16.")
    rpm: float | None = Field(None, gt=0, description="Requests per minute to this endpoint.")
    tpm: float | None = Field(None, gt=0, description="Tokens per minute to this endpoint.")
    timeout: float = Field(120, gt=0, description="Seconds for one call.")
    retries: int = Field(10, ge=0, le=100, description="Further tries after a passing fault.")

    # These change how answers are fetched, not what they are, so no fingerprint counts them.
    OPERATIONAL: ClassVar[set[str]] = {"concurrency", "rpm", "tpm", "timeout", "retries", "price", "api_key"}
    # What it must report for a call's cost to be known.
    COST_SOURCE: ClassVar[str] = "`cost`"

    def destination(self) -> str:
        """Those with the same destination share its limits."""
        raise NotImplementedError
