import asyncio
import time

import pytest

from assay.api import execute
from assay.flows.monitor import monitor
from assay.production.monitoring.incidents import lasting, read_incidents
from assay.runs.request import RunRequest
from assay.runs.run import LiveRun
from assay.server.connection import connect
from assay.store.store import Store
from tests.support.endpoint import Endpoint, echo, refusal
from tests.support.project import numbered_cases


class Webhook(Endpoint):
    def __init__(self):
        super().__init__()
        self.notices, self.is_down = [], False
        self.reply = self._take

    def _take(self, call):
        if self.is_down:
            return refusal(500)
        self.notices.append(call.body)
        return {}

    @property
    def address(self):
        return self.root.replace("http", "json") + "/hook/s3cr3t-t0ken"

    @property
    def titles(self):
        return [notice["title"].removeprefix("eval: ") for notice in self.notices]


class Watched:
    """An eval of 40 cases whose endpoint can be made worse, with a webhook to notify."""

    def __init__(self, project, endpoint, webhook):
        self.project, self.endpoint, self.webhook = project, endpoint, webhook
        self.cases = [case | {"tags": "refunds" if n < 20 else "other"} for n, case in enumerate(numbered_cases(40))]
        self.wrong, self.delay = set(), 0
        endpoint.reply = self.answer
        systems, checks = {"bot": endpoint.model()}, {"same": {"type": "equals"}}
        project.eval(self.cases, repeats=3, systems=systems, checks=checks, monitor={"notify": ["${ALERT_URL}"]})

    async def answer(self, call):
        await asyncio.sleep(self.delay)
        return "wrong" if call.text in self.wrong else echo(call)

    def worsen(self, cases=slice(16)):
        self.wrong = {case["input"] for case in self.cases[cases]}

    def configure(self, **monitor):
        self.project.change(monitor=self.project.config["monitor"] | monitor)

    def one_pass(self):
        """In this process. Gives the lasting alerts."""
        request = RunRequest(eval=str(self.project.path), store=self.project.store, trigger="monitor")
        with connect() as connection:
            self.last = execute(connection, LiveRun.prepared_from(request), monitor)
        return self.lasting()

    def lasting(self):
        incidents = lasting(read_incidents(Store(self.project.store)))
        return {kind: incident.opening.message for (kind, _), incident in incidents.items()}


@pytest.fixture
def webhook(monkeypatch):
    with Webhook() as server:
        monkeypatch.setenv("ALERT_URL", server.address)
        yield server


@pytest.fixture
def watched(project, endpoint, webhook):
    return Watched(project, endpoint, webhook)


@pytest.fixture
def wait_for():
    def wait(condition, seconds=200):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.5)
        return result

    return wait
