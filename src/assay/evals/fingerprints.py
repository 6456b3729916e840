"""Preparing an eval's systems and scorers for a set, and taking their fingerprints."""

from collections.abc import Mapping, Sequence
from typing import Any

from assay.core.hashing import digest
from assay.core.masking import mask
from assay.core.models import Record
from assay.evals.calls.model import without_secrets
from assay.evals.cases.case import Case
from assay.evals.judge.config import CASE_CRITERIA
from assay.evals.judge.criterion import Criterion
from assay.evals.judge.prompt import INSTRUCTIONS
from assay.evals.loading import EvalFile
from assay.evals.scorer import Scorer, Setup
from assay.evals.systems.base import LiveSystem
from assay.evals.systems.recorded import RecordedSystem

# What assay can't see inside, by the key that marks it.
OPAQUE, OPAQUE_FUNCTION = {"http": "a service", "command": "a command"}, "a function that is passed as an object"


class SystemPlan(Record):
    fingerprint: str
    trials: int
    # What the fingerprint is made of: config, and the text of templates or the hash of code and data.
    config: dict[str, Any]
    files: dict[str, str]

    @property
    def is_opaque(self) -> bool:
        """Whether it could change unseen: a service, a command, or a function that is an object."""
        return is_opaque(self.config)


def is_opaque(config: dict[str, Any]) -> bool:
    return bool(OPAQUE.keys() & config) or str(config.get("python")).startswith("<in memory>")


def system_part(name: str) -> str:
    return f"systems/{name}"


def scorer_part(name: str) -> str:
    return f"scorers/{name}"


def bind_system(file: EvalFile, name: str, cases: Sequence[Case]) -> SystemPlan:
    system, sources = file.eval.systems[name], file.sources.for_part(system_part(name))
    with file.at("systems", name):
        if isinstance(system, LiveSystem):
            system.require_access()
        system.prepare(Setup(sources, file.eval.locale, cases))
    identity = system.identity()
    config = {key: value for key, value in file.stored["systems"][name].items() if key in identity}
    if file.eval.user and isinstance(system, LiveSystem) and any(case.goal for case in cases):
        with file.at("user"):
            file.eval.user.require_access()
        # Another user has other conversations, so its answers are another system's.
        identity["user"] = file.eval.user.identity()
        config["user"] = {key: value for key, value in file.stored["user"].items() if key in identity["user"]}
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
    fingerprints: dict[str, str] = {}
    for name, scorer in file.eval.scorers.items():
        sources = file.sources.for_part(scorer_part(name))
        with file.at(*scorer_path(file, name)):
            scorer.prepare(Setup(sources, file.eval.locale, cases))
        if isinstance(scorer, Criterion):
            scorer.tune(file.tunings.get(name))
            _refuse_holdout_examples(file, scorer, cases)
        fingerprints[name] = scorer_fingerprint(file, scorer, fingerprints, sources.read)
    return fingerprints


def _refuse_holdout_examples(file: EvalFile, criterion: Criterion, cases: Sequence[Case]) -> None:
    quoted = (
        {example.shown.get("input", "").strip() for example in criterion.tuning.examples} if criterion.tuning else ()
    )
    for case in cases if quoted else ():
        if case.split == "holdout" and mask(case.input_text).strip() in quoted:
            message = f'an example in it quotes the holdout case "{case.id}". Delete that example.'
            raise file.problem(("judge", "tuning"), f"{file.eval.judge and file.eval.judge.tuning}: {message}")


def scorer_fingerprint(file: EvalFile, scorer: Scorer, checks: Mapping[str, str], read: Mapping[str, str]) -> str:
    """`checks` has the fingerprints of the checks, and `read` the files that this scorer has read."""
    config = scorer.model_dump(
        mode="json", exclude_defaults=True, exclude={"timeout", "api_key", "price", "endpoint", "interpreter"}
    )
    judged_by = None
    if isinstance(scorer, Criterion):
        judged_by = [judge_identity(file), scorer.WORDING]
        judged_by += [scorer.tuning.model_dump()] if scorer.tuning else []
        judged_by += [checks[scorer.unless]] if scorer.unless else []
    kind = f"{scorer.type} {scorer.REVISION}" if scorer.REVISION else scorer.type
    return digest(kind, config, read, file.eval.locale, judged_by)


def judge_identity(file: EvalFile) -> object:
    judge = file.eval.judge
    if not (judge and judge.model):
        return "people"
    # The endpoint as written, so that a baseline still fits where ${JUDGE_URL} is another address.
    stored = file.stored["judge"]
    return [judge.model, stored.get("endpoint"), without_secrets(stored.get("params", {})), INSTRUCTIONS]


def judge_server(file: EvalFile) -> str | None:
    """A hash of what the environment adds to the judge's identity. None where the eval file says it all."""
    judge, stored = file.eval.judge, file.stored.get("judge", {})
    if not (judge and judge.model):
        return None
    written = {key: stored.get(key) for key in ("endpoint", "params")}
    real = {key: getattr(judge, key) for key, value in written.items() if "${" in str(without_secrets(value))}
    real |= judge.addresses_in_environment()
    return digest(without_secrets(real)) if real else None
