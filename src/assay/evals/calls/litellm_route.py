"""The send step for providers that LiteLLM knows. It takes over a second to import, so only this file does."""

import gc
import logging
import os
import re
import warnings
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any, cast

import litellm
import orjson
from litellm.litellm_core_utils.hidden_params import get_hidden_params

from assay.core.masking import describe
from assay.core.messages import RawMessage
from assay.evals.calls.batch_apis import Outcome
from assay.evals.calls.batches import Batcher
from assay.evals.calls.http import UNTRUSTED, Fault, http_fault, private_ca
from assay.evals.calls.reply import Exchange, Reply, read_completion

litellm.suppress_debug_info = True


logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", message=".*TypedDict class .* `ReadOnly` qualifier")
# Its import leaves millions of objects that every later collection would walk through.
gc.freeze()

if (bundle := private_ca()) and not os.environ.get("SSL_CERT_FILE"):
    litellm.ssl_verify = bundle


@dataclass(frozen=True)
class _Replay:
    """Stands in for the network, with a reply that has already come."""

    content: bytes

    async def send(self, url: str, headers: dict[str, str], body: bytes) -> Outcome:
        return Outcome(200, self.content)


# During one of our calls, the HTTP responses that it has had.
_responses: ContextVar[list[Any] | None] = ContextVar("responses", default=None)
# And what takes the place of the network for it.
_batcher: ContextVar[Batcher | _Replay | None] = ContextVar("batcher", default=None)


def _sendable(headers: Any) -> dict[str, str]:
    """Without those that belong to one connection or body."""
    return {
        name: value
        for name, value in headers.items()
        if name not in ("host", "content-length", "connection", "accept-encoding")
    }


def _watch(library: Any) -> None:
    """During our calls, keep the provider's own response, and follow no redirect with the key.

    LiteLLM has no setting for either, and makes its clients in many places.
    """
    send_async, send_sync = library.AsyncClient.send, library.Client.send

    @wraps(send_async)
    async def watched(*arguments: Any, **options: Any) -> Any:
        if (responses := _responses.get()) is None:
            return await send_async(*arguments, **options)
        if batcher := _batcher.get():
            request = options.get("request") or arguments[1]
            outcome = await batcher.send(str(request.url), _sendable(request.headers), request.content)
            headers = {"content-type": "application/json"}
            responses.append(library.Response(outcome.status, content=outcome.body, headers=headers, request=request))
            responses[-1].elapsed = timedelta()
        else:
            responses.append(await send_async(*arguments, **options | {"follow_redirects": False}))
        return responses[-1]

    @wraps(send_sync)
    def without_redirects(*arguments: Any, **options: Any) -> Any:
        return send_sync(*arguments, **options | ({} if _responses.get() is None else {"follow_redirects": False}))

    library.AsyncClient.send, library.Client.send = watched, without_redirects


for _library in filter(find_spec, ("httpx", "httpx2")):
    _watch(import_module(_library))

_CLAUDE_BLOCKS = "claude_blocks"
_THINKING = ("thinking", "redacted_thinking")
_NO_KEY = re.compile(r"Missing (credentials|\w+ API key)", re.IGNORECASE)
_UNREACHABLE = re.compile(r"ConnectError|ClientConnector|ServerDisconnected|ReadError|RemoteProtocolError")


def provider_of(model: str, options: dict[str, Any]) -> str:
    try:
        return str(litellm.get_llm_provider(model, options.get("custom_llm_provider"), options.get("api_base"))[1])
    except Exception:
        raise ValueError(
            f'LiteLLM does not know who provides "{model}". Write it as openai/gpt-6.1-terra, '
            "or add `endpoint:` for an OpenAI-compatible server."
        ) from None


def require_access(model: str, options: dict[str, Any]) -> None:
    provider_of(model, options)
    if not options.get("api_key"):
        missing = litellm.validate_environment(model, api_base=options.get("api_base"))["missing_keys"]
        # Other kinds of credential, such as a cloud role, can't be seen from here.
        if missing and all(name.endswith("_API_KEY") for name in missing):
            raise ValueError(f"{model} needs a key. Set {' or '.join(missing)}, or add `api_key: ${{VAR}}`.")


def known_price(model: str) -> tuple[float, float] | None:
    """USD per input token and per output token. LiteLLM lists 0 for models that it has no price for."""
    try:
        info = litellm.get_model_info(model)
    except Exception:
        return None
    price = info.get("input_cost_per_token") or 0.0, info.get("output_cost_per_token") or 0.0
    return price if any(price) else None


def shutdown_date(model: str) -> date | None:
    """The day from which its provider no longer serves it, where LiteLLM's table has one."""
    with suppress(Exception):
        return date.fromisoformat(litellm.model_cost[litellm.get_model_info(model)["key"]]["deprecation_date"])
    return None


def cost_of(model: str, input_tokens: int, output_tokens: int, cached_tokens: int, cache_writes: int) -> float | None:
    details = {"cached_tokens": cached_tokens, "cache_creation_tokens": cache_writes}
    usage = litellm.Usage(input_tokens, output_tokens, input_tokens + output_tokens, prompt_tokens_details=details)
    with suppress(Exception):
        return float(sum(litellm.cost_per_token(model, input_tokens, output_tokens, usage_object=usage))) or None
    return None


def _files_in(request: dict[str, Any]) -> list[bytes]:
    """The start of each image or document, as it is sent."""
    contents = [
        content for message in request.get("messages", ()) if isinstance(content := message.get("content"), list)
    ]
    return re.findall(rb'"data:[\w/.+-]+;base64,([^"]{1,400})', orjson.dumps(contents)) if contents else []


async def complete(request: dict[str, Any], batcher: Batcher | _Replay | None = None) -> tuple[Reply, Exchange | None]:
    request["messages"] = [piece for message in request["messages"] for piece in _in_written_order(message)]
    token = _batcher.set(batcher)
    try:
        response, native, sent = await _call(litellm.acompletion, request)
    finally:
        _batcher.reset(token)
    reply = read_completion(response.model_dump(warnings=False), native)
    answer, counted = reply.answer, getattr(response, "usage", None)
    if answer.cost is None and (cost := _cost(response)):
        uncounted = max(0, (answer.output_tokens or 0) - (counted.completion_tokens if counted else 0))
        price = known_price(request["model"]) if uncounted else (0, 0)
        answer.cost = cost + uncounted * price[1] if price else None
    if isinstance(native, dict) and native.get("type") == "message" and reply.message.get("thinking_blocks"):
        reply.message[_CLAUDE_BLOCKS] = native["content"]
    if not (sent and isinstance(native, dict) and (native.get("choices") or native.get("type") == "message")):
        return reply, None
    provider = (get_hidden_params(response) or {}).get("custom_llm_provider")
    cost_of_reply = partial(_cost_of_reply, request["model"], provider)
    return reply, Exchange(str(sent.url), _sendable(sent.headers), sent.content, native, cost_of_reply)


async def read_received(request: dict[str, Any], content: bytes) -> Reply:
    return (await complete(request, _Replay(content)))[0]


def _cost_of_reply(asked: str, provider: str | None, native: Any) -> float | None:
    with suppress(Exception):
        response = litellm.ModelResponse(model=native.get("model"), usage=litellm.Usage(**native["usage"]))
        options = {"custom_llm_provider": provider, "service_tier": native.get("service_tier")}
        return float(litellm.completion_cost(response, asked, **options)) or None
    return None


def _in_written_order(message: RawMessage) -> list[RawMessage]:
    """Claude wants its blocks back in their order, and LiteLLM puts tool calls last. But it joins adjacent messages."""
    blocks, calls = message.pop(_CLAUDE_BLOCKS, ()), message.get("tool_calls") or []
    kinds = [block["type"] for block in blocks]
    if not calls or kinds.count("tool_use") != len(calls) or set(kinds) - {*_THINKING, "text", "tool_use"}:
        return [message]
    pieces: list[RawMessage] = []
    for block in blocks:
        piece: RawMessage = {"role": "assistant", "content": block.get("text")}
        if block["type"] in _THINKING:
            piece["thinking_blocks"] = [block]
        elif block["type"] == "tool_use":
            piece["tool_calls"] = [calls.pop(0)]
        pieces += [piece] if block["type"] != "text" or block["text"].strip() else []
    return pieces


async def embed(request: dict[str, Any]) -> tuple[Any, float | None]:
    """The reply in OpenAI's format, and its cost."""
    response, *_ = await _call(litellm.aembedding, request)
    return response.model_dump(warnings=False), _cost(response)


def _cost(response: Any) -> float | None:
    """LiteLLM gives 0 for a model that it has no price for."""
    return (get_hidden_params(response) or {}).get("response_cost") or None


async def _call(function: Any, request: dict[str, Any]) -> tuple[Any, Any, Any]:
    """LiteLLM's response, the provider's own as JSON, and the request that got it."""
    responses: list[Any] = []
    files = _files_in(request)
    token = _responses.set(responses)
    try:
        # Its own retries, and the OpenAI client's, would multiply with ours.
        response = await function(**{**request, "num_retries": 0, "max_retries": 0})
    except litellm.Timeout:
        raise TimeoutError from None
    except Exception as error:
        raise _fault(error, request["model"], responses[-1] if responses else None) from None
    finally:
        _responses.reset(token)
    # For some providers, it leaves them out in silence.
    if files and responses and not all(start in responses[-1].request.content for start in files):
        raise Fault("refused", "LiteLLM does not pass this kind of attachment on to this model. Use another model.")
    with suppress(Exception):  # It is no JSON, or came by another way than httpx.
        return response, orjson.loads(responses[-1].content), responses[-1].request
    return response, None, None


def _fault(error: Exception, model: str, response: Any) -> Fault:
    # LiteLLM's exceptions lose the provider's error code, and sometimes its status.
    if response is not None and response.status_code >= 300 and response.is_closed:
        return http_fault(response.status_code, response.text, response.headers.get("retry-after"))
    status, causes, cause = getattr(error, "status_code", None), "", cast(BaseException | None, error)
    while cause:
        causes, cause = f"{causes} {type(cause).__name__} {cause}", cause.__context__
    if "CERTIFICATE_VERIFY_FAILED" in causes:
        return Fault("fatal", f"{model} can't be used: {UNTRUSTED}")
    # An empty variable, such as a secret that CI withholds, passes LiteLLM's check and then comes as a 500.
    if status == 500 and _NO_KEY.search(str(error)):
        return Fault("fatal", f"{model} has no key. Check that its variable is not empty.")
    if response is None and _UNREACHABLE.search(causes):
        return Fault("outage", describe(error))
    # LiteLLM makes up a 422 where Gemini's 200 holds an error or no JSON.
    if status == 422 and "Error converting to valid response block" in str(error):
        return Fault("transient", describe(error))
    return http_fault(status, str(error)) if isinstance(status, int) else Fault("refused", describe(error))
