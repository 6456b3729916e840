"""What is timed. Each scenario gives pairs of a label and a figure."""

import json
import random
import sys
import time
from itertools import product
from statistics import median

from benchmarks.bench import LETTER
from benchmarks.logs import logs
from benchmarks.replays import against_baseline, race
from benchmarks.screens import commands, large_store, screens

EMPTY_FLOW = "import assay, prefect; prefect.flow(lambda: None, name='empty')()"


def start(bench):
    yield "--help", bench.assay("--help", times=5)
    small = bench.eval("small", 90)
    bench.assay("run", small)
    yield "90 cases, temporary server", bench.assay("run", small, times=3)
    yield "an empty Prefect flow, temporary server", bench.python(EMPTY_FLOW, times=3)
    with bench.running_server():
        yield "90 cases, running server", bench.assay("run", small, times=5)
        yield "the same from Python", bench.python(f"import assay; assay.run({small!r})", times=3)
        yield "the same with a new version of the set", bench.assay("run", small, "--store", "new")


def throughput(bench):
    large = bench.eval("large", 20_000)
    with bench.running_server():
        yield "20,000 cases, running server", bench.assay("run", large, times=3)
        yield "the same from Python", bench.python(f"import assay; assay.run({large!r})")
        yield "the same with --workers 2", bench.assay("run", large, "--workers", "2")
    yield "20,000 cases, temporary server", bench.assay("run", large, times=3)


def deployment(bench):
    paths = {count: bench.eval(f"served-{count}", count) for count in (90, 20_000)}
    with bench.running_server(), bench.serving(*paths.values()) as api:
        ids = {each["name"]: each["id"] for each in api("deployments/filter") if "evaluate" in each["entrypoint"]}
        for count in paths:
            started = time.perf_counter()
            run = api(f"deployments/{ids[f'served-{count}']}/create_flow_run", state={"type": "SCHEDULED"})
            while run["state_type"] in ("SCHEDULED", "PENDING", "RUNNING"):
                time.sleep(0.25)
                (run,) = api("flow_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})
            seconds = time.perf_counter() - started
            yield f"{count:,} cases, from request to end", f"{seconds:.1f} s, {run['state_name']}"


def hosted(bench):
    for model in ("openai/gpt-6-luna", "anthropic/claude-haiku-5-5"):
        path = bench.eval("hosted", 2000, model=model)
        yield f"2,000 cases, {model}, temporary server", bench.assay("run", path)


def latency(bench):
    medium = bench.eval("medium", 2000)
    with bench.running_server():
        for label, settings, slots in [
            ("2,000 cases at 200 ms", {"latency": 0.2, "spread": 0.5}, 64),
            ("2,000 cases at 50 ms, 8 of our 64 calls allowed", {"latency": 0.05, "capacity": 8}, 8),
        ]:
            bench.endpoint(**settings)
            timing, counts = bench.assay("run", medium), bench.endpoint()
            yield label, f"{timing}, slots {counts['busy'] / counts['span'] / slots:.0%} busy, {counts['refused']} 429s"


def million(bench):
    yield from large_store(bench)
    yield from commands(bench)
    yield from screens(bench)


def stop_early(bench):
    with bench.running_server():
        for rate in (0.75, 0.85):
            wrong = set(random.Random(0).sample(range(10_000), round(10_000 * (1 - rate))))
            spoil = lambda n, wrong=wrong: {"expected": "other"} if n in wrong else {}  # noqa: E731
            path = bench.eval(f"early-{rate}", 10_000, case=spoil, criteria=0, gate={"pass_rate": {"min": 0.8}})
            calls, right = [], 0
            for _ in range(20):
                bench.endpoint()
                right += bench.assay("run", path, "--stop-early").out.startswith("PASS" if rate > 0.8 else "FAIL")
                calls.append(bench.endpoint()["calls"])
            yield (
                f"--stop-early at {rate:.0%}",
                f"median {median(calls):.0f} of 10,000 calls; {right} of 20 verdicts right",
            )


def shapes(bench):
    with bench.running_server():
        for count in (1000, 5000):
            long = bench.eval(f"long-{count}", count)
            bench.endpoint(padding=100_000)
            yield f"{count:,} answers of 100 KB", bench.assay("run", long)
        bench.endpoint()
        yield "their report", bench.assay("report", "latest")
        tags = lambda n: {"tags": [f"t{(n * step) % 2000}" for step in (1, 3, 7, 11, 13)]}  # noqa: E731
        yield "20,000 cases with 2,000 tags", bench.assay("run", bench.eval("tags", 20_000, case=tags))
        yield "pinning that run", bench.assay("baseline", "latest")
        yield "running against the pin", bench.assay("run", "tags.yaml")
        yield "rescoring it", bench.assay("run", "tags.yaml", "--rescore", "latest")
        yield "its dry run", bench.assay("run", "tags.yaml", "--dry-run")
        yield "5,000 cases with 30 criteria", bench.assay("run", bench.eval("criteria", 5000, criteria=30))
        bench.python(
            "import json, openpyxl\nbook = openpyxl.Workbook()\nbook.active.append(['id', 'input', 'expected'])\n"
            "for line in open('tags.jsonl'): book.active.append(list(json.loads(line).values())[:3])\n"
            "book.save('sheet.xlsx')"
        )
        yield "20,000 cases from xlsx", bench.assay("run", bench.eval("sheet", 0, cases="sheet.xlsx"))


def features(bench):
    def write(name, rows):
        (bench.folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    with bench.running_server():
        for count in (100, 20_000):
            passages = [{"id": f"p{rank}", "text": LETTER} for rank in range(5)]
            cited = (
                "The parcel came on Tuesday [p0]. Under sec. 12 it can be sent back [p3]. That costs 4.50 euros [p1]."
            )
            answers = write(
                "rag.jsonl", ({"id": f"case-{n}", "output": cited, "context": passages} for n in range(count))
            )
            checks = {"cited": {"type": "citations"}, "found": {"type": "retrieval", "k": 3}}
            config = {"systems": {"s": {"recorded": answers}}, "checks": checks, "criteria": 0}
            rag = bench.eval(f"rag-{count}", count, case=lambda n: {"relevant": "p1"}, **config)
            yield f"{count:,} recorded answers, citations and retrieval", bench.assay("run", rag)
            path = bench.eval(f"watched-{count}", count)
            bench.assay("monitor", path)
            yield f"monitor, {count:,} cases", bench.assay("monitor", path)
            yield f"review --sheet, {count:,} answers", bench.assay("review", "latest", "--sheet", f"{count}.xlsx")
            log = write(
                f"log-{count}.jsonl", ({"id": n, "input": f"{n} {LETTER}", "output": cited} for n in range(count))
            )
            yield f"ingest, {count:,} rows", bench.assay("ingest", path, log)
            yield "verify, with all of the above", bench.assay("verify")
            yield "evidence", bench.assay("evidence", path, "--since", "2020-01-01", "--output", f"{count}.zip")
        labels = write("labels.jsonl", ({"id": f"case-{n}", "output": cited, "q": n % 2} for n in range(2000)))
        judge = bench.model() | {"criteria": {"q": "Does it answer?"}, "labels": labels}
        yield "calibrate, 2,000 labels", bench.assay("calibrate", bench.eval("labelled", 2000, judge=judge))


def apps(bench):
    (bench.folder / "app.py").write_text("def f(input, variables): return input.rpartition('Say: ')[2]")
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "{{ input }}"}]}
    systems = {
        "another interpreter": {"python": "app.py:f", "interpreter": sys.executable},
        "a streaming service": {"http": {"url": f"{bench.root}/v1", "body": body}, "concurrency": 64},
        "a command": {"command": ["cat"]},
    }
    with bench.running_server():
        for (name, system), count in product(systems.items(), (100, 5000)):
            path = bench.eval(f"app-{count}", count, systems={"s": system}, criteria=0)
            yield f"{count:,} cases, {name}", bench.assay("run", path)
        own = lambda n: {"checks": [{"type": "contains", "value": f"answer {n}"}]}  # noqa: E731
        yield "20,000 cases with a check of their own", bench.assay("run", bench.eval("own", 20_000, case=own))
        for n in range(1000):
            (bench.folder / f"{n}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + random.randbytes(2**20))
        path = bench.eval("images", 1000, case=lambda n: {"attachments": f"{n}.png"})
        yield "1,000 judged cases with an image of 1 MB", bench.assay("run", path)
        yield "their report", bench.assay("report", "latest")


def daily(bench):
    """What people repeat while they work, and the slower kinds of check."""
    with bench.running_server():
        for count in (100, 20_000):
            bench.assay("run", path := bench.eval(f"reused-{count}", count))
            yield f"{count:,} cases, --reuse", bench.assay("run", path, "--reuse")
            yield f"{count:,} cases, --case", bench.assay("run", path, "--case", "case-7")
        for count in (100, 2000):
            checks = {"same": {"type": "math"}, "like": {"type": "similarity", "role": "measure"}}
            halves = lambda n: {"input": f"Say: \\frac{{{2 * n + 1}}}{{2}}", "expected": f"{n}.5"}  # noqa: E731
            path = bench.eval(f"math-{count}", count, case=halves, criteria=0, checks=checks)
            yield f"{count:,} cases, math and similarity", bench.assay("run", path)
            user = bench.model() | {"max_turns": 3}
            path = bench.eval(f"user-{count}", count, case=lambda n: {"goal": "Get a refund."}, criteria=0, user=user)
            yield f"{count:,} cases, a simulated user", bench.assay("run", path)
            tests = [{"vars": {"n": n}, "assert": [{"type": "contains", "value": str(n)}]} for n in range(count)]
            config = {"prompts": ["Say: {{n}}"], "providers": ["openai:gpt-6-luna"], "tests": tests}
            (bench.folder / "promptfoo.json").write_text(json.dumps(config))
            yield f"{count:,} tests, import promptfoo", bench.assay("import", "promptfoo", "promptfoo.json", str(count))
            rows = ({"id": f"case-{n}", "output": f"reply {n}", "q": n % 2} for n in range(count))
            (bench.folder / "labels.jsonl").write_text("\n".join(map(json.dumps, rows)))
            judge = bench.model() | {"criteria": {"q": "Does it answer?"}, "labels": "labels.jsonl"}
            path = bench.eval(
                f"tuned-{count}", count, judge=judge, case=lambda n, count=count: {"input": f"{count} {n}"}
            )
            yield f"{count:,} labels, calibrate --tune", bench.assay("calibrate", path, "--tune")


SCENARIOS = {
    f.__name__: f
    for f in (
        start,
        throughput,
        deployment,
        hosted,
        latency,
        million,
        stop_early,
        shapes,
        features,
        apps,
        daily,
        logs,
        against_baseline,
        race,
    )
}
