"""Where an eval comes from: its git commit and repository, and whether its name in a store is its own."""

import re
import subprocess
from pathlib import Path

from assay.core.errors import InputError
from assay.core.hashing import digest
from assay.evals.cases.sets import CaseSet
from assay.evals.loading import EvalFile
from assay.results.record.plan import Plan
from assay.results.record.stored import list_runs, read_runs
from assay.store.store import Store
from assay.store.tables import CASES

RECENT_RUNS = 5


class NameTaken(InputError):
    pass


def _git(folder: Path, *arguments: str) -> str | None:
    try:
        finished = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True, timeout=5)
    except OSError, subprocess.TimeoutExpired:
        return None
    return finished.stdout.strip() or None


def git_commit(folder: Path) -> str | None:
    return _git(folder, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*")


def git_origin(path: Path) -> tuple[str, str] | None:
    """A hash of the repository's owner and name, and the file's path in it. They are the same in every clone."""
    if not (remote := _git(path.parent, "config", "--get", "remote.origin.url")):
        return None
    repository = re.split("[/:]", remote.lower().rstrip("/").removesuffix(".git"))[-2:]
    return digest(repository), (_git(path.parent, "rev-parse", "--show-prefix") or "") + path.name


def require_own_name(store: Store, file: EvalFile, case_set: CaseSet, plan: Plan) -> None:
    """Refuse an eval whose name another one uses in this store, since they would share history, labels and alerts.

    Files that give the same `name` are taken to mean it, unless both are monitored.
    """
    is_monitored = plan.trigger == "monitor"
    if not plan.path or (file.is_named and not is_monitored):
        return
    for entry in reversed(list_runs(store, plan.eval)[-RECENT_RUNS:]):
        other = Plan.model_validate_json(read_runs(store, [entry], ["plan"]).item())
        if not other.path or (file.is_named and other.trigger != "monitor"):
            continue
        if _is_another(store, other, plan, case_set):
            raise NameTaken(
                f'The store {store.uri} already has an eval named "{plan.eval}", from {other.path}, and the two would '
                f"share history and alerts. Give this one its own name, as in `name: {file.sources.folder.name}`, "
                "or another --store.",
            )
        return


def _is_another(store: Store, other: Plan, plan: Plan, case_set: CaseSet) -> bool:
    assert other.path and plan.path
    if other.origin and plan.origin:
        if other.origin == plan.origin:
            return False
        # CI checks every repository out to the same folder.
        if other.origin[0] != plan.origin[0] and other.path != plan.path:
            return True
    elif other.path == plan.path:
        return False
    if other.path != plan.path and Path(other.path).exists():
        return not Path(other.path).samefile(plan.path)
    # It has moved, or that run was on another machine.
    return case_set.hashes.keys().isdisjoint(store.read(CASES, other.set.version, ["case_id"])["case_id"])
