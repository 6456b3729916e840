"""The send step for providers that LiteLLM knows. It takes over a second to import, so only this file does."""

import gc
import logging
import re
import warnings
from typing import Any

import litellm

from assay.answers import Answer
from assay.calls.faults import Fault, http_fault
from assay.calls.reply import read_completion
from assay.calls.signed_thinking import SignedThinking
from assay.masking import describe

litellm.suppress_debug_info = True
logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", message=".*TypedDict class .* `ReadOnly` qualifier")
# Its import leaves millions of objects that every later collection would walk through.
gc.freeze()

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


async def send(request: dict[str, Any], signed: SignedThinking | None) -> Answer:
    position = len(request["messages"])
    if signed:
        signed.restore(request["messages"])
    try:
        # Its own retries, and the OpenAI client's, would multiply with ours.
        response = await litellm.acompletion(**{**request, "num_retries": 0, "max_retries": 0})
    except litellm.Timeout:
        raise TimeoutError from None
    except Exception as error:
        status = getattr(error, "status_code", None)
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
    reply = response.model_dump(warnings=False)
    answer = read_completion(reply)
    if signed:
        signed.keep(position, reply["choices"][0]["message"])
    answer.cost = response._hidden_params.get("response_cost") or None
    return answer
