"""An OpenAI-compatible endpoint that costs far less per call than any client. It is no model.

It repeats what follows "Say: ", answers "Chance: 0.3" with "right" that often, and says yes to every criterion. It also
takes Anthropic's format. POST /settings changes its behaviour, and gives and clears its counts.
"""

import asyncio
import random
import time

import orjson
import uvloop

DEFAULTS = {"latency": 0.0, "spread": 0.0, "capacity": 0, "padding": 0}


class State:
    def __init__(self):
        self.reset({})

    def reset(self, settings):
        self.settings = DEFAULTS | settings
        self.random = random.Random(0)
        self.in_flight = self.calls = self.refused = 0
        self.busy = self.first = self.last = 0.0

    def counts(self):
        return {"calls": self.calls, "refused": self.refused, "busy": self.busy, "span": self.last - self.first}

    def completion(self, request):
        form = request.get("output_format") or request.get("output_config", {}).get("format")
        if form := form or request.get("response_format", {}).get("json_schema"):
            criteria = form["schema"]["properties"]
            content = orjson.dumps({name: {"reason": "It does.", "verdict": True} for name in criteria}).decode()
        else:
            asked = request["messages"][-1]["content"]
            content = (asked if isinstance(asked, str) else asked[0]["text"]).rpartition("Say: ")[2]
            if content.startswith("Chance: "):
                content = "right" if random.random() < float(content.split()[1]) else "wrong"
            content += " " + self.random.randbytes(self.settings["padding"] // 2).hex()
        if request["model"].startswith("claude"):
            about = {"id": "m", "type": "message", "role": "assistant", "model": request["model"]}
            said = {"content": [{"type": "text", "text": content}], "stop_reason": "end_turn"}
            return about | said | {"usage": {"input_tokens": 100, "output_tokens": 10}}
        choice = {"index": 0, "message": {"role": "assistant", "content": content}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        about = {"id": "c", "object": "chat.completion", "created": 1, "model": request["model"]}
        return about | {"choices": [choice], "usage": usage}


class Connection(asyncio.Protocol):
    def __init__(self, state):
        self.state, self.buffer = state, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.buffer += data
        head, found, body = self.buffer.partition(b"\r\n\r\n")
        if found and len(body) >= int(head.lower().partition(b"content-length:")[2].split(b"\r")[0]):
            self.buffer = b""
            self.handle(head, orjson.loads(body))

    def handle(self, head, request):
        state, settings = self.state, self.state.settings
        if head.startswith(b"POST /settings"):
            self.send(200, state.counts())
            state.reset(request)
        elif 0 < settings["capacity"] <= state.in_flight:
            state.refused += 1
            self.send(429, {"error": {"message": "Too many at once"}})
        else:
            delay = settings["latency"] * state.random.lognormvariate(0, settings["spread"])
            state.first = state.first or time.monotonic()
            state.calls += 1
            state.in_flight += 1
            state.busy += delay
            if delay:
                asyncio.get_running_loop().call_later(delay, self.answer, request)
            else:
                self.answer(request)

    def answer(self, request):
        self.state.in_flight -= 1
        self.state.last = time.monotonic()
        completion = self.state.completion(request)
        if not request.get("stream"):
            return self.send(200, completion)
        signs = completion["choices"][0]["message"]["content"]
        events = b"".join(b"data: %s\n\n" % orjson.dumps({"choices": [{"delta": {"content": sign}}]}) for sign in signs)
        head = b"HTTP/1.1 200 -\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n"
        return self.transport.write(head % len(events) + events)

    def send(self, status, payload):
        body, retry = orjson.dumps(payload), b"Retry-After: 1\r\n" * (status == 429)
        head = b"HTTP/1.1 %d -\r\nContent-Type: application/json\r\n%sContent-Length: %d\r\n\r\n"
        self.transport.write(head % (status, retry, len(body)) + body)


async def serve():
    state = State()
    server = await asyncio.get_running_loop().create_server(lambda: Connection(state), "127.0.0.1", 0, backlog=4096)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve())
