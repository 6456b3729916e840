"""Stands in for the batch APIs of OpenAI and Anthropic. Its models repeat their input, and results come last first."""

import json
from datetime import UTC, datetime

from aiohttp import web

from tests.support.endpoint import Call, completion, echo


class BatchProvider:
    """Give it to an `Endpoint` as its `reply`."""

    def __init__(self):
        self.files, self.jobs = {}, {}
        self.is_held = False
        # By a request's last message: "errored" or "expired".
        self.spoiled = {}
        self.polls = 0

    @property
    def asked(self):
        return [_call(body).text for job in self.jobs.values() for body in job["requests"].values()]

    async def __call__(self, call):
        match call.request.method, call.request.path.split("/")[2:]:
            case "POST", ["files"]:
                form = await call.request.post()
                assert form["purpose"] == "batch"
                return self._file(form["file"].file.read().decode())
            case "GET", ["files", file, "content"]:
                return web.Response(text=self.files[file])
            case "POST", ["batches"]:
                lines = [json.loads(line) for line in self.files[call.body["input_file_id"]].splitlines()]
                assert {(line["method"], line["url"]) for line in lines} == {("POST", call.body["endpoint"])}
                return self._openai(self._job({line["custom_id"]: line["body"] for line in lines}, call.body))
            case "POST", ["messages", "batches"]:
                requests = {each["custom_id"]: each["params"] for each in call.body["requests"]}
                assert all(len(key) <= 64 for key in requests)
                return self._anthropic(self._job(requests, {}), call)
            case "GET", ["batches"]:
                return {"object": "list", "data": [self._openai(job) for job in self.jobs], "has_more": False}
            case "GET", ["messages", "batches"]:
                return {"data": [self._anthropic(job, call) for job in self.jobs], "has_more": False}
            case "GET", ["batches", job]:
                self.polls += 1
                return self._openai(job)
            case "GET", ["messages", "batches", job]:
                self.polls += 1
                return self._anthropic(job, call)
            case "GET", ["messages", "batches", job, "results"]:
                return web.Response(text=self._lines(job, _anthropic_line))
        return web.Response(status=404)

    def _file(self, content):
        self.files[name := f"file-{len(self.files)}"] = content
        about = {"bytes": len(content), "created_at": 1, "filename": "f.jsonl", "status": "processed"}
        return about | {"id": name, "object": "file", "purpose": "batch"}

    def _job(self, requests, given):
        job = {"requests": requests, "given": given, "at": datetime.now(UTC).isoformat(), "spoiled": dict(self.spoiled)}
        self.jobs[name := f"batch_{len(self.jobs)}"] = job
        return name

    def _lines(self, job, line_of, is_wanted=lambda fault: True):
        job = self.jobs[job]
        requests = [(key, body, job["spoiled"].get(_call(body).text)) for key, body in job["requests"].items()]
        return "".join(json.dumps(line_of(*each)) + "\n" for each in reversed(requests) if is_wanted(each[2]))

    def _openai(self, job):
        about = self.jobs[job]["given"] | {"id": job, "object": "batch", "created_at": 1, "status": "in_progress"}
        if self.is_held:
            return about
        files = {"output_file_id": lambda fault: not fault, "error_file_id": bool}
        texts = {key: self._lines(job, _openai_line, is_wanted) for key, is_wanted in files.items()}
        return about | {"status": "completed"} | {key: self._file(text)["id"] for key, text in texts.items() if text}

    def _anthropic(self, job, call):
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        at, size = self.jobs[job]["at"], len(self.jobs[job]["requests"])
        return {
            "id": job,
            "type": "message_batch",
            "created_at": at,
            "expires_at": at,
            "processing_status": "in_progress" if self.is_held else "ended",
            "request_counts": counts | {"processing" if self.is_held else "succeeded": size},
            "results_url": None if self.is_held else f"{call.request.url.origin()}/v1/messages/batches/{job}/results",
        }


def _call(body):
    content = body["messages"][-1]["content"]
    text = content if isinstance(content, str) else content[0]["text"]
    return Call("", {}, body | {"messages": [{"content": text}]})


def _openai_line(key, body, fault):
    if fault == "expired":
        return {"custom_id": key, "response": None, "error": {"code": "batch_expired", "message": "Too late"}}
    reply = {"error": {"message": "no"}} if fault else completion(echo(_call(body)), body["model"])
    return {"custom_id": key, "response": {"status_code": 500 if fault else 200, "body": reply}, "error": None}


def _anthropic_line(key, body, fault):
    message = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [{"type": "text", "text": _call(body).text}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 100, "output_tokens": 10},
    }
    error = {"type": "error", "error": {"type": "api_error", "message": "no"}}
    details = {None: {"message": message}, "errored": {"error": error}, "expired": {}}[fault]
    return {"custom_id": key, "result": {"type": fault or "succeeded"} | details}
