"""The direct route for Anthropic's format. It reads replies of plain text itself, and hands any other to LiteLLM."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import orjson

from assay.core.messages import RawMessage
from assay.evals.calls.direct import MOST_PLAIN_TOKENS, reads_the_same
from assay.evals.calls.http import Fault, Http, read_json
from assay.evals.calls.prices import Price
from assay.evals.calls.reply import Exchange, Reply, read_completion

_COUNTS = ("input_tokens", "output_tokens")

# Reads a reply that has already come, to the request with these messages.
Fallback = Callable[[list[RawMessage], bytes], Awaitable[Reply]]


@dataclass(frozen=True)
class ClaudeRoute:
    url: str
    headers: dict[str, str]
    # The request's body, cut where a message's text goes, and which message follows each piece.
    pieces: list[bytes]
    order: list[int]
    terms: Any
    price: Price | None
    fallback: Fallback

    async def complete(self, http: Http, messages: list[RawMessage]) -> Reply:
        texts = [*(orjson.dumps(message["content"]) for message in messages), b""]
        body = b"".join(piece + texts[index] for piece, index in zip(self.pieces, self.order, strict=True))
        content = await http.request("POST", self.url, self.headers, body)
        return self.read(read_json(content)) or await self.fallback(messages, content)

    def read(self, native: Any) -> Reply | None:
        match native:
            case {
                "type": "message",
                "stop_reason": "end_turn",
                "content": [{"type": "text", "text": str(text), **more}],
                "usage": {"input_tokens": int(given), "output_tokens": int(written)},
            } if not any(more.values()) and given <= MOST_PLAIN_TOKENS and _terms(native) == self.terms:
                usage = {"prompt_tokens": given, "completion_tokens": written}
                usage_details = usage | {"prompt_tokens_details": {"cached_tokens": 0}}
                choice = {"message": {"content": text}, "finish_reason": "stop"}
                reply = read_completion({"model": native.get("model"), "choices": [choice], "usage": usage_details})
                reply.answer.cost = self.price.of(given, written) if self.price else None
                return reply
        return None


def _terms(native: dict[str, Any]) -> Any:
    """All that a price could depend on, apart from the counts of plain tokens."""
    return native.get("model"), {name: value for name, value in native["usage"].items() if name not in _COUNTS}


def claude_route(
    request: dict[str, Any], reply: Reply, exchange: Exchange, price: Price | None, fallback: Fallback
) -> ClaudeRoute | None:
    """None unless each message's text went out once and unchanged, and the reply reads and costs the same here."""
    texts = [orjson.dumps(message["content"]) for message in request["messages"]]
    # LiteLLM trims a last message of the assistant's.
    if exchange.is_signed or not exchange.url.endswith("/v1/messages") or request["messages"][-1]["role"] != "user":
        return None
    try:
        body = orjson.dumps(orjson.loads(exchange.request))
        if len(set(texts)) < len(texts) or any(body.count(text) != 1 for text in texts):
            return None
        order, pieces = sorted(range(len(texts)), key=lambda index: body.index(texts[index])), []
        for index in order:
            piece, _, body = body.partition(texts[index])
            pieces.append(piece)
        route = ClaudeRoute(
            exchange.url, exchange.headers, [*pieces, body], [*order, -1], _terms(exchange.reply), price, fallback
        )
        ours = route.read(exchange.reply)
    except Fault, ValueError, LookupError, AttributeError:
        return None
    return route if ours and reads_the_same(ours, reply) else None
