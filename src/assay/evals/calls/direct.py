"""Sending to a hosted model directly, once one call has shown that LiteLLM would send and charge just the same."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import isclose
from typing import Any

import orjson

from assay.core.messages import RawMessage
from assay.evals.calls.http import Fault, Http, read_json
from assay.evals.calls.prices import Price
from assay.evals.calls.reply import Exchange, Reply, read_completion

# Above this, some models have another price.
MOST_PLAIN_TOKENS = 30_000
_PLAIN_DETAILS = {"cached_tokens", "reasoning_tokens", "text_tokens"}


def shape_of(request: dict[str, Any]) -> bytes | None:
    """All of a request but its texts. None where a message has more than a text, which LiteLLM might rewrite."""
    messages = request["messages"]
    if not all(len(each) == 2 and type(text := each.get("content")) is str and text.strip() for each in messages):
        return None
    return orjson.dumps(request | {"messages": [message.get("role") for message in messages]})


@dataclass(frozen=True)
class DirectRoute:
    url: str
    headers: dict[str, str]
    body: dict[str, Any]
    # The served model and service tier that `price` is for.
    priced: tuple[Any, Any]
    price: Price | None
    cost_of: Callable[[Any], float | None]

    async def complete(self, http: Http, messages: list[RawMessage]) -> Reply:
        body = orjson.dumps(self.body | {"messages": messages})
        return self.read(read_json(await http.request("POST", self.url, self.headers, body)))

    def read(self, native: Any) -> Reply:
        reply = read_completion(native)
        answer = reply.answer
        if answer.cost is None and answer.input_tokens and answer.output_tokens is not None:
            if not self._is_plain(native, answer.input_tokens):
                answer.cost = self.cost_of(native)
            elif self.price:
                answer.cost = self.price.of(answer.input_tokens, answer.output_tokens, answer.cached_tokens or 0)
        return reply

    def _is_plain(self, native: Any, input_tokens: int) -> bool:
        usage = native["usage"]
        details = (usage.get("prompt_tokens_details") or {}) | (usage.get("completion_tokens_details") or {})
        is_simple = not any(count for name, count in details.items() if name not in _PLAIN_DETAILS)
        return is_simple and input_tokens <= MOST_PLAIN_TOKENS and _what_is_priced(native) == self.priced


def _what_is_priced(native: Any) -> tuple[Any, Any]:
    return native.get("model"), native.get("service_tier")


def _plain_price(exchange: Exchange) -> Price | None:
    """From what LiteLLM would charge for a thousand tokens of each kind."""

    def cost(given: int, written: int, cached: int = 0) -> float:
        usage = {"prompt_tokens": given, "completion_tokens": written, "total_tokens": given + written}
        reply = exchange.reply | {"usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}}}
        return 1000 * (exchange.cost_of(reply) or 0)

    given = cost(1000, 0)
    price = Price(input=given, output=max(0, cost(1000, 1000) - given), cached_input=cost(1000, 0, 1000))
    return price if price.input or price.output else None


def direct_route(request: dict[str, Any], reply: Reply, exchange: Exchange) -> DirectRoute | None:
    """None unless the messages went out as they were, and the reply reads and costs the same without LiteLLM."""
    if exchange.is_signed or not exchange.url.partition("?")[0].endswith("/chat/completions"):
        return None
    try:
        body = orjson.loads(exchange.request)
        route = DirectRoute(
            exchange.url,
            exchange.headers,
            body,
            _what_is_priced(exchange.reply),
            _plain_price(exchange),
            exchange.cost_of,
        )
        ours = route.read(exchange.reply)
    except Fault, ValueError, AttributeError:
        return None
    return route if reads_the_same(ours, reply) and body.get("messages") == request["messages"] else None


def reads_the_same(direct: Reply, through_litellm: Reply) -> bool:
    ours, theirs = direct.answer, through_litellm.answer
    if (ours.cost is None) != (theirs.cost is None) or not isclose(ours.cost or 0, theirs.cost or 0, rel_tol=1e-6):
        return False
    return replace(ours, cost=None) == replace(theirs, cost=None)
