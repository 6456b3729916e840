"""Readies an eval's systems and scorers for a set, and takes their fingerprints."""

from collections.abc import Sequence

from assay.calls.model import without_secrets
from assay.cases.case import Case
from assay.config.loading import EvalFile
from assay.hashing import digest
from assay.judge.config import CASE_CRITERIA
from assay.judge.prompt import INSTRUCTIONS
from assay.runs.plan import SystemPlan, scorer_part, system_part
from assay.scoring import Setup
from assay.systems.base import LiveSystem
from assay.systems.recorded import RecordedSystem


def bind_system(file: EvalFile, name: str, cases: Sequence[Case]) -> SystemPlan:
    system, sources = file.eval.systems[name], file.sources.for_part(system_part(name))
    with file.at("systems", name):
        if isinstance(system, LiveSystem):
            system.require_access()
        system.prepare(Setup(sources, file.eval.locale, cases))
    identity = system.identity()
    config = {key: value for key, value in file.stored["systems"][name].items() if key in identity}
    return SystemPlan(
        fingerprint=digest(identity, sources.read),
        trials=system.trials if isinstance(system, RecordedSystem) else file.eval.repeats,
        config=config | ({"version": system.version} if system.version else {}),
        files=sources.read,
    )


def scorer_path(file: EvalFile, name: str) -> tuple[str, ...]:
    if name in file.eval.checks:
        return ("checks", name)
    return ("judge", "criteria") if name == CASE_CRITERIA else ("judge", "criteria", name)


def bind_scorers(file: EvalFile, cases: Sequence[Case]) -> dict[str, str]:
    """Each scorer's fingerprint. Labels and the calibration rule are no part of it."""
    fingerprints = {}
    for name, scorer in file.eval.scorers.items():
        sources = file.sources.for_part(scorer_part(name))
        with file.at(*scorer_path(file, name)):
            scorer.prepare(Setup(sources, file.eval.locale, cases))
        config = scorer.model_dump(mode="json", exclude_defaults=True, exclude={"timeout"})
        judged_by = None if name in file.eval.checks else [judge_identity(file), getattr(scorer, "WORDING", None)]
        kind = f"{scorer.type} {scorer.REVISION}" if scorer.REVISION else scorer.type
        fingerprints[name] = digest(kind, config, sources.read, file.eval.locale, judged_by)
    return fingerprints


def judge_identity(file: EvalFile) -> object:
    judge = file.eval.judge
    if not (judge and judge.model):
        return "people"
    # The endpoint as written, so that a baseline still fits where ${JUDGE_URL} is another address.
    stored = file.stored["judge"]
    return [judge.model, stored.get("endpoint"), without_secrets(stored.get("params", {})), INSTRUCTIONS]
