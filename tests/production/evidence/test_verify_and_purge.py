import hashlib
import json
import shutil
import zipfile
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import assay
from assay.core.errors import StoreError
from assay.evals.loading import load_eval
from assay.production.evidence import purging
from assay.production.evidence.archive import write_archive
from assay.production.evidence.operation import operation_sections
from assay.production.evidence.verification import verify_store
from assay.production.feedback.fix_proofs import fix_proofs
from assay.production.logs.reader import LogReader
from assay.production.monitoring.incidents import Incident, acknowledge, save_events
from assay.results.record.stored import find_run, plan_key
from assay.store.objects import Objects
from assay.store.store import Store
from assay.store.tables import MONITOR_PASSES
from tests.support.project import Project, numbered_cases


def read_log(project):
    intake = LogReader(
        Store(project.store), load_eval(project.path), [str(project.folder / "log.jsonl")], {}, only_feedback=False
    )
    with intake.reading():
        for batch in intake.batches():
            intake.store_batch(batch)
    return intake.batch_ids


@pytest.fixture(scope="module")
def original(tmp_path_factory, prefect_server):
    project = Project(tmp_path_factory.mktemp("original"))
    project.write("answers.jsonl", [{"id": f"c{n:04}", "output": "Text 0"} for n in range(3)])
    project.eval(
        numbered_cases(3, kind="regression"),
        systems={"app": {"recorded": "answers.jsonl"}},
        checks={"same": {"type": "equals"}},
        monitor={"cron": "0 6 * * *"},
    )
    first = project.run().run_id
    project.change(checks={"same": {"type": "contains", "value": "text"}})
    second = assay.run(project.path, store=project.store, rescore=first).run_id
    project.write("log.jsonl", [{"input": "private", "output": "x", "feedback": "override"}])
    return project.folder, {"first": first, "second": second, "batch": read_log(project)[0]}


@pytest.fixture
def copy(original, tmp_path):
    project = Project(shutil.copytree(original[0], tmp_path / "copy"))
    project.ids = original[1]
    return project


def problems(project):
    return [(problem.kind, problem.detail) for problem in verify_store(Store(project.store)).problems]


def remove(project, pattern):
    paths = list((project.folder / ".assay").glob(pattern))
    assert paths
    for path in paths:
        path.unlink()


@pytest.mark.parametrize(
    ("pattern", "kind", "detail"),
    [
        ("metrics/run={first}/*", "missing", "the file is gone"),
        ("receipts/sets/*/*", "unreceipted", "no receipt"),
        ("**/answers/run={first}/*", "incomplete", "should have 3 answers, and has 0"),
        ("**/scores/run={first}/*", "incomplete", "should have 3 scores"),
        ("**/run={first}/*", "incomplete", "no row in runs"),
        ("**/cases/*/*", "incomplete", "0 stored cases"),
        ("**/feedback/*/*", "incomplete", "1 rows in feedback"),
        ("**/{batch}.*", "incomplete", "no row in batches"),
    ],
)
@pytest.mark.slow
def test_what_is_gone_is_found_even_without_its_receipt(copy, pattern, kind, detail):
    remove(copy, pattern.format(**copy.ids))
    assert [found for found in problems(copy) if found[0] == kind and detail in found[1]]


def test_a_rewritten_file_with_a_new_receipt_must_still_meet_the_contract(copy):
    [path] = (copy.folder / ".assay").glob(f"answers/run={copy.ids['first']}/*")
    rows = pq.ParquetFile(path).read()
    for name, values in (("status", ["ok", "great", "ok"]), ("cost", [None, float("nan"), None])):
        rows = rows.set_column(rows.column_names.index(name), name, pa.array(values))
    pq.write_table(rows, path)
    receipt = copy.folder / ".assay/receipts" / f"{path.relative_to(copy.store)}.sha256"
    receipt.write_text(hashlib.sha256(path.read_bytes()).hexdigest())
    assert [(kind, detail.split("column=")[1][:4]) for kind, detail in problems(copy)] == [
        ("contract", "cost"),
        ("contract", "stat"),
    ]


def test_a_run_that_is_being_published_is_no_fault_and_can_be_purged(copy):
    store, run_id = Store(copy.store), copy.ids["second"]
    store.objects.write(plan_key(run_id), find_run(store, run_id).plan.model_dump_json().encode())
    store.objects.write(f"work/{run_id}/journal/0", b"an answer")
    remove(copy, f"**/runs/run={run_id}/*")
    remove(copy, f"receipts/metrics/run={run_id}/*")
    assert problems(copy) == []
    purging.purge(store, purging.choose(store, [run_id], None, None), None)
    assert [key for folder in ("plans", "work", "answers") for key in store.objects.list(folder) if run_id in key] == []
    assert problems(copy) == []


@pytest.mark.slow
def test_a_purge_asks_first_leaves_a_record_and_can_be_repeated(copy, monkeypatch):
    store, chosen = Store(copy.store), [copy.ids["first"], copy.ids["batch"]]
    asked = copy.cli("purge", *chosen, code=2).err
    assert "add --yes" in asked and f"also in run {copy.ids['second']}" in asked and problems(copy) == []

    def crash(*_):
        raise StoreError("gone")

    with monkeypatch.context() as patched, pytest.raises(StoreError):
        patched.setattr(Objects, "remove", crash)
        purging.purge(store, purging.choose(store, chosen, None, None), "on request")
    assert [kind for kind, _ in problems(copy)] == ["half_purged"]

    copy.cli("purge", *chosen, "--yes", "--reason", "on request", code=0)
    assert problems(copy) == [] and list(copy.table("runs")["run_id"]) == [copy.ids["second"]]
    assert copy.table("purges").select("subject", "reason", "by").sort("subject").rows() == [
        (subject, "on request", "tester") for subject in sorted(chosen)
    ]
    (copy.folder / "log.jsonl").touch()
    assert read_log(copy) == [] and not list((copy.folder / ".assay").glob("traffic/*/*"))


def test_a_pass_under_a_looser_check_proves_no_fix(copy):
    assert [proof.state for proof in fix_proofs(Store(copy.store), "eval")] == [
        "never_failed",
        *["scored_otherwise"] * 2,
    ]


def test_the_archive_tells_of_alerts_gaps_and_damage(copy):
    store, file, run = Store(copy.store), load_eval(copy.path), find_run(Store(copy.store), copy.ids["second"])
    store.add(MONITOR_PASSES, "eval", "pass", [{"eval": "eval", "run_id": run.plan.run_id}])
    incident = Incident.open("eval", ("quality", "app"), "pass_rate fell")
    save_events(store, [incident.opening])
    acknowledge(store, incident.opening.incident, "rolled <back>", "tester")
    now = datetime.now(UTC)
    sections = {s.name: s.rows for s in operation_sections(store, file.eval, [run], now, now + timedelta(days=3))}
    assert [(gap["due"].hour, gap["next_run"]) for gap in sections["gaps"]] == [(6, None)]

    next((copy.folder / ".assay").glob(f"runs/run={copy.ids['first']}/*")).write_bytes(b"damaged")
    archive = write_archive(store, file, None, copy.folder / "audit.zip")

    with zipfile.ZipFile(archive.path) as parts:
        assert "acknowledged by tester: rolled &lt;back&gt;" in parts.read("index.html").decode()
        assert json.loads(parts.read("data/integrity.json"))[0]["kind"] == "changed"
    assert (archive.runs, archive.alerts) == (1, 1)


@pytest.mark.slow
def test_runs_of_every_sort_verify_on_s3(project, endpoint, bucket):
    project.store = f"{bucket}/store"
    labels = [{"input": f"q{n}", "output": "BAD" if n % 2 else "fine", "kind": not n % 2} for n in range(30)]
    cases = numbered_cases(400)
    cases[0] |= {"kind": "regression", "tags": "old"}
    project.eval(
        cases,
        systems={"a": endpoint.model(), "b": endpoint.model("other")},
        checks={"same": {"type": "equals"}},
        judge=endpoint.model("judge", criteria={"kind": "Kind?"}, labels=project.write("labels.jsonl", labels).name),
        gate={"pass_rate": {"min": 0.9}},
    )
    good = project.run()
    endpoint.reply = lambda call: "wrong"
    assert project.run(stop_early=True).summary.stopped_early
    confirmed = project.run(tags="old", baseline=good.run_id)
    store = Store(project.store)
    assert store.objects.list("confirmation_answers") and problems(project) == []

    purging.purge(store, purging.choose(store, [confirmed.run_id], None, None), None)
    archive = write_archive(store, load_eval(project.path), None, project.folder / "audit.zip")

    assert (archive.runs, archive.problems, store.objects.list("confirmation_answers")) == (2, 0, {})
    with zipfile.ZipFile(archive.path) as parts:
        page = parts.read("index.html").decode()
    assert "kind: kappa 1.00" in page and confirmed.run_id in page
