import hashlib
import json
import zipfile

import pytest

from assay.production.feedback.fix_proofs import fix_proofs
from assay.store.store import Store

SECRET = "sk-not-for-the-auditor-1234"
CASES = """id,question,expected,kind,split
hours,When do you open?,nine,regression,
hidden,Where is the spare key?,under the mat,regression,holdout
"""


@pytest.mark.slow
def test_an_escalation_becomes_a_case_a_fix_and_evidence(project, endpoint, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    project.eval(
        project.write("cases.csv", CASES).name,
        name="<b>shop</b>",
        systems={"app": endpoint.model(api_key="${SHOP_KEY}")},
        checks={"right": {"type": "contains"}},
        gate={"pass_rate": {"min": 0.9}},
    )
    answers = {"When do you open?": "At nine."}
    endpoint.reply = lambda call: answers.get(call.text, "I don't know.")
    question = "I am anna@example.dk. How long do refunds take?"
    log = [
        {"id": "r1", "at": "2026-03-02T10:00:00Z", "input": "When do you open?", "output": "At nine."},
        {"id": "r2", "at": "2026-03-02T11:00:00Z", "input": question, "output": "No idea.", "feedback": "escalation"},
    ]
    project.write("logs/app.jsonl", log)

    assert "2 new answers, 1 piece of feedback" in project.cli("ingest", "eval.yaml", "logs", code=0).out
    [candidate] = project.cli("feedback", "eval.yaml", "--json", code=0).json["candidates"]
    promote = ("feedback", "promote", "eval.yaml", candidate["id"], "--expected", "14 days", "--json")
    case = project.cli(*promote, code=0).json["case"]
    assert (case["kind"], case["source"]) == ("regression", "escalation on 2026-03-02 (request r2, app.jsonl, line 2)")

    failing = project.run(holdout=True)
    answers["I am [email]. How long do refunds take?"] = "Up to 14 days."
    project.change(gate={"pass_rate": {"min": 0.95}})
    passing = project.run()
    assert (failing.verdict, passing.verdict) == ("fail", "pass")
    states = {proof.case_id: proof.state for proof in fix_proofs(Store(project.store), "<b>shop</b>")}
    assert states == {case["id"]: "fixed", "hours": "never_failed", "hidden": "failing"}

    project.cli("evidence", "eval.yaml", "--since", "2026-01-01", "-o", "audit.zip", code=0)
    with zipfile.ZipFile(project.folder / "audit.zip") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    page = parts["index.html"]
    [proof] = [row for row in json.loads(parts["data/regression_cases.json"]) if row["case_id"] == case["id"]]
    assert (proof["first_failed"]["run_id"], proof["passed"]["run_id"]) == (failing.run_id, passing.run_id)
    assert proof["story"] in page and case["source"] in page and "&lt;b&gt;shop" in page
    thresholds = [
        (row["limits"], row["first_run"], bool(row["replaced"])) for row in json.loads(parts["data/thresholds.json"])
    ]
    assert thresholds == [("min 0.9", failing.run_id, True), ("min 0.95", passing.run_id, False)]
    assert not [text for text in (SECRET, "spare key", "under the mat", "anna@") if text in "".join(parts.values())]
    sums = dict(line.split()[::-1] for line in parts.pop("SHA256SUMS").splitlines())
    assert sums == {name: hashlib.sha256(part.encode()).hexdigest() for name, part in parts.items()}

    [path] = (project.folder / ".assay/answers" / f"run={failing.run_id}").iterdir()
    content = bytearray(path.read_bytes())
    assert hashlib.sha256(content).hexdigest() in parts["store.sha256"]
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    first = project.cli("verify", "--json", code=1).json["problems"][0]
    assert (first["kind"], first["subject"]) == ("changed", f"answers/run={failing.run_id}/{path.name}")
