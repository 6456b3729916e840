import shutil
from pathlib import Path

import pytest
import yaml

from tests.support.endpoint import verdicts

EXAMPLES = sorted(Path(__file__).parents[3].glob("configs/*/judged.yaml"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.parent.name)
def test_it_runs_with_its_models_swapped_for_a_local_server(path, project, endpoint):
    shutil.copytree(path.parent, project.folder, dirs_exist_ok=True)
    endpoint.reply = lambda call: verdicts(call.schema, True) if call.schema else "Nothing to report."
    config = yaml.safe_load(path.read_text(encoding="utf-8"))
    for part in (config["judge"], *config["systems"].values()):
        part |= endpoint.model() if "model" in part else {}
    project.eval(**{"repeats": 3} | config)
    summary = project.run().summary
    assert endpoint.judge_calls
    assert all(system.scored == system.answers for system in summary.systems.values())
