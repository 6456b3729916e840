"""The web app's screens in Chromium, over a local store with 1,000 runs and a million answers, and over MinIO."""

import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from urllib.parse import urlencode

from benchmarks.bench import ASSAY
from benchmarks.logs import write_log

# In one process, since the start of a thousand would be most of the wait.
MANY_RUNS = "import assay\nfor _ in range(%d): assay.run(%r)"
IS_SHOWN = "document.querySelector('main h1') && !document.querySelector('[aria-busy]')"


def large_store(bench):
    """One run of 20,000 cases by 10 systems by 5 trials, of which a tenth fail, then 1,000 small ones and a log."""
    systems = {f"s{number}": bench.model(f"m{number}") for number in range(10)}
    spoil = lambda n: {"tags": f"t{n % 12}"} | ({} if n % 10 else {"expected": "other"})  # noqa: E731
    with bench.running_server():
        yield "1,000,000 answers", bench.assay("run", bench.eval("big", 20_000, case=spoil, systems=systems, repeats=5))
        small = bench.eval("small", 10, case=spoil, gate={"pass_rate": {"min": 0.95}})
        bench.python(MANY_RUNS % (999, small))
        bench.assay("ingest", small, write_log(bench.folder / "traffic.jsonl", 20_000), "--sample", "0.01")


def commands(bench):
    big = _run_of(bench, "big")
    for command in [
        ["runs"],
        ["show", big],
        ["show", big, "case-77"],
        ["compare", f"{big}:s0", f"{big}:s9"],
        ["sql", "select system, avg(passed::int) from answers group by 1"],
        ["report", big],
    ]:
        yield f"{' '.join(command)[:40].replace(big, 'RUN')}, among 1,000 runs", bench.assay(*command, times=3)


def _run_of(bench, name):
    return json.loads(bench.assay("runs", name, "--json", "--limit", "1").out)["runs"][0]["run_id"]


def screens(bench):
    big, small = _run_of(bench, "big"), _run_of(bench, "small")
    sides = {"a": f"{big}:s0", "b": f"{big}:s9"}
    places = {
        "all evals": {},
        "an eval with 999 runs and a log": {"eval": "small"},
        "a small run": {"run": small},
        "a case with its history": {"run": small, "case": "case-0"},
        "the run of a million answers": {"run": big},
        "its cases": {"run": big, "view": "cases"},
        "a search of them": {"run": big, "view": "cases", "q": "answer 1234"},
        "one of them": {"run": big, "case": "case-770"},
        "two of its systems": {"view": "compare", "eval": "big", **sides},
        "labelling it": {"view": "label", "run": big},
        "labelling its pairs": {"view": "label", **sides},
        "logged requests": {"view": "traffic", "eval": "small"},
    }
    yield from _timed(bench, "local", ".assay", places)
    if shutil.which("minio"):
        with _on_minio(bench) as store:
            yield from _timed(bench, "MinIO", store, places)


def _timed(bench, label, store, places):
    """Each from an empty tab until nothing on it is loading: the first time after the server's start, and again."""
    from playwright.sync_api import sync_playwright

    command = [ASSAY, "ui", "--json", "--port", "0", "--store", store]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=bench.folder, env=bench.environment, **streams) as server:
            try:
                url = json.loads(server.stdout.read())["url"]
                yield f"{label}: until the address is printed", f"{time.perf_counter() - started:.2f} s"
                for name, place in places.items():
                    seconds = []
                    for _ in range(2):
                        page.goto("about:blank")
                        started = time.perf_counter()
                        page.goto(f"{url}#{urlencode(place)}")
                        page.wait_for_function(f"() => {IS_SHOWN}", timeout=120_000)
                        seconds.append(time.perf_counter() - started)
                        assert "can’t be shown" not in page.inner_text("h1"), page.inner_text("main")
                    yield f"{label}: {name}", f"{seconds[0]:.2f} s, then {seconds[1]:.2f} s"
            finally:
                server.kill()


@contextmanager
def _on_minio(bench):
    import s3fs

    from tests.support.s3 import S3Server

    keys = {
        "AWS_ACCESS_KEY_ID": "assay-bench",
        "AWS_SECRET_ACCESS_KEY": "assay-bench-key",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    os.environ |= keys
    (folder := bench.folder / "minio").mkdir(exist_ok=True)
    with S3Server(folder) as server:
        os.environ["AWS_ENDPOINT_URL"] = server.url
        bench.environment |= keys | {"AWS_ENDPOINT_URL": server.url}
        bucket, root = server.new_bucket(), bench.folder / ".assay"
        files = list(root.rglob("*.parquet"))
        s3fs.S3FileSystem().put(list(map(str, files)), [f"{bucket}/{path.relative_to(root)}" for path in files])
        yield bucket
