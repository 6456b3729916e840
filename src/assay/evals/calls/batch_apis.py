"""OpenAI's and Anthropic's batch APIs, behind one interface."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

import orjson

from assay.evals.calls.http import Fault, Http, Received, read_json

LARGEST_RESULTS = 2**30
# Between our clock and the provider's.
CLOCK_SLACK = 120


@dataclass(frozen=True)
class Outcome:
    """As the ordinary API would have replied."""

    status: int
    body: bytes

    @classmethod
    def failed(cls, why: Any) -> Outcome:
        return cls(400, orjson.dumps({"error": {"message": f"its batch request failed: {why}"}}))


class BatchApi:
    MOST_REQUESTS: ClassVar[int]
    MOST_BYTES: ClassVar[int] = 150_000_000

    def __init__(self, http: Http, url: str, headers: Mapping[str, str]) -> None:
        """`url` and `headers` are those of an ordinary call."""
        self._http, self.url = http, url
        self._headers = {name: value for name, value in headers.items() if name.lower() != "content-type"}

    async def _call(self, method: str, path: str, body: Any = None) -> bytearray:
        headers = self._headers | ({"Content-Type": "application/json"} if isinstance(body, bytes) else {})
        await self._http.receive(reply := Received(LARGEST_RESULTS), method, self._base + path, headers, body)
        return reply.content

    async def _json(self, method: str, path: str, body: Any = None) -> Any:
        return read_json(await self._call(method, path, body))

    @property
    def _base(self) -> str:
        raise NotImplementedError

    async def upload(self, requests: Mapping[str, bytes]) -> str:
        """What must be there before a job is made, and costs nothing. Gives its id."""
        return ""

    async def create(self, upload: str, requests: Mapping[str, bytes]) -> str:
        raise NotImplementedError

    async def find(self, upload: str, size: int, since: float, known: set[str]) -> str | None:
        """The job that a request to create one may have made, though its reply never came."""
        raise NotImplementedError

    async def poll(self, job: str) -> tuple[str, dict[str, Outcome] | None]:
        """Its state in a few words, and its outcomes once it has ended. That under "" is for all the others."""
        raise NotImplementedError


def _lines(content: bytearray) -> Iterator[Any]:
    return (read_json(line) for line in content.split(b"\n") if line.strip())


class OpenAiBatches(BatchApi):
    MOST_REQUESTS = 50_000
    ROUTE = re.compile(r"/(chat/completions|responses)$")

    @property
    def _base(self) -> str:
        return self.ROUTE.sub("", self.url)

    @property
    def _route(self) -> str:
        return "/v1" + self.url.removeprefix(self._base)

    async def upload(self, requests: Mapping[str, bytes]) -> str:
        from aiohttp import FormData

        lines = (
            orjson.dumps({"custom_id": key, "method": "POST", "url": self._route, "body": orjson.Fragment(body)})
            for key, body in requests.items()
        )
        form = FormData({"purpose": "batch"})
        form.add_field(
            "file", BytesIO(b"\n".join(lines) + b"\n"), filename="assay.jsonl", content_type="application/jsonl"
        )
        return str((await self._json("POST", "/files", form))["id"])

    async def create(self, upload: str, requests: Mapping[str, bytes]) -> str:
        body = {"input_file_id": upload, "endpoint": self._route, "completion_window": "24h"}
        return str((await self._json("POST", "/batches", orjson.dumps(body)))["id"])

    async def find(self, upload: str, size: int, since: float, known: set[str]) -> str | None:
        jobs = (await self._json("GET", "/batches?limit=100"))["data"]
        return next((job["id"] for job in jobs if job.get("input_file_id") == upload), None)

    async def poll(self, job: str) -> tuple[str, dict[str, Outcome] | None]:
        about = await self._json("GET", f"/batches/{quote(job, safe='')}")
        if (status := about["status"]) not in ("completed", "failed", "expired", "cancelled"):
            return f"{status}, {(about.get('request_counts') or {}).get('completed', 0):,} done", None
        causes = [error.get("message") for error in (about.get("errors") or {}).get("data") or ()]
        outcomes = {
            "": Outcome.failed(
                f"it has no result, and the job's state is {status}" + "".join(f" ({each})" for each in causes[:1])
            )
        }
        for file in filter(None, (about.get("output_file_id"), about.get("error_file_id"))):
            for line in _lines(await self._call("GET", f"/files/{quote(file, safe='')}/content")):
                response = line.get("response") or {}
                if response.get("status_code") == 200:
                    outcomes[line["custom_id"]] = Outcome(200, orjson.dumps(response["body"]))
                else:
                    outcomes[line["custom_id"]] = Outcome.failed(line.get("error") or response.get("body"))
        return status, outcomes


class AnthropicBatches(BatchApi):
    MOST_REQUESTS = 100_000

    @property
    def _base(self) -> str:
        return f"{self.url}/batches"

    async def create(self, upload: str, requests: Mapping[str, bytes]) -> str:
        listed = [{"custom_id": key, "params": orjson.Fragment(body)} for key, body in requests.items()]
        return str((await self._json("POST", "", orjson.dumps({"requests": listed})))["id"])

    async def find(self, upload: str, size: int, since: float, known: set[str]) -> str | None:
        """A job has no name of ours. If this is another's, none of its results has an id that we wait for."""
        for job in (await self._json("GET", "?limit=100"))["data"]:
            is_recent = datetime.fromisoformat(job["created_at"]).timestamp() > since - CLOCK_SLACK
            if is_recent and job["id"] not in known and sum(job["request_counts"].values()) == size:
                return str(job["id"])
        return None

    async def poll(self, job: str) -> tuple[str, dict[str, Outcome] | None]:
        about = await self._json("GET", path := f"/{quote(job, safe='')}")
        if about["processing_status"] != "ended":
            return f"{about['processing_status']}, {about['request_counts']['succeeded']:,} done", None
        outcomes = {"": Outcome.failed("the job has no result for it")}
        # Not its `results_url`, which could take the key to another host.
        for line in _lines(await self._call("GET", f"{path}/results")):
            result = line["result"]
            if result["type"] == "succeeded":
                outcomes[line["custom_id"]] = Outcome(200, orjson.dumps(result["message"]))
            else:
                outcomes[line["custom_id"]] = Outcome.failed(result.get("error") or result["type"])
        return "ended", outcomes


def batch_api(http: Http, url: str, headers: Mapping[str, str]) -> BatchApi:
    if urlsplit(url).path.endswith("/v1/messages"):
        return AnthropicBatches(http, url.partition("?")[0], headers)
    if OpenAiBatches.ROUTE.search(url):
        return OpenAiBatches(http, url, headers)
    raise Fault(
        "fatal", "its calls go to neither OpenAI's nor Anthropic's API, so they can't be batched. Remove `batch`."
    )
