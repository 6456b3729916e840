"""A web service as a system."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Literal
from urllib.parse import quote

import orjson
from pydantic import Field

from assay.core.answers import Answer
from assay.core.files.cells import as_structure
from assay.core.files.paths import value_at
from assay.core.masking import excerpt
from assay.core.models import Config, JsonData
from assay.evals.calls.caller import CallSession
from assay.evals.calls.http import STREAMED, Fault, Http, host_of, read_json, require_http_url
from assay.evals.cases.case import Case
from assay.evals.scorer import Setup
from assay.evals.sources import Sources
from assay.evals.systems.base import LiveSystem, Responder
from assay.evals.systems.conversation import TURN_VARIABLES, at_turn, converse_with_app
from assay.evals.systems.reported import REPORTED_FIELDS, read_returned
from assay.evals.templates import Template

_ONLY_INPUT = re.compile(r"\{\{\s*input\s*\}\}")
# Server-sent events and Vercel's data stream, whatever content type they come under.
_STREAM = re.compile(
    rb'\s*+(?::.*+\s++)*+(?:(?:event|id|retry):.*+\s++)*+data:.*+\r?\n(?:\r?\n|data:)|(?:f:\{|0:").*+\n[0-9a-z]:'
)


class Request(Config):
    url: str
    method: Literal["GET", "POST", "PUT"] = "POST"
    headers: dict[str, str] = {}
    body: JsonData = Field(None, description="JSON whose texts are templates. Default: {input, variables}.")
    output: str | None = Field(None, description="Where the reply holds the answer, as in answer.text or choices.0.")
    context: str | None = None
    tool_calls: str | None = None
    messages: str | None = None
    state: str | None = None
    confidence: str | None = None
    cost: str | None = None
    served_model: str | None = None


class HttpSystem(LiveSystem):
    http: Request

    _url: Template
    _headers: dict[str, Template]
    _body: Callable[[Case], Any]

    def prepare(self, setup: Setup) -> None:
        self._url = Template(self.http.url, setup.sources, escape=lambda text: quote(text, safe=""))
        self._headers = {name: Template(text, setup.sources) for name, text in self.http.headers.items()}
        body = as_structure(self.http.body)
        if isinstance(body, str) and re.match(r'\s*(?:\[|\{\s*")', body):
            raise ValueError('its body starts like JSON, but is none. Write it as a mapping: {q: "{{ input }}"}.')
        self._body = _whole_case if body is None else _json_template(body, setup.sources)
        always_converses = self._uses_turn_variables()
        for case in setup.cases:
            self._request(at_turn(case, case.input, "0") if always_converses else case)

    @property
    def has_templates(self) -> bool:
        return "{{" in self._templates

    def needs_input(self) -> bool:
        sends_case = self.http.body is None and self.http.method != "GET"
        return sends_case or bool(re.search(r"\{[{%][^{}]*\b(?:input|last_message)\b", self._templates))

    @property
    def _templates(self) -> str:
        return str([self.http.url, self.http.headers, self.http.body])

    def require_access(self) -> None:
        require_http_url(self.http.url)
        if "{" in self.destination():
            raise ValueError("a case may fill in the URL's path and query, but not its host. Write the host out.")

    def destination(self) -> str:
        return host_of(self.http.url)

    def connect(self, name: str, session: CallSession) -> Responder:
        caller = session.caller(name, self)
        always_converses = self._uses_turn_variables()

        def ask(case: Case) -> Awaitable[Answer]:
            return caller.call(partial(self._send, session.http, case))

        return Responder(
            caller, lambda case: converse_with_app(ask, case) if case.turns or always_converses else ask(case)
        )

    def _uses_turn_variables(self) -> bool:
        return any(name in self._templates for name in TURN_VARIABLES)

    def _request(self, case: Case) -> tuple[str, dict[str, str], bytes | None]:
        headers = {name: template.render(case) for name, template in self._headers.items()}
        for name, value in headers.items():
            if not value.isprintable():
                raise ValueError(
                    f'the header {name} would hold a line break for case "{case.id}". Send it in the body.'
                )
        if self.http.method == "GET":
            return self._url.render(case), headers, None
        return self._url.render(case), {"Content-Type": "application/json"} | headers, orjson.dumps(self._body(case))

    async def _send(self, http: Http, case: Case) -> Answer:
        try:
            content = await http.request(self.http.method, *self._request(case))
        except Fault as fault:
            # Here these can be about one case.
            if str(fault).startswith("HTTP 404"):
                raise Fault("refused", "HTTP 404. Check the URL.") from None
            if str(fault).startswith("HTTP 403") or fault.kind == "declined":
                raise Fault("refused", str(fault)) from None
            raise
        if _STREAM.match(content):
            raise Fault("fatal", STREAMED)
        paths = {name: path for name in REPORTED_FIELDS if (path := getattr(self.http, name, None))}
        if paths:
            reply, row = read_json(content), {}
            for name, path in paths.items():
                try:
                    row[name] = _at(path, reply)
                except Fault as fault:
                    row.setdefault("error", str(fault))
            return read_returned(row)
        text = content.decode(errors="replace")
        return read_returned(read_json(content) if text.lstrip().startswith(('{"', "{\n", '"')) else text)


def _whole_case(case: Case) -> Any:
    return {"input": case.input, "variables": case.variables}


def _json_template(body: Any, sources: Sources) -> Callable[[Case], Any]:
    """Each text is filled in on its own, so nothing in a case can change the body's structure."""
    if isinstance(body, dict):
        parts = {key: _json_template(value, sources) for key, value in body.items()}
        return lambda case: {key: part(case) for key, part in parts.items()}
    if isinstance(body, list):
        items = [_json_template(value, sources) for value in body]
        return lambda case: [item(case) for item in items]
    if isinstance(body, str):
        return (lambda case: case.input) if _ONLY_INPUT.fullmatch(body) else Template(body, sources).render
    return lambda case: body


def _at(path: str, reply: Any) -> Any:
    try:
        return value_at(path, reply)
    except LookupError:
        shown = excerpt(orjson.dumps(reply).decode(), 160)
        raise Fault("refused", f'the reply has nothing at "{path}": {shown}') from None
