"""What tokens cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from pydantic import Field

from assay.core.answers import Answer
from assay.core.models import Config

MILLION = 1_000_000
# In a reported row, a figure that is not to be worked out from the others.
UNKNOWN = "n/a"


class Price(Config):
    """What a model costs, in USD per million tokens."""

    input: float = Field(ge=0, description="The price of input tokens.")
    output: float = Field(ge=0, description="The price of output tokens.")
    cached_input: float | None = Field(
        None, ge=0, description="The price of cached input tokens. The default is `input`."
    )

    def of(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        """Cached tokens are a part of the input tokens."""
        cached = cached_tokens * (self.input if self.cached_input is None else self.cached_input)
        return ((input_tokens - cached_tokens) * self.input + cached + output_tokens * self.output) / MILLION


@dataclass(frozen=True)
class Usage:
    """Of one call to a model. The input tokens include those read from a cache and those written to one."""

    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None = None
    cache_writes: int | None = None
    cost: float | None = None


@cache
def _is_listed(model: str) -> bool:
    from assay.evals.calls import litellm_route

    return litellm_route.known_price(model) is not None


def listed_cost(usage: Usage) -> float | None:
    """By LiteLLM's table, unless the cost was reported."""
    if usage.cost is not None or not (usage.model and usage.input_tokens and usage.output_tokens is not None):
        return usage.cost
    if not _is_listed(usage.model):
        return None
    from assay.evals.calls import litellm_route

    tokens = usage.input_tokens, usage.output_tokens, usage.cached_tokens or 0, usage.cache_writes or 0
    return litellm_route.cost_of(usage.model, *tokens)


def totals(calls: Sequence[Usage]) -> dict[str, float | str]:
    """An answer's tokens and cost. Each call is priced by its own model, and a sum with an unknown part is unknown."""
    parts: dict[str, list[float | None]] = {
        "input_tokens": [call.input_tokens for call in calls],
        "output_tokens": [call.output_tokens for call in calls],
        "cached_tokens": [call.cached_tokens for call in calls if call.cached_tokens is not None],
        "cost": list(map(listed_cost, calls)),
    }
    return {name: UNKNOWN if None in values else sum(filter(None, values)) for name, values in parts.items() if values}


def priced(answer: Answer, price: Price | None) -> Answer:
    """The eval's `price` outranks any other cost, where there are tokens to put it on."""
    if price and answer.input_tokens and answer.output_tokens is not None:
        answer.cost = price.of(answer.input_tokens, answer.output_tokens, answer.cached_tokens or 0)
    return answer
