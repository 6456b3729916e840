"""Apps in a process of their own: a command, or a function under another interpreter."""

import json
import subprocess
import sys
import venv

import psutil
import pytest

from assay.core.errors import InputError
from tests.support.project import is_alive, numbered_cases


def command(project, code, cases=1, **system):
    project.write("app.py", f"import json, os, subprocess, sys, time\n{code}\n")
    systems = {"s": {"command": [sys.executable, "app.py"], **system}}
    project.eval(
        numbered_cases(cases) if isinstance(cases, int) else cases, systems=systems, checks={"is": {"type": "equals"}}
    )


def test_a_command_gets_the_case_as_data_and_answers_in_text_or_as_a_row(project):
    cases = [{"input": "$(touch x); `y`", "expected": "$(touch x); `y` nb", "lang": "nb"}]
    command(project, "case = json.load(sys.stdin); print(case['input'], case['variables']['lang'])", cases)
    first = project.run()
    assert first.answers["passed"].to_list() == [True] and not (project.folder / "x").exists()
    row = {"output": "text 0", "input_tokens": 10, "output_tokens": 5}
    command(project, f"print('starting'); print(json.dumps({row}))", price={"input": 1e6, "output": 2e6})
    second = project.run()
    assert second.answers.select("passed", "cost").row(0) == (True, 20)
    assert first.stored.plan.systems["s"].files != second.stored.plan.systems["s"].files


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('text 0'); sys.exit('no database')", "(exit code 1): no database"),
        ("print('text 0', flush=True); os.abort()", "a signal"),
        ("while True: print('x' * 100_000)", "limit of 16 MB"),
        ("print(json.dumps({'error': 'no quota'}))", "no quota"),
        ("print(json.dumps({'output': 'text 0', 'tool_calls': []})[:-4])", "not whole JSON"),
    ],
)
def test_a_command_that_fails_gives_no_answer(project, code, message):
    command(project, code)
    assert message in project.run().answers["error"][0]


@pytest.mark.parametrize("ending", ["time.sleep(600)", "print('text 0')"])
def test_no_child_outlives_the_command_or_its_timeout(project, ending):
    child = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])"
    command(project, f"open('pid', 'w').write(str({child}.pid)); {ending}", timeout=3)
    (error,) = project.run().answers["error"]
    assert (error and "within 3 s" in error) or (error is None and "print" in ending)
    pid = int((project.folder / "pid").read_text())
    assert not (psutil.pid_exists(pid) and is_alive(psutil.Process(pid)))


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ({"command": "node app.js"}, r"as in \[node, app.js\]"),
        ({"command": ["./none"]}, "no program"),
        ({"python": "app.py:f", "interpreter": "none/bin/python"}, "no Python at"),
    ],
)
def test_what_could_not_start_is_refused(project, system, message):
    project.eval(numbered_cases(1), systems={"s": system}, checks={"is": {"type": "equals"}})
    with pytest.raises(InputError, match=message):
        project.run()


def test_an_app_runs_in_its_own_environment_without_any_of_ours(project):
    venv.create(project.folder / "env", symlinks=True)
    python = project.folder / "env/bin/python"
    packages = subprocess.check_output([python, "-c", "import site; print(site.getsitepackages()[0])"], text=True)
    project.write(f"{packages.strip()}/pydantic.py", "VERSION = 'ancient'")
    project.write(
        "app.py",
        "import importlib.util, pydantic\n"
        "def f(input, variables): return [pydantic.VERSION, bool(importlib.util.find_spec('assay'))]",
    )
    project.eval(
        numbered_cases(1),
        systems={"s": {"python": "app.py:f", "interpreter": "env"}},
        checks={"is": {"type": "equals"}},
    )
    assert json.loads(project.run().answers["output"][0]) == ["ancient", False]
