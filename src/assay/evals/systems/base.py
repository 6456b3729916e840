"""What every kind of system provides."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from assay.core.answers import Answer
from assay.core.models import Config
from assay.evals.calls.caller import Caller, CallSession
from assay.evals.calls.limits import CallLimits
from assay.evals.calls.model import without_secrets
from assay.evals.calls.prices import Price
from assay.evals.cases.case import Case
from assay.evals.scorer import Setup
from assay.evals.systems.conversation import NextTurn


class System(Config):
    """Its fields are its config in the eval file."""

    version: str | None = Field(
        None, min_length=1, description="Change this when the system changes in a way that assay can't see."
    )
    price: Price | None = Field(
        None, description="What tokens cost. The default is the reported cost, or LiteLLM's table."
    )

    def prepare(self, setup: Setup) -> None:
        """Get ready, before anything is spent. Raises ValueError, naming the case, for what could not be asked."""

    @property
    def has_templates(self) -> bool:
        """Whether it may ask with a case's variables alone."""
        return False

    def needs_input(self) -> bool:
        """Whether, once prepared, it turns out to send the case's input."""
        return False

    def identity(self) -> dict[str, Any]:
        """The part of its config that shapes answers. With the files that it read, this is its fingerprint."""
        config = self.model_dump(mode="json", exclude_defaults=True, exclude=CallLimits.OPERATIONAL)
        return dict(without_secrets(config))


@dataclass(frozen=True)
class Responder:
    caller: Caller
    answer: Callable[[Case, NextTurn | None], Awaitable[Answer]]


class LiveSystem(System, CallLimits):
    """A system that is asked during the run."""

    def require_access(self) -> None:
        """Raises ValueError for a missing key or a bad address. Not asked of a run that only rescores."""

    def connect(self, name: str, session: CallSession) -> Responder:
        raise NotImplementedError
