"""The send step for providers that LiteLLM knows. It takes over a second to import, so only this file does."""

import gc
import logging
import re
import warnings
from contextvars import ContextVar
from functools import wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import litellm

from assay.core.answers import Answer
from assay.core.masking import describe
from assay.evals.calls.http import Fault, http_fault
from assay.evals.calls.reply import SignedThinking, read_completion

litellm.suppress_debug_info = True


logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", message=".*TypedDict class .* `ReadOnly` qualifier")
# Its import leaves millions of objects that every later collection would walk through.
gc.freeze()

_is_our_call = ContextVar("is_our_call", default=False)


def _refuse_redirects(client: Any) -> None:
    """Keep an HTTP client class from following a redirect, with the key, during our calls.

    LiteLLM has no setting for this, and makes its clients in many places.
    """
    send = client.send

    @wraps(send)
    def send_without_redirects(*arguments: Any, **options: Any) -> Any:
        return send(*arguments, **options | ({"follow_redirects": False} if _is_our_call.get() else {}))

    client.send = send_without_redirects


for _library in filter(find_spec, ("httpx", "httpx2")):
    _refuse_redirects(import_module(_library).AsyncClient)
    _refuse_redirects(import_module(_library).Client)

_NO_KEY = re.compile(r"Missing (credentials|\w+ API key)", re.IGNORECASE)


def require_access(model: str, options: dict[str, Any]) -> None:
    try:
        litellm.get_llm_provider(model, options.get("custom_llm_provider"), options.get("api_base"))
    except Exception:
        raise ValueError(
            f'LiteLLM does not know who provides "{model}". Write it as openai/gpt-5-mini, '
            "or add `endpoint:` for an OpenAI-compatible server."
        ) from None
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


def _redirect_status(error: BaseException | None) -> int | None:
    """LiteLLM reports some providers' redirects as a lost connection."""
    while error:
        if 300 <= (status := getattr(getattr(error, "response", None), "status_code", 0)) < 400:
            return int(status)
        error = error.__context__
    return None


def _cost(request: dict[str, Any], response: Any) -> float | None:
    """LiteLLM gives 0, or raises, for a model that it has no price for."""
    try:
        return litellm.completion_cost(response, request["model"]) or None
    except Exception:
        return None


async def send(request: dict[str, Any], signed: SignedThinking | None) -> Answer:
    position = len(request["messages"])
    if signed:
        signed.restore(request["messages"])
    is_ours = _is_our_call.set(True)
    try:
        # Its own retries, and the OpenAI client's, would multiply with ours.
        response = await litellm.acompletion(**{**request, "num_retries": 0, "max_retries": 0})
    except litellm.Timeout:
        raise TimeoutError from None
    except Exception as error:
        status = _redirect_status(error) or getattr(error, "status_code", None)
        if not isinstance(status, int):
            raise Fault("refused", describe(error)) from None
        # An empty variable, such as a secret that CI withholds, passes LiteLLM's check and then comes as a 500.
        if status == 500 and _NO_KEY.search(str(error)):
            raise Fault("fatal", f"{request['model']} has no key. Check that its variable is not empty.") from None
        # LiteLLM makes up a 422 where Gemini's 200 holds an error or no JSON.
        if status == 422 and "Error converting to valid response block" in str(error):
            raise Fault("transient", describe(error)) from None
        headers = getattr(error, "litellm_response_headers", None) or {}
        raise http_fault(status, str(error), headers.get("retry-after")) from None
    finally:
        _is_our_call.reset(is_ours)
    reply = response.model_dump(warnings=False)
    answer = read_completion(reply)
    if signed:
        signed.keep(position, reply["choices"][0]["message"])
    answer.cost = _cost(request, response)
    return answer
