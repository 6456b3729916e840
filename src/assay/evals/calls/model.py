"""A model, as a system or the judge names it, and the client that asks it."""

from functools import partial
from typing import Any

import orjson
from pydantic import Field, field_validator

from assay.core.answers import Answer
from assay.core.masking import is_secret, without_url_secrets
from assay.core.models import Config, JsonObject, problem_at
from assay.core.transcript import RawMessage
from assay.evals.calls.caller import CallSession
from assay.evals.calls.http import host_of, read_json, require_http_url
from assay.evals.calls.limits import CallLimits
from assay.evals.calls.reply import SignedThinking, read_completion

CHARACTERS_PER_TOKEN = 4
_MILLION = 1_000_000


class Price(Config):
    """USD per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached_input: float | None = Field(None, ge=0, description="Defaults to `input`.")

    def of(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        """Cached tokens are a part of the input tokens."""
        cached = cached_tokens * (self.input if self.cached_input is None else self.cached_input)
        return ((input_tokens - cached_tokens) * self.input + cached + output_tokens * self.output) / _MILLION


class ModelConfig(CallLimits):
    COST_SOURCE = "token counts"

    model: str = Field(description="As LiteLLM names it, or as the endpoint does.")
    endpoint: str | None = Field(None, description="An OpenAI-compatible server, called without LiteLLM.")
    api_key: str | None = Field(None, repr=False)
    params: JsonObject = Field({}, description="Sent with each request, such as temperature or max_tokens.")
    price: Price | None = None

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

    def destination(self) -> str:
        url = self.endpoint or self.params.get("api_base") or self.params.get("base_url")
        # Providers count each model's calls apart.
        return host_of(str(url)) if url else self.model

    def known_price(self) -> Price | None:
        if self.price or self.endpoint:
            return self.price
        from assay.evals.calls import litellm_route

        price = litellm_route.known_price(self.model)
        return Price(input=price[0] * _MILLION, output=price[1] * _MILLION) if price else None

    @property
    def most_output_tokens(self) -> int | None:
        most = self.params.get("max_completion_tokens") or self.params.get("max_tokens")
        return most if isinstance(most, int) else None


def without_secrets(config: Any) -> Any:
    """For fingerprints: a new key is not a new system."""
    if isinstance(config, dict):
        return {key: without_secrets(value) for key, value in config.items() if not is_secret(key, value)}
    return without_url_secrets(config) if isinstance(config, str) else config


class ModelClient:
    def __init__(self, name: str, config: ModelConfig, session: CallSession) -> None:
        self.caller = session.caller(name, config)
        self._config, self._http = config, session.http
        self._url = ""
        self._headers = {"Content-Type": "application/json"}
        if config.endpoint:
            base, mark, query = config.endpoint.partition("?")
            self._url = f"{base.rstrip('/').removesuffix('/chat/completions')}/chat/completions{mark}{query}"
        if config.api_key:
            self._headers["Authorization"] = f"Bearer {config.api_key}"

    async def ask(self, messages: list[RawMessage], signed: SignedThinking | None = None, **more: Any) -> Answer:
        request = {"model": self._config.model, "messages": messages, **self._config.params, **more}
        tokens = 0
        if self.caller.limiter.limits.tpm:
            tokens = len(orjson.dumps(request)) // CHARACTERS_PER_TOKEN + (self._config.most_output_tokens or 0)
        return await self.caller.call(partial(self._send, request, signed), tokens)

    async def _send(self, request: dict[str, Any], signed: SignedThinking | None) -> Answer:
        config = self._config
        if config.endpoint:
            content = await self._http.request("POST", self._url, self._headers, orjson.dumps(request))
            answer = read_completion(read_json(content))
        else:
            from assay.evals.calls import litellm_route

            # A copy, since LiteLLM rewrites messages and schemas in place for some providers.
            options = {"api_key": config.api_key, "timeout": config.timeout} | orjson.loads(orjson.dumps(request))
            answer = await litellm_route.send(options, signed)
        if config.price:
            is_counted = answer.input_tokens and answer.output_tokens is not None
            counts = answer.input_tokens or 0, answer.output_tokens or 0, answer.cached_tokens or 0
            answer.cost = config.price.of(*counts) if is_counted else None
        return answer
