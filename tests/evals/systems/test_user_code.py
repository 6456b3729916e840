"""A result belongs to the code that really ran."""

import asyncio
import os
import subprocess
import sys

import psutil
import pytest

import assay
from assay.core.errors import InputError
from tests.support.endpoint import refusal
from tests.support.project import Project, is_alive, numbered_cases, wait_for
from tests.support.scripted import CHECKS

APP = {"app": {"python": "app.py:answer"}}
GATE = {"pass_rate": {"min": 0.9}}
USES = {
    "import": "import helper\ndef prefix(): return helper.PREFIX",
    "late import": "def prefix():\n    import helper\n    return helper.PREFIX",
    "open": "TEXT = open('helper.py').read()\ndef prefix(): return TEXT.split('\"')[1]",
    "late open": "def prefix(): return open('helper.py').read().split('\"')[1]",
}
ANSWER = """
import os
def answer(text, variables):
    with open("calls.log", "a") as log:
        print(text, file=log)
    if text == os.getenv("FAILS", "text 7") and os.path.exists("outage"):
        raise RuntimeError("down")
    return prefix().strip() + text

def check(case, answer):
    return answer.text == prefix().strip() + case.expected
"""


@pytest.fixture
def here(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    return project


def set_up(project, use="import", prefix=" ", **config):
    project.write("helper.py", f'PREFIX = "{prefix}"')
    project.write("app.py", USES[use] + ANSWER)
    project.eval(numbered_cases(50), **{"systems": APP, "checks": CHECKS, "gate": {"pass_all": {"min": 1}}} | config)


@pytest.mark.parametrize("use", USES)
@pytest.mark.slow
def test_an_edited_helper_stops_a_resume_and_shows_in_a_comparison(here, use):
    set_up(here, use)
    outage = here.write("outage", "")
    first = here.run()
    outage.unlink()
    assert 'the system "app" ($FAILS) changed' in here.gate("--resume", env={"FAILS": "other"}, code=2).err
    here.write("helper.py", 'PREFIX = "x"')
    assert 'the system "app" (helper.py) changed' in here.gate("--resume", code=2).err

    second = here.run()
    assert (first.verdict, second.verdict) == ("incomplete", "fail")
    assert first.answers["system_fingerprint"][0] != second.answers["system_fingerprint"][0]
    changes = here.cli("compare", first.run_id, "latest", "--json", code=1).json["changes"]
    assert [change["text"] for change in changes] == ["helper.py changed"]

    here.write("helper.py", 'PREFIX = " "')
    assert here.run(resume=first.run_id).verdict == "pass"


@pytest.mark.slow
def test_a_killed_run_remembers_what_its_app_had_opened(here):
    set_up(here, "late open", systems={"app": APP["app"] | {"rpm": 600}})
    here.check_contract()
    process = here.start("run", "eval.yaml")
    wait_for(lambda: any((here.folder / ".assay/work").glob("*/journal/*/*")))
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.communicate()
    wait_for(lambda: not any(map(is_alive, workers)))
    here.write("helper.py", 'PREFIX = "x"')
    assert workers and "helper.py" in here.gate("--resume", code=2).err


@pytest.mark.parametrize("use", ["import", "late import", "late open"])
@pytest.mark.slow
def test_a_check_whose_helper_changed_is_another_scorer(here, use):
    checks = {"mine": {"type": "python", "function": "app.py:check"}}
    here.write("echo.py", "def answer(text, variables): return text")
    set_up(here, use, systems={"app": {"python": "echo.py:answer"}}, checks=checks)
    first = here.pin()
    assert here.run().verdict == "pass"
    here.write("helper.py", 'PREFIX = "x"')
    assert "scored differently (mine)" in here.gate(code=2).err
    here.run(no_baseline=True)
    assert "scored differently (mine)" in here.cli("compare", first.run_id, "latest", code=2).err


def test_each_run_in_one_process_has_its_own_current_code(tmp_path, prefect_server):
    good, bad = Project(tmp_path / "good"), Project(tmp_path / "bad")
    for project, prefix in ((good, " "), (bad, "x")):
        project.write("helper.py", f'PREFIX = "{prefix}"')
        project.write("app.py", "import helper\ndef answer(text, variables): return helper.PREFIX + text")
        project.eval(numbered_cases(3), systems={"app": {"python": "app:answer"}}, checks=CHECKS, gate=GATE)
    children = psutil.Process().children()
    assert (good.run().verdict, bad.run().verdict) == ("pass", "fail")
    # The same size and time, which is all that Python's bytecode cache looks at.
    was = (good.folder / "helper.py").stat()
    subprocess.run([sys.executable, "-m", "compileall", "-q", good.folder], check=True)
    os.utime(good.write("helper.py", 'PREFIX = "x"'), ns=(was.st_atime_ns, was.st_mtime_ns))
    assert good.run().verdict == "fail"
    wait_for(lambda: set(psutil.Process().children()) <= set(children))


@pytest.mark.slow
def test_a_resume_is_refused_once_another_model_answers(project, endpoint):
    endpoint.reply = lambda call: refusal(400) if call.text == "text 7" else call.text
    project.eval(numbered_cases(10), systems={"app": endpoint.model()}, checks=CHECKS)
    project.run()
    endpoint.reply, endpoint.served_model = lambda call: call.text, "m-2"
    assert "m gave its answers so far, and m-2 answers now" in project.gate("--resume", code=2).err
    endpoint.served_model = None
    assert project.run(resume=True).verdict == "ungated"


@pytest.mark.slow
def test_a_service_is_known_by_its_version_and_commit(project, endpoint, monkeypatch):
    def commit():
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in (["init"], [*who, "commit", "--allow-empty", "-m", "change"]):
            subprocess.run(["git", *command], cwd=project.folder, check=True, capture_output=True)

    def run_with_one_error(**more):
        endpoint.reply = lambda call: refusal(400) if call.body["input"] == "text 7" else {"output": call.body["input"]}
        project.eval(numbered_cases(10), systems={"app": {"http": {"url": endpoint.url}, **more}}, checks=CHECKS)
        result = project.run()
        endpoint.reply = lambda call: {"output": call.body["input"]}
        return result

    first = run_with_one_error()
    assert "the answers that were kept are up to" in project.gate("--resume", code=0).err
    compared = project.cli("compare", first.run_id, "latest", code=0).out
    assert "can't see inside a service" in compared and "nothing differs" not in compared

    monkeypatch.setenv("RELEASE", "1.9")
    run_with_one_error(version="${RELEASE}")
    assert '"app" (version) changed' in project.gate("--resume", env={"RELEASE": "1.10"}, code=2).err

    commit()
    run_with_one_error()
    commit()
    with pytest.raises(InputError, match="the git commit"):
        project.run(resume=True)


MISBEHAVES = """
import asyncio, os, time

def misbehave(text):
    if text == "text 3":
        {fault}
    return text

{kind}def answer(text, variables):
    {pause}
    return misbehave(text)
"""


@pytest.mark.parametrize(
    ("kind", "fault", "error"),
    [
        ("", "os._exit(0)", "its process ended (exit code 0)"),
        ("async ", "time.sleep(600)", "no reply within 1 s"),
        ("async ", "raise asyncio.CancelledError", "CancelledError (app.py, line 6)"),
        ("", "raise SystemExit(0)", "SystemExit: 0"),
    ],
)
@pytest.mark.slow
def test_a_fault_costs_only_its_own_answer(project, kind, fault, error):
    pause = "await asyncio.sleep(0.01)" if kind else "time.sleep(0.01)"
    project.write("app.py", MISBEHAVES.format(kind=kind, fault=fault, pause=pause))
    project.eval(numbered_cases(40), systems={"app": APP["app"] | {"timeout": 1, "retries": 0}}, checks=CHECKS)
    system = project.gate(code=3).json["systems"]["app"]
    assert system["scored"] == 39 and error in system["causes"][0]["message"]


def test_an_object_that_blocks_or_is_cancelled_costs_only_its_answer(project):
    async def answer(text, variables):
        if text == "text 1":
            raise asyncio.CancelledError
        await asyncio.sleep(600 if text == "text 2" else 0)
        return text

    systems = {"app": {"python": answer, "timeout": 1, "retries": 0}}
    result = assay.run({"cases": numbered_cases(3), "systems": systems, "checks": CHECKS}, store=project.store)
    assert result.answers.filter(trial=0)["outcome"].to_list() == ["pass", "missing", "missing"]


@pytest.mark.slow
def test_a_call_that_times_out_is_ended_before_the_next_starts(here):
    app = """
import os, time
def answer(text, variables):
    others = [pid for pid in os.listdir("calls") if os.path.exists(f"/proc/{pid}")]
    with open(f"calls/{os.getpid()}", "a") as log:
        log.write(f"started beside {len(others)};")
    time.sleep(2.5)
    os.mkdir("paid")
    return {"output": text, "cost": 1}
"""
    here.write("app.py", app)
    (here.folder / "calls").mkdir()
    here.eval(numbered_cases(2), systems={"app": APP["app"] | {"timeout": 0.3, "concurrency": 1}}, checks=CHECKS)
    here.gate("--budget", 1, code=3)
    assert {log.read_text() for log in (here.folder / "calls").iterdir()} == {"started beside 0;"}
    assert not (here.folder / "paid").exists()


def test_a_conversation_starts_anew_when_its_history_is_lost(project):
    app = """
import os, time
history = {}
def answer(said, variables):
    time.sleep(0.05)
    if said == "text 0":
        os._exit(1)
    return history.setdefault(variables["conversation_id"], variables["last_message"])
"""
    project.write("app.py", app)
    cases = numbered_cases(8, turns=["What did I say?"] * 3)
    project.eval(cases, systems=APP, checks=CHECKS)
    assert project.run().answers["outcome"].to_list() == ["missing"] + ["pass"] * 7


@pytest.mark.slow
def test_an_exception_comes_with_its_place_and_traceback(project):
    project.write("helper.py", "def read(reply):\n    return reply['choices']")
    project.write("app.py", "import helper\ndef answer(text, variables):\n    return helper.read({})")
    project.eval(numbered_cases(2), systems=APP, checks=CHECKS)
    assert "2 missing: KeyError: 'choices' (helper.py, line 2)\n" in project.gate(code=3).err
    shown = project.cli("show", "latest", "c0000", code=0).out
    assert all(part in shown for part in ("Traceback", 'app.py", line 3, in answer', "return reply['choices']"))


@pytest.mark.slow
def test_a_budget_stops_at_the_first_answer_without_a_cost(here):
    set_up(here)
    causes = here.gate("--budget", 1, code=3).json["systems"]["app"]["causes"]
    assert "reports no `cost`" in causes[0]["message"]
    assert len((here.folder / "calls.log").read_text().splitlines()) == 1


@pytest.mark.parametrize(
    ("reads", "new"),
    [("os.listdir('docs')", "docs/b.md"), ("open('more.txt')", "more.txt"), ("open('a.txt', 'r+')", "a.txt")],
)
def test_a_file_that_appears_or_changes_stops_a_resume(here, reads, new):
    here.write("docs/a.md", "a")
    here.write("a.txt", "a")
    here.write("app.py", f"import os\ndef answer(text, variables):\n    {reads}\n    raise RuntimeError")
    here.eval(numbered_cases(1), systems=APP, checks=CHECKS)
    here.run()
    here.write(new, "b")
    with pytest.raises(InputError, match=new.partition("/")[0]):
        here.run(resume=True)
