"""A model, as a system or the judge names it, and the client that asks it."""

import os
import re
from collections.abc import Awaitable
from datetime import date
from functools import cache
from typing import Any

import orjson
from pydantic import Field, field_validator

from assay.core.answers import Answer
from assay.core.masking import excerpt, is_secret, without_url_secrets
from assay.core.messages import RawMessage
from assay.core.models import JsonObject, problem_at
from assay.evals.calls.batches import BATCH_SHARE, Batcher
from assay.evals.calls.caller import CallSession
from assay.evals.calls.direct import DirectRoute, direct_route, shape_of
from assay.evals.calls.direct_claude import ClaudeRoute, claude_route
from assay.evals.calls.http import Fault, host_of, http_fault, read_json, require_http_url
from assay.evals.calls.limits import CallLimits
from assay.evals.calls.prices import MILLION, Price, priced
from assay.evals.calls.reply import Exchange, Reply, declined_reply, read_completion

CHARACTERS_PER_TOKEN = 4
MOST_ROUTES = 1000
# About what providers count for an image or a page.
TOKENS_PER_FILE = 1500
_DATA_URL = re.compile(rb'"data:[\w/.+-]+;base64,[^"]*+"')


class ModelConfig(CallLimits):
    COST_SOURCE = "token counts"

    model: str = Field(description="The model's name in LiteLLM, or at the `endpoint`.")
    endpoint: str | None = Field(None, description="An OpenAI-compatible server, called without LiteLLM.")
    api_key: str | None = Field(
        None, repr=False, description="The key, as ${VAR}. Hosted models find theirs in the environment."
    )
    params: JsonObject = Field({}, description="Sent with each request, such as temperature or max_tokens.")
    price: Price | None = Field(
        None, description="What tokens cost. The default is the reported cost, or LiteLLM's table."
    )
    batch: bool = Field(False, description="Send a run's calls through the provider's batch API, at half the price.")

    @field_validator("params")
    @classmethod
    def _leave_the_request_whole(cls, params: dict[str, Any]) -> dict[str, Any]:
        for key in ("model", "messages", "stream", "n"):
            if params.get(key) not in (None, False, 1) or params.get(key) is True:
                raise problem_at(key, "assay sets this itself, and reads one whole reply per call. Remove it.")
        return params

    def require_access(self) -> None:
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise ValueError("the API key holds a line break or another stray character. Copy it again.")
        if self.endpoint:
            require_http_url(self.endpoint)
        else:
            from assay.evals.calls import litellm_route

            litellm_route.require_access(self.model, {"api_key": self.api_key, **self.params})
            if self.batch and litellm_route.provider_of(self.model, self.params) not in ("openai", "anthropic"):
                raise ValueError("`batch` works with OpenAI's and Anthropic's APIs only. Remove it.")

    def shutdown_date(self) -> date | None:
        """Behind an `endpoint`, a name says nothing of whose model it is."""
        if self.endpoint:
            return None
        from assay.evals.calls import litellm_route

        return litellm_route.shutdown_date(self.model)

    def destination(self) -> str:
        url = self.endpoint or self.params.get("api_base") or self.params.get("base_url")
        # Providers count each model's calls apart.
        return host_of(str(url)) if url else self.model

    def addresses_in_environment(self) -> dict[str, str]:
        """The variables, such as OPENAI_API_BASE, that send its calls to another server."""
        if self.endpoint:
            return {}
        from assay.evals.calls import litellm_route

        prefix = litellm_route.provider_of(self.model, self.params).partition("_")[0].upper()
        return {
            name: value
            for name, value in sorted(os.environ.items())
            if value and name.startswith(prefix) and name.endswith(("_API_BASE", "_BASE_URL", "_ENDPOINT"))
        }

    def known_price(self) -> Price | None:
        if self.price or self.endpoint:
            return self.price
        from assay.evals.calls import litellm_route

        price = litellm_route.known_price(self.model)
        return Price(input=price[0] * MILLION, output=price[1] * MILLION) if price else None

    @property
    def most_output_tokens(self) -> int | None:
        most = self.params.get("max_completion_tokens") or self.params.get("max_tokens")
        return most if isinstance(most, int) else None


def without_secrets(config: Any) -> Any:
    """For fingerprints: a new key is not a new system."""
    if isinstance(config, dict):
        return {key: without_secrets(value) for key, value in config.items() if not is_secret(key, value)}
    return without_url_secrets(config) if isinstance(config, str) else config


@cache
def _url_of(endpoint: str, route: str) -> str:
    base, mark, query = endpoint.partition("?")
    return f"{base.rstrip('/').removesuffix(f'/{route}')}/{route}{mark}{query}"


class ModelClient:
    def __init__(self, name: str, config: ModelConfig, session: CallSession) -> None:
        self._batcher: Batcher | None = None
        if config.batch and session.jobs:
            self.caller, self._batcher = session.batched(name, config)
        else:
            self.caller = session.caller(name, config)
        # What LiteLLM has settled, by the shape of a request. None where it must go on sending them itself.
        self._routes: dict[bytes, DirectRoute | ClaudeRoute | None] = {}
        self._config, self._http = config, session.http
        self._headers = {"Content-Type": "application/json"}
        if config.api_key:
            self._headers["Authorization"] = f"Bearer {config.api_key}"

    async def ask(self, messages: list[RawMessage], **more: Any) -> Answer:
        return (await self.converse(messages, **more)).answer

    async def converse(self, messages: list[RawMessage], **more: Any) -> Reply:
        """Like `ask`, for a caller that will send the reply back."""
        request = {"model": self._config.model, "messages": messages, **self._config.params, **more}
        message: RawMessage = {}

        async def send() -> Answer:
            nonlocal message
            try:
                reply = await self._complete(request)
            except Fault as fault:
                if fault.kind != "declined":
                    raise
                reply = declined_reply()
            message = reply.message
            answer = self._priced(reply.answer)
            if self._batcher and answer.cost:
                answer.cost *= BATCH_SHARE
            return answer

        answer = await self.caller.call(send, self._tokens(request), times_itself=bool(self._batcher))
        if self._batcher:
            if self._batcher.fault:
                raise self._batcher.fault
            # The wait for a batch says nothing of the model's speed.
            answer.latency = None
            # That status is only how a failure is handed to the route.
            answer.error = answer.error and answer.error.replace("HTTP 400: its batch", "its batch")
        return Reply(answer, message)

    async def embed(self, texts: list[str]) -> list[list[float]] | str:
        """A vector for each text, or else what went wrong."""
        request = {"model": self._config.model, "input": texts, **self._config.params}

        async def send() -> Answer:
            if self._config.endpoint:
                reply, cost = await self._post("embeddings", request), None
            else:
                from assay.evals.calls import litellm_route

                reply, cost = await litellm_route.embed(self._for_litellm(request))
            try:
                by_index = {item["index"]: list(map(float, item["embedding"])) for item in reply["data"]}
                vectors, tokens = [by_index[index] for index in range(len(texts))], reply["usage"]["prompt_tokens"]
            except LookupError, TypeError, ValueError:
                raise Fault("refused", f"the reply holds no embeddings: {excerpt(str(reply), 200)}") from None
            return self._priced(Answer(state=vectors, input_tokens=tokens, output_tokens=0, cost=cost))

        answer = await self.caller.call(send, self._tokens(request))
        return answer.error or list(answer.state)

    def _tokens(self, request: dict[str, Any]) -> int:
        if not self.caller.limiter.limits.tpm:
            return 0
        text, files = _DATA_URL.subn(b"", orjson.dumps(request))
        return len(text) // CHARACTERS_PER_TOKEN + files * TOKENS_PER_FILE + (self._config.most_output_tokens or 0)

    async def _complete(self, request: dict[str, Any]) -> Reply:
        if self._config.endpoint and self._batcher:
            url = _url_of(self._config.endpoint, "chat/completions")
            outcome = await self._batcher.send(url, self._headers, orjson.dumps(request))
            if outcome.status != 200:
                raise http_fault(outcome.status, outcome.body.decode())
            return read_completion(read_json(outcome.body))
        if self._config.endpoint:
            return read_completion(await self._post("chat/completions", request))
        from assay.evals.calls import litellm_route

        shape = None if self._batcher else shape_of(request)
        if shape and (route := self._routes.get(shape)):
            try:
                return await route.complete(self._http, request["messages"])
            except Fault as fault:
                # A token may have run out, and only LiteLLM can get another.
                if not str(fault).startswith("HTTP 401"):
                    raise
                self._routes[shape] = None
        reply, exchange = await litellm_route.complete(self._for_litellm(request), self._batcher)
        if shape and shape not in self._routes and len(self._routes) < MOST_ROUTES:
            self._routes[shape] = self._route_like(request, reply, exchange) if exchange else None
        return reply

    def _route_like(
        self, request: dict[str, Any], reply: Reply, exchange: Exchange
    ) -> DirectRoute | ClaudeRoute | None:
        from assay.evals.calls import litellm_route

        def fallback(messages: list[RawMessage], content: bytes) -> Awaitable[Reply]:
            return litellm_route.read_received(self._for_litellm(request | {"messages": messages}), content)

        listed = litellm_route.known_price(self._config.model)
        price = Price(input=listed[0] * MILLION, output=listed[1] * MILLION) if listed else None
        return direct_route(request, reply, exchange) or claude_route(request, reply, exchange, price, fallback)

    async def _post(self, route: str, request: dict[str, Any]) -> Any:
        url = _url_of(self._config.endpoint or "", route)
        return read_json(await self._http.request("POST", url, self._headers, orjson.dumps(request)))

    def _for_litellm(self, request: dict[str, Any]) -> dict[str, Any]:
        # A copy, since LiteLLM rewrites messages and schemas in place for some providers.
        return {"api_key": self._config.api_key, "timeout": self._config.timeout, **orjson.loads(orjson.dumps(request))}

    def _priced(self, answer: Answer) -> Answer:
        if self._config.price:
            answer.cost = None
        return priced(answer, self._config.price)
