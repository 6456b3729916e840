"""A scratch folder with an endpoint, in which whole processes are timed."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from urllib.request import Request, urlopen

import httpx

ASSAY = str(Path(sys.executable).with_name("assay"))
LETTER = "Dear team, the parcel came on Tuesday, and I would like to know how my order stands now. " * 4


@dataclass
class Timing:
    seconds: float
    megabytes: float
    out: str

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


class Bench:
    def __init__(self, folder):
        self.folder = Path(folder)
        keys = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "none")
        self.environment = os.environ | {"PREFECT_HOME": f"{folder}/prefect"} | keys
        for name in ("PYTHONDONTWRITEBYTECODE", "PREFECT_API_URL", "ASSAY_STORE"):
            self.environment.pop(name, None)

    def __enter__(self):
        self._endpoint = subprocess.Popen([sys.executable, "-m", "benchmarks.endpoint"], stdout=subprocess.PIPE)
        self.root = f"http://127.0.0.1:{int(self._endpoint.stdout.readline())}"
        return self

    def __exit__(self, *_):
        self._endpoint.kill()

    def endpoint(self, **settings):
        """Sets its behaviour, and gives its counts since the last time."""
        return json.load(urlopen(Request(f"{self.root}/settings", json.dumps(settings).encode())))

    def model(self, name="scripted"):
        """A name with a provider is a hosted model's."""
        url = self.root if name.startswith("anthropic/") else f"{self.root}/v1"
        return {"model": name, "concurrency": 64} | (
            {"params": {"api_base": url}} if "/" in name else {"endpoint": url}
        )

    def eval(self, name, count, *, case=lambda number: {}, model="scripted", criteria=1, **config):
        """The reference workload unless told otherwise: one call, one check and one judge call for each case."""
        with open(self.folder / f"{name}.jsonl", "w") as file:
            for n in range(count):
                row = {"id": f"case-{n}", "input": f"Ticket {n}. {LETTER}Say: answer {n}.", "expected": f"answer {n}."}
                print(json.dumps(row | case(n)), file=file)
        questions = {f"q{number}": f"Does it answer question {number}?" for number in range(criteria)}
        judge = self.model(model) | {"criteria": questions, "calibration": {"required": False}}
        defaults = {"cases": f"{name}.jsonl", "repeats": 1, "systems": {"s": self.model(model)}}
        defaults |= {"checks": {"has": {"type": "contains"}}, "judge": judge if criteria else None}
        (self.folder / f"{name}.yaml").write_text(json.dumps(defaults | config))
        # Great Expectations sees a version of a set once, which is timed apart.
        self.assay("cases", "check", f"{name}.yaml")
        return f"{name}.yaml"

    def assay(self, *arguments, times=1):
        return self.time(ASSAY, *arguments, times=times)

    def python(self, code, times=1):
        return self.time(sys.executable, "-c", code, times=times)

    def time(self, *command, times=1):
        """The median wall time, and the peak memory of the largest process."""
        timings = [self._once(command) for _ in range(times)]
        return Timing(median(t.seconds for t in timings), max(t.megabytes for t in timings), timings[-1].out)

    def _once(self, command):
        with open(self.folder / "out", "w+") as out, open(self.folder / "err", "w+") as err:
            started = time.perf_counter()
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment, **streams)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        said, complaint = (self.folder / "out").read_text(), (self.folder / "err").read_text()
        if process.returncode > 1 or "Traceback" in complaint:
            raise RuntimeError(f"{command} ended with {process.returncode}:\n{said[:2000]}\n{complaint[-2000:]}")
        return Timing(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), said)

    @contextmanager
    def running_server(self):
        self.python("from assay.server.servers import ensure_local; ensure_local(idle_minutes=30)")
        try:
            self.assay("run", self.eval("warm-up", 1))
            yield
        finally:
            self.assay("serve", "--stop")

    @contextmanager
    def serving(self, *evals):
        """Runs `assay serve`, and gives a function that posts to its server's API."""
        command, options = [ASSAY, "serve", *evals], {"stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=self.folder, env=self.environment, **options) as process:
            try:
                next(line for line in process.stdout if "Stop with Ctrl-C" in line)
                server = json.loads((self.folder / "prefect/assay/server.json").read_text())
                with httpx.Client(base_url=server["url"], auth=tuple(server["password"].split(":"))) as client:
                    yield lambda path, **body: client.post(path, json=body).raise_for_status().json()
            finally:
                process.terminate()
