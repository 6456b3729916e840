"""Logs of a support bot: one row in twenty has personal data, and some have errors or feedback."""

import json
import random
from datetime import UTC, datetime, timedelta

from benchmarks.bench import LETTER

WORDS = LETTER.split()


def write_log(path, count):
    chance, start = random.Random(count), datetime.now(UTC) - timedelta(days=1)
    with open(path, "w") as file:
        for n in range(count):
            asked = " ".join(chance.choices(WORDS, k=14)) + (f" I am u{n}@example.org, +45 20123456." * (n % 20 == 0))
            row = {"id": f"r{n}", "at": (start + timedelta(days=n / count)).isoformat(), "input": asked, "plan": "pro"}
            said = {"output": f"{' '.join(chance.choices(WORDS, k=25))} Order {chance.randrange(10**6)}."}
            more = {"feedback": "escalation"} if chance.random() < 0.02 else {}
            print(json.dumps(row | ({"error": "timeout"} if chance.random() < 0.01 else said) | more), file=file)
    return path.name


def logs(bench):
    checks = {
        "order": {"type": "regex", "value": r"Order \d+"},
        "leak": {"type": "contains", "value": "INTERNAL", "negate": True, "role": "boundary"},
    }
    with bench.running_server():
        for count in (200, 100_000, 1_000_000):
            log = write_log(bench.folder / f"traffic-{count}.jsonl", count)
            path = bench.eval(f"logged-{count}", 30, criteria=0, checks=checks, monitor={"logs": log})
            yield f"ingest, {count:,} rows, two checks", bench.assay("ingest", path)
            yield "the monitor pass that first counts them", bench.assay("monitor", path)
            if count < 1_000_000:
                yield "init --from that log", bench.assay("init", f"from-{count}", "--from", log)
