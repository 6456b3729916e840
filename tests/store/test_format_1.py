"""A store, a baseline and a calibration as version 0.1.0 wrote them. Its labels and verdicts are scripted."""

import shutil
from pathlib import Path

import pytest

from assay.calibration.history import read_calibration_file
from assay.evals.checks.text import Equals
from assay.results.record.stored import StoredRun, list_runs
from assay.store.sql import query
from assay.store.store import Store
from assay.store.tables import ALL_TABLES

FIXTURE = Path(__file__).with_name("format-1")


@pytest.fixture
def old(project, endpoint, monkeypatch):
    shutil.copytree(FIXTURE, project.folder, dirs_exist_ok=True)
    project.store = str(project.folder / "store")
    monkeypatch.setenv("MODEL_URL", endpoint.url)
    return project


def test_every_table_opens_whole(old):
    store = Store(old.store)
    counted = dict(line.split() for line in (FIXTURE / "rows.txt").read_text().splitlines())
    for name, rows in counted.items():
        assert store.read(ALL_TABLES[name]).height == query(store, f"select * from {name}").height == int(rows) > 0
    verdicts = [StoredRun(store, entry).summary.verdict for entry in list_runs(store)]
    assert verdicts == ["incomplete", "pass", "pass", "fail"]
    old.cli("verify", code=0)
    old.cli("report", "latest", code=0)


def test_its_baseline_is_not_compared_across_a_change_of_a_check(old, endpoint):
    assert "--rescore" in old.cli("run", "eval.yaml", code=2).err and not endpoint.calls


def test_its_interrupted_run_resumes_under_its_baseline_and_calibration(old, endpoint, monkeypatch):
    # Its files are whole, and still fit a check that has not changed since.
    monkeypatch.setattr(Equals, "REVISION", 0)
    monkeypatch.setenv("ALWAYS_SAY", "asked anew")

    result = old.run(resume=True)

    summary = result.summary
    assert (summary.verdict, summary.judge.state, summary.systems["s"].comparison.n) == ("pass", "calibrated", 24)
    # Half of its answers were in the journal, and its 24 labels test the server that ${MODEL_URL} now names.
    assert ((result.answers["output"] == "asked anew").sum(), len(endpoint.calls)) == (12, 12 + 24)


def test_its_calibration_file_opens_whole():
    file = read_calibration_file(FIXTURE / "eval.calibration.json")
    assert (file.served_model, len(file.verdicts), file.history) == ("judge", 24, [])
