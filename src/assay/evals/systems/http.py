"""A web service as a system."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from typing import Any, Literal
from urllib.parse import quote

import orjson
from pydantic import Field

from assay.core.answers import Answer
from assay.core.files.cells import as_structure, as_text
from assay.core.files.paths import value_at
from assay.core.masking import excerpt
from assay.core.models import Config, JsonData
from assay.evals.calls.caller import CallSession
from assay.evals.calls.http import Fault, Http, Received, host_of, read_json, require_http_url
from assay.evals.calls.prices import priced
from assay.evals.cases.case import Case
from assay.evals.scorer import Setup
from assay.evals.sources import Sources
from assay.evals.systems.base import LiveSystem, Responder
from assay.evals.systems.conversation import TURN_VARIABLES, NextTurn, at_turn, converse_with_app
from assay.evals.systems.reported import REPORTED_FIELDS, read_returned
from assay.evals.systems.streams import how_it_ended, is_stream, read_stream
from assay.evals.templates import Template

_ONLY_VARIABLE = re.compile(r"\{\{\s*(input|attachments|tools|session)\s*\}\}")
_TRACEPARENT = re.compile(r"00-([0-9a-f]{32})-")
_NO_SESSION = object()
# What a reply may leave out, though a path names it.
_OPTIONAL = ("session", "cached_tokens")


class Request(Config):
    """A request to a web service. A path says where its JSON reply holds something."""

    url: str = Field(description="The address, as a template.")
    method: Literal["GET", "POST", "PUT"] = Field("POST", description="The HTTP method.")
    headers: dict[str, str] = Field({}, description="The headers. Their values are templates.")
    body: JsonData = Field(None, description="JSON whose texts are templates. Default: {input, variables}.")
    output: str | None = Field(None, description="The path of the answer in the reply, as in answer.text.")
    context: str | None = Field(None, description="The path of the retrieved passages.")
    tool_calls: str | None = Field(None, description="The path of the tool calls.")
    messages: str | None = Field(None, description="The path of the conversation.")
    state: str | None = Field(None, description="The path of the end state.")
    confidence: str | None = Field(None, description="The path of the system's confidence.")
    cost: str | None = Field(None, description="The path of the cost in USD.")
    served_model: str | None = Field(None, description="The path of the name of the model that answered.")
    finish_reason: str | None = Field(None, description="The path of the reason why the reply ended.")
    input_tokens: str | None = Field(None, description="The path of the count of input tokens.")
    cached_tokens: str | None = Field(None, description="The path of the count of cached tokens.")
    output_tokens: str | None = Field(None, description="The path of the count of output tokens.")
    session: str | None = Field(None, description="The path of an id that later turns get as `session`.")


class _Visit:
    """What the calls for one answer share, and no other answer's."""

    def __init__(self) -> None:
        self.trace_id, self.session = os.urandom(16).hex(), ""
        self.cookies: dict[str, str] = {}

    def headers(self, own: dict[str, str]) -> dict[str, str]:
        named = {name.lower(): name for name in own}
        headers = {"traceparent": f"00-{self.trace_id}-{os.urandom(8).hex()}-01"} if "traceparent" not in named else {}
        if not headers and (given := _TRACEPARENT.match(own[named["traceparent"]])):
            self.trace_id = given[1]
        if self.cookies:
            name = named.get("cookie", "Cookie")
            headers[name] = "; ".join([*filter(None, [own.get(name)]), *map("=".join, self.cookies.items())])
        return own | headers

    def remember(self, reply: Received) -> None:
        for name, cookie in (reply.cookies or {}).items():
            self.cookies[name] = cookie.coded_value
            if not cookie.value or cookie["max-age"] == "0":
                del self.cookies[name]


class HttpSystem(LiveSystem):
    """A web service."""

    http: Request = Field(description="The request to send, and where its reply holds the answer.")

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
            if case.attachments and (
                self.http.method == "GET" or (body is not None and "attachments" not in str(body))
            ):
                raise ValueError(
                    f'case "{case.id}" has attachments, which its body doesn\'t send. Add "{{{{ attachments }}}}".'
                )
            asked = at_turn(case, case.input, "0") if always_converses else case
            self._request(self._as_sent(asked, "", with_data=False))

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

        async def answer(case: Case, user: NextTurn | None) -> Answer:
            visit = _Visit()

            def ask(case: Case) -> Awaitable[Answer]:
                return caller.call(partial(self._send, session.http, case, visit), times_itself=True)

            answer = await (
                converse_with_app(ask, case, user) if case.is_conversation or always_converses else ask(case)
            )
            answer.trace_id = visit.trace_id
            return answer

        return Responder(caller, answer)

    def _as_sent(self, case: Case, session: str, *, with_data: bool = True) -> Case:
        """With the variables that are not the case's own. A service can't read our files, so it gets their bytes."""
        more: dict[str, Any] = {"session": session} if self.http.session else {}
        more |= {"tools": case.tools} if case.tools else {}
        if case.attachments:
            more["attachments"] = [
                {"name": each.name, "media_type": each.media_type, "data": each.base64() if with_data else ""}
                for each in case.attachments
            ]
        return case.model_copy(update={"variables": case.variables | more}) if more else case

    def _uses_turn_variables(self) -> bool:
        return any(name in self._templates for name in TURN_VARIABLES)

    def _request(self, case: Case) -> tuple[str, dict[str, str], bytes | None]:
        headers = {name: template.render(case) for name, template in self._headers.items()}
        # The first turn has no session yet.
        headers = {name: value for name, value in headers.items() if value or "session" not in self.http.headers[name]}
        for name, value in headers.items():
            if not value.isprintable():
                raise ValueError(
                    f'the header {name} would hold a line break for case "{case.id}". Send it in the body.'
                )
        if self.http.method == "GET":
            return self._url.render(case), headers, None
        return self._url.render(case), {"Content-Type": "application/json"} | headers, orjson.dumps(self._body(case))

    async def _send(self, http: Http, case: Case, visit: _Visit) -> Answer:
        try:
            url, headers, body = self._request(self._as_sent(case, visit.session))
        except ValueError as error:
            raise Fault("refused", str(error)) from None
        reply = Received()
        try:
            async with asyncio.timeout(self.timeout):
                await http.receive(reply, self.http.method, url, visit.headers(headers), body)
        except (Fault, TimeoutError) as fault:
            if reply.is_success and reply.content and is_stream(reply):
                # A user has seen this much, so boundaries hold for it, and another try must not wipe it out.
                cause = str(fault) if isinstance(fault, Fault) else f"it did not end within {self.timeout:g} s."
                cause = "the connection was lost." if isinstance(fault, Fault) and fault.kind == "outage" else cause
                raise Fault("crash", f"the stream broke off: {cause}", so_far=self._read(reply, case, visit)) from None
            # Here these can be about one case.
            if str(fault).startswith("HTTP 404"):
                raise Fault("refused", "HTTP 404. Check the URL.") from None
            if str(fault).startswith("HTTP 403") or (isinstance(fault, Fault) and fault.kind == "declined"):
                raise Fault("refused", str(fault)) from None
            raise
        visit.remember(reply)
        answer = self._read(reply, case, visit)
        if self.http.session and case.is_conversation and not visit.session and answer.status != "error":
            return Answer.failed(f'the reply has no session at "{self.http.session}".', answer)
        return answer

    @cached_property
    def _paths(self) -> dict[str, str]:
        return {name: path for name in (*REPORTED_FIELDS, "session") if (path := getattr(self.http, name, None))}

    def _read(self, reply: Received, case: Case, visit: _Visit) -> Answer:
        row, first_token = read_stream(reply, self._paths) if is_stream(reply) else (self._read_whole(reply), None)
        if isinstance(row, dict) and self.http.session:
            visit.session = as_text(row.pop("session", None)) or visit.session
        answer = priced(read_returned(row, case), self.price)
        answer.first_token = first_token
        return answer

    def _read_whole(self, reply: Received) -> Any:
        if not self._paths:
            text = reply.content.decode(errors="replace")
            if reply.content_type == "text/html" and re.match(r"(?i)\s*<(?:!doctype html|html)\b", text):
                return {"error": "the reply is a web page, as for signing in. Check the URL and the headers."}
            return read_json(reply.content) if text.lstrip().startswith(('{"', "{\n", '"')) else text
        data = read_json(reply.content)
        # Paths for a session or for tokens alone leave the rest to be read as a mapping.
        is_mapping = isinstance(data, dict) and self._paths.keys() <= {
            "session",
            "input_tokens",
            "cached_tokens",
            "output_tokens",
        }
        row = dict(data) if is_mapping else how_it_ended(data)
        for name, path in self._paths.items():
            try:
                row[name] = value_at(path, data)
            except LookupError:
                if name not in _OPTIONAL:
                    row["error"] = row.get("error") or (
                        f'the reply has nothing at "{path}": {excerpt(as_text(data), 160)}'
                    )
        return row


def _whole_case(case: Case) -> Any:
    variables = {name: value for name, value in case.variables.items() if (name, value) != ("session", "")}
    return {"input": case.input, "variables": variables}


def _json_template(body: Any, sources: Sources) -> Callable[[Case], Any]:
    """Each text is filled in on its own, so nothing in a case can change the body's structure."""
    if isinstance(body, dict):
        parts = {key: _json_template(value, sources) for key, value in body.items()}
        return lambda case: {key: value for key, part in parts.items() if (value := part(case)) is not _NO_SESSION}
    if isinstance(body, list):
        items = [_json_template(value, sources) for value in body]
        return lambda case: [None if (value := item(case)) is _NO_SESSION else value for item in items]
    if isinstance(body, str):
        whole = _ONLY_VARIABLE.fullmatch(body)
        return partial(_whole_value, whole[1], Template(body, sources)) if whole else Template(body, sources).render
    return lambda case: body


def _whole_value(name: str, template: Template, case: Case) -> Any:
    """These keep their structure. A key for the session is left out until there is one."""
    if name == "session":
        return template.render(case) or _NO_SESSION
    if name == "input":
        return case.input
    return case.variables.get(name, [])
