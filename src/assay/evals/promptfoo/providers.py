"""promptfoo's providers and prompts, as systems."""

import os
import re
from collections.abc import Iterator
from typing import Any

import orjson
from jinja2 import Environment, TemplateError

from assay.core import masking
from assay.core.errors import InputError
from assay.core.files.cells import as_text
from assay.core.files.text import decode, read_bytes
from assay.core.files.yaml_text import load_yaml, untyped
from assay.evals.calls.model import ModelConfig
from assay.evals.promptfoo.suite import FILE, NotCarriedError, Part, Suite

# By promptfoo's prefix, LiteLLM's.
_PROVIDERS = {
    **{name: name for name in ("openai", "anthropic", "azure", "bedrock", "mistral", "groq", "openrouter", "deepseek")},
    **{name: name for name in ("xai", "cohere", "perplexity", "cerebras")},
    "azureopenai": "azure",
    "google": "gemini",
    "vertex": "vertex_ai",
    "ollama": "ollama_chat",
    "togetherai": "together_ai",
    "fireworks": "fireworks_ai",
}
_ROUTES = ("chat:", "responses:", "messages:", "completion:", "converse:", "embedding:", "embeddings:")
_PARAMETERS = {
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed", "stop", "reasoning_effort"),
    *("presence_penalty", "frequency_penalty", "response_format", "tools", "tool_choice", "thinking"),
}
_OTHER_NAMES = {"max_output_tokens": "max_tokens", "maxOutputTokens": "max_tokens", "topP": "top_p", "topK": "top_k"}
_ACCESS = {"apiBaseUrl", "apiKey", "apiKeyEnvar"}
_ENVIRONMENT = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
_PROMPT_FILE = re.compile(r"[^\n{}]+\.(txt|md|j2|json|ya?ml|jsonl|csv|[cm]?js|ts|py|sh)(:\w+)?")
_PROMPT = re.compile(r"\{\{\s*prompt\s*\}\}")
_REPLY_PATH = re.compile(r"json((?:\??\.\w+|\[\d+\])+);?")

Prompt = str | list[Part]


def providers_in(suite: Suite, written: Any) -> Iterator[Part]:
    for item in written if isinstance(written, list) else [written] if written else []:
        if isinstance(item, str) and item.startswith(FILE) and item.endswith((".yaml", ".yml", ".json")):
            yield from providers_in(suite, suite.load(item))
        elif isinstance(item, dict) and "id" not in item and len(item) == 1:
            ((name, options),) = item.items()
            yield {"id": name} | (options if isinstance(options, dict) else {})
        else:
            yield item if isinstance(item, dict) else {"id": as_text(item)}


def model_of(provider: Part, suite: Suite) -> Part:
    """The keys that name a model and reach it. Raises NotCarriedError."""
    name, config = as_text(provider.get("id")), provider.get("config") or {}
    prefix, _, model = name.partition(":")
    model = next((model.removeprefix(route) for route in _ROUTES if model.startswith(route)), model)
    if prefix not in _PROVIDERS or not model or (prefix == "openai" and model.startswith(("assistant:", "image:"))):
        raise NotCarriedError(f"the provider {name}")
    keys: Part = {"model": f"{_PROVIDERS[prefix]}/{model}"}
    params = {_OTHER_NAMES.get(key, key): value for key, value in config.items() if key not in _ACCESS}
    suite.left_out.update(f"the setting {key} of {name}" for key in params.keys() - _PARAMETERS)
    params = {key: suite.inline(value) for key, value in params.items() if key in _PARAMETERS}
    variable = config.get("apiKeyEnvar") or (
        found[1] if (found := _ENVIRONMENT.search(as_text(config.get("apiKey")))) else None
    )
    if address := config.get("apiBaseUrl"):
        if prefix == "openai":
            keys = {"model": model, "endpoint": _with_variables(address)}
        else:
            params["api_base"] = _with_variables(address)
        # Calls to an endpoint are not priced by the model's name, as promptfoo's are.
        if "endpoint" in keys and (price := ModelConfig(model=f"openai/{model}").known_price()):
            keys["price"] = {"input": round(price.input, 6), "output": round(price.output, 6)}
    if variable or (config.get("apiKey") and "endpoint" in keys):
        keys["api_key"] = f"${{{variable or 'OPENAI_API_KEY'}}}"
    elif "endpoint" in keys and os.environ.get("OPENAI_API_KEY"):
        keys["api_key"] = "${OPENAI_API_KEY}"
    if config.get("apiKey") and not variable:
        suite.left_out[f"the key that is written out for {name}; set it in the environment"] += 1
    return keys | ({"params": params} if params else {})


def _with_variables(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_variables(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_variables, value))
    return _ENVIRONMENT.sub(r"${\1}", value) if isinstance(value, str) else value


def system_of(provider: Part, prompt: Prompt, prompt_file: str, suite: Suite) -> Part:
    """Raises NotCarriedError."""
    name, config = as_text(provider.get("id")), provider.get("config") or {}
    if provider.get("transform"):
        raise NotCarriedError(f"the provider {name}, which has a transform")
    if not re.match(r"https?(:|$)", name):
        return model_of(provider, suite) | {"prompt": prompt_file}
    path = _REPLY_PATH.fullmatch(as_text(config.get("transformResponse", config.get("responseParser"))).strip())
    unknown = config.keys() - {"url", "method", "headers", "body", "transformResponse", "responseParser"}
    if unknown or not path or not isinstance(prompt, str) or not isinstance(config.get("body"), dict):
        raise NotCarriedError(f"the provider {masking.without_url_secrets(name)}; write it as an `http` system")
    body = orjson.loads(
        _PROMPT.sub(lambda _: orjson.dumps(prompt).decode()[1:-1], orjson.dumps(config["body"]).decode())
    )
    request = {"url": config.get("url", name), "method": config.get("method", "POST").upper()}
    request |= _without_secrets({"headers": config.get("headers") or {}, "body": body}, suite)
    request["url"] = _url_without_secrets(request["url"], suite)
    return {"http": _with_variables(request | {"output": path[1].replace("?", "").removeprefix(".")})}


def _variable_for(name: str, suite: Suite) -> str:
    suite.variables.add(variable := re.sub(r"[^A-Z0-9]", "_", name.upper()))
    return f"${{{variable}}}"


def _without_secrets(value: Any, suite: Suite, name: str = "") -> Any:
    """The eval file is meant for git, so a secret that is written out becomes a variable."""
    if isinstance(value, dict):
        return {key: _without_secrets(item, suite, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item, suite, name) for item in value]
    is_written = isinstance(value, str) and "{{" not in value
    is_secret = is_written and (masking.is_secret(name, value) or masking.mask(value) != value)
    return _variable_for(name, suite) if is_secret else value


def _url_without_secrets(url: str, suite: Suite) -> str:
    def parameter(found: re.Match[str]) -> str:
        is_secret = (found[1] == "code" and len(found[2]) >= masking.SHORTEST_SECRET) or masking.is_secret(
            *found.groups()
        )
        return f"{found[1]}={_variable_for(f'{found[1]}_SECRET', suite)}" if is_secret else found[0]

    url = re.sub(r"(?<=[?&])([\w.-]+)=([^&#{]+)", parameter, url)
    return re.sub(r"(://[^/:@]*:)[^/@{]+(?=@)", lambda found: found[1] + _variable_for("URL_PASSWORD", suite), url)


def prompts_in(suite: Suite) -> Iterator[tuple[str, Prompt]]:
    """Each with its label, where it has one."""
    written = suite.config.get("prompts") or ["{{prompt}}"]
    items = [{"id": key, "label": label} for key, label in written.items()] if isinstance(written, dict) else written
    for item in items if isinstance(items, list) else [items]:
        text = as_text(item.get("raw") or item.get("id") if isinstance(item, dict) else item)
        label = as_text(item.get("label")) if isinstance(item, dict) else ""
        if isinstance(item, dict) and item.get("config"):
            suite.left_out[f"the config of the prompt {label or text[:40]}"] += 1
        for source in _sources(text, suite):
            try:
                yield label, _as_prompt(source)
            except NotCarriedError as error:
                suite.left_out[str(error)] += 1


def _sources(text: str, suite: Suite) -> Iterator[str]:
    if not (text.startswith(FILE) or (_PROMPT_FILE.fullmatch(text) and " " not in text)):
        yield text
        return
    for path in suite.files(text):
        if path.suffix not in (".txt", ".md", ".j2", ".json", ".yaml", ".yml"):
            suite.left_out[f"the prompt in {path.name}"] += 1
            continue
        content = decode(read_bytes(str(path))).replace("\r\n", "\n")
        parts = re.split(r"(?m)^[ \t]*---[ \t]*$", content) if path.suffix == ".txt" else None
        yield from [content] if parts is None else filter(None, map(str.strip, parts))


def _as_prompt(source: str) -> Prompt:
    # JSON in a variable can be entered as it is, so it needs no `load`.
    source = re.sub(r"\|\s*load\b", "", re.sub(r"\|\s*dump\b", "| tojson", source))
    if not re.match(r"\s*(?:#.*\n\s*)*(?:- role:|\[\s*\{)", source):
        return _checked(source)
    try:
        messages = untyped(load_yaml(source, "the prompt").data)
    except InputError:
        messages = None
    if not messages or not all(isinstance(each, dict) and isinstance(each.get("content"), str) for each in messages):
        raise NotCarriedError("a chat prompt that is built by a loop, or has more than text")
    return [message | {"content": _checked(message["content"])} for message in messages]


def _checked(template: str) -> str:
    try:
        Environment().from_string(template)
    except TemplateError as error:
        raise NotCarriedError(f"a prompt that Jinja can't read ({error.message})") from None
    return template
