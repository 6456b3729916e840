"""A real HTTP server on loopback whose replies a test scripts. It speaks the OpenAI chat format unless told not to."""

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass

from aiohttp import web


@dataclass
class Call:
    path: str
    headers: dict
    body: dict

    @property
    def text(self):
        """The last message."""
        return self.body["messages"][-1]["content"]

    @property
    def schema(self):
        """The reply schema, which only the judge sends."""
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")


def completion(content, model="m", finish_reason="stop", usage=None, **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish_reason,
    }
    usage = usage or {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    return {"id": "c", "object": "chat.completion", "created": 1, "model": model, "choices": [choice], "usage": usage}


def refusal(status, message="no", **headers):
    headers = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


def verdicts(schema, verdict):
    """A judge's reply that meets the schema. `verdict` is a bool, or a function of the criterion's name."""

    def fill(part, value):
        match part.get("type"):
            case "object":
                return {key: fill(inner, value) for key, inner in part["properties"].items()}
            case "array":
                return [fill(part["items"], value)] * part.get("minItems", 1)
        return value if part.get("type") == "boolean" else part.get("enum", ["because"])[0]

    decide = verdict if callable(verdict) else lambda name: verdict
    return json.dumps({name: fill(part, decide(name)) for name, part in schema["properties"].items()})


def echo(call):
    """As a system, repeats its input. As a judge, says yes unless the word BAD occurs."""
    return verdicts(call.schema, "BAD" not in call.text) if call.schema else call.text


class Endpoint:
    """`reply(call)`, sync or async, gives the content as text, a whole JSON body, or an aiohttp response."""

    def __init__(self):
        self.reply = echo
        self.served_model = None
        self.calls = []
        self.in_flight = self.most_in_flight = 0

    @property
    def judge_calls(self):
        return [call for call in self.calls if call.schema]

    def model(self, name="m", **more):
        """The keys of a system or judge that uses this endpoint."""
        return {"model": name, "endpoint": self.url, **more}

    async def _handle(self, request):
        is_json = request.can_read_body and request.content_type != "multipart/form-data"
        call = Call(request.raw_path, dict(request.headers), await request.json() if is_json else {})
        call.request = request
        self.calls.append(call)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            reply = self.reply(call)
            reply = await reply if inspect.isawaitable(reply) else reply
        finally:
            self.in_flight -= 1
        if isinstance(reply, str):
            reply = completion(reply, self.served_model or call.body.get("model"))
        return web.json_response(reply) if isinstance(reply, dict) else reply

    async def _start(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_route("*", r"/{path:[\s\S]*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.root}/v1"

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
