"""A user's folder, with an eval in it and the installed command to run there."""

import asyncio
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
import psutil
import yaml

import assay
from assay.evals.admission import contract_key, enforce_contract, read_eval_set
from assay.evals.loading import load_eval
from assay.results.compare.pinning import pin_baseline
from assay.store.store import Store

COMMAND = str(Path(sys.executable).with_name("assay"))


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def _has_loop():
    with suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def numbered_cases(count, **more):
    """Cases that an echoing system passes under `equals`."""
    return [{"id": f"c{n:04}", "input": f"text {n}", "expected": f"text {n}", **more} for n in range(count)]


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "eval.yaml"
        self.store = str(folder / ".assay")

    def write(self, name, content):
        """Text, bytes, or a list of rows as JSONL."""
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def eval(self, cases, **config):
        """Writes eval.yaml, and cases.jsonl where `cases` is a list. One trial a case unless `repeats` says more."""
        if isinstance(cases, list):
            cases = self.write("cases.jsonl", cases).name
        self.config = {"cases": str(cases), "repeats": 1, **config}
        self.change()

    def change(self, **config):
        self.config |= config
        self.write("eval.yaml", yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True))

    def check_contract(self):
        """Does here what a command would spend seconds importing Great Expectations for."""
        file, store = load_eval(self.path), Store(self.store)
        case_set = read_eval_set(file)
        enforce_contract(case_set, file.eval.expectations)
        store.set_up()
        store.objects.write(contract_key(file, case_set), b"met\n")

    def start(self, *arguments, env=None, **options):
        environment = os.environ | {"ASSAY_STORE": self.store} | (env or {})
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [COMMAND, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=environment, text=True, **pipes | options)

    def cli(self, *arguments, env=None, code=None):
        """The real command. With `code`, any other exit code fails the test and shows the output."""
        process = self.start(*arguments, env=env)
        try:
            out, err = process.communicate(timeout=180)
        finally:
            process.kill()
        assert "Traceback" not in err, err
        assert code in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return Finished(process.returncode, out, err)

    def gate(self, *options, code, env=None):
        """`assay run eval.yaml --json`, which must end with this exit code."""
        self.check_contract()
        return self.cli("run", "eval.yaml", "--json", *options, code=code, env=env)

    def pin(self, **options):
        """Runs the eval and pins that run."""
        result = self.run(**options)
        pin_baseline(result.stored, self.folder / "eval.baseline.json")
        return result

    def run(self, **options):
        """The same flow through `assay.run()`, which spares the start of a process."""
        # In a thread, since Playwright may keep an event loop running in this one.
        with ThreadPoolExecutor(1) if _has_loop() else nullcontext() as pool:
            start = partial(assay.run, self.path, store=self.store, **options)
            return pool.submit(start).result() if pool else start()

    def table(self, name):
        """A whole table, as plain polars reads it."""
        return pl.read_parquet(f"{self.store}/{name}/**/*.parquet")
