import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def package_files():
    """What `src/assay` holds, through its links."""
    return {
        str(Path(folder, name).relative_to(ROOT / "src"))
        for folder, _, names in os.walk(ROOT / "src/assay", followlinks=True)
        for name in names
        if "__pycache__" not in folder and ".assay" not in folder
    }


@pytest.mark.slow
def test_the_wheel_holds_the_whole_tree_and_runs_outside_it(project, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("wheel")
    leftovers = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
    source = shutil.copytree(ROOT, scratch / "source", symlinks=True, ignore=leftovers)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == package_files()
        wheel.extractall(scratch / "site")

    # Without `site`, the editable install is out of sight, and only the dependencies are taken from there.
    path = os.pathsep.join([str(scratch / "site"), sysconfig.get_path("purelib")])
    for command in (["init"], ["run", "eval.yaml"], ["report", "latest"]):
        start = [sys.executable, "-S", "-c", "from assay.cli.main import main; main()"]
        subprocess.run([*start, *command], cwd=project.folder, env=os.environ | {"PYTHONPATH": path}, check=True)
    assert project.table("runs")["verdict"].to_list() == ["pass"]


@pytest.mark.slow
def test_the_lowest_versions_that_are_allowed_run_an_eval(project, endpoint, monkeypatch):
    if not (command := ROOT / ".venv/lowest/bin/assay").exists():
        pytest.skip("`make test-slow` installs the lowest versions")
    monkeypatch.setattr("tests.support.project.COMMAND", str(command))
    cases = [{"id": f"c{n}", "input": f'{{"n": {n}}}'} for n in range(12)]
    hosted = {"model": "openai/gpt-6.1-terra", "api_key": "none", "params": {"api_base": endpoint.url}}
    project.eval(
        cases,
        systems={"hosted": hosted, "own": endpoint.model()},
        checks={"shape": {"type": "json", "schema": {"properties": {"n": {"maximum": 8}}}}},
        judge=endpoint.model(criteria={"fine": "Is it fine?"}, calibration={"required": False}),
        gate={"pass_rate": {"min": 0.7}},
    )
    # A home of its own, so that its Prefect serves it.
    env = {"PREFECT_HOME": str(project.folder / "prefect")}
    systems = project.cli("run", "eval.yaml", "--json", env=env, code=0).json["systems"]
    assert [system["metrics"]["pass_rate"]["value"] for system in systems.values()] == [0.75, 0.75]
    for arguments in (["report", "latest"], ["sql", "from answers"], ["verify"]):
        project.cli(*arguments, env=env, code=0)
