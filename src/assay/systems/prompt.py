"""A model system's prompt: text or messages, inline or in a file."""

import re
from typing import Annotated, Any

from pydantic import PlainValidator

from assay.answers import Message
from assay.cases.case import Case
from assay.files.yaml_text import load_yaml, untyped
from assay.sources import Sources
from assay.templates import Template

_FILE_NAME = re.compile(r"[^\n{}:?]+\.(j2|jinja2?|txt|md|prompt|tmpl|ya?ml|json)", re.IGNORECASE)
_ROLES = ("system", "developer", "user", "assistant")


def _text_or_messages(prompt: Any) -> Any:
    is_messages = isinstance(prompt, list) and prompt and all(_is_message(message) for message in prompt)
    if not isinstance(prompt, str) and not is_messages:
        raise ValueError("a prompt is text, a file's name, or messages such as [{role: user, content: '{{ input }}'}].")
    return untyped(prompt)


def _is_message(message: Any) -> bool:
    return isinstance(message, dict) and message.get("role") in _ROLES and isinstance(message.get("content"), str)


WrittenPrompt = Annotated[Any, PlainValidator(_text_or_messages, json_schema_input_type=str | list[dict[str, Any]])]


class Prompt:
    def __init__(self, written: str | list[Message] | None, sources: Sources) -> None:
        if isinstance(written, str) and _FILE_NAME.fullmatch(written) and written.endswith((".yaml", ".yml", ".json")):
            written = _text_or_messages(load_yaml(sources.text(written), written).data)
        messages = [{"role": "user", "content": written}] if isinstance(written, str) else written or []
        self._messages = [(message, Template(_text_of(message["content"], sources), sources)) for message in messages]
        self._asks = bool(messages) and messages[-1]["role"] not in ("system", "developer")
        if self._asks and not any(template.variables for _, template in self._messages):
            raise ValueError("the prompt uses nothing of a case, so all would be asked the same. Add {{ input }}.")

    def messages(self, case: Case) -> list[Message]:
        """A prompt of system messages is followed by the input. Any other takes the place of its last message."""
        given = [{"role": "user", "content": case.input}] if isinstance(case.input, str) else case.input
        rendered = [{**message, "content": template.render(case)} for message, template in self._messages]
        if not self._asks:
            return rendered + given
        leading = next(index for index, message in enumerate(rendered) if message["role"] in ("user", "assistant"))
        return rendered[:leading] + given[:-1] + rendered[leading:]


def _text_of(content: str, sources: Sources) -> str:
    return sources.text(content) if _FILE_NAME.fullmatch(content) else content
