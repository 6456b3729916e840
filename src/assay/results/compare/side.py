"""One system's results in one run: what a baseline pins, and what a comparison has on each side."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import unified_diff
from typing import Any

import polars as pl

from assay.core.files.cells import as_text
from assay.core.masking import excerpt
from assay.core.metrics import LATENCIES
from assay.core.models import Record
from assay.evals.cases.sets import CaseSet
from assay.evals.fingerprints import OPAQUE, OPAQUE_FUNCTION, is_opaque, scorer_part, system_part
from assay.evals.sources import is_noted, noted
from assay.results.record.figures import Figures
from assay.results.record.stored import RunRecord
from assay.results.record.summary import Change
from assay.results.record.tallies import Tallies

MOST_DIFF_LINES = 200


class Profile(Record):
    """What was run, as far as it can explain a difference."""

    run_id: str
    system: str
    fingerprint: str
    trials: int
    config: dict[str, Any]
    files: dict[str, str]
    served_models: list[str]
    git_commit: str | None
    duration: float
    # By slice, then by metric. Percentiles can't be had from tallies.
    latencies: dict[str, dict[str, float | None]]


@dataclass(frozen=True)
class Side:
    profile: Profile
    set_version: str
    scorers: dict[str, str]
    # `case_id` and `hash` of the whole set.
    hashes: pl.DataFrame
    tallies: Tallies
    # By scorer, the files that its code opened.
    scorer_files: dict[str, dict[str, str]]


def side_of(record: RunRecord, system: str, figures: Figures, served_models: list[str], duration: float) -> Side:
    plan, planned = record.plan, record.plan.systems[system]
    profile = Profile(
        run_id=plan.run_id,
        system=system,
        fingerprint=plan.system_fingerprint(system),
        trials=planned.trials,
        config=planned.config,
        files=planned.files | plan.used(system_part(system)),
        served_models=served_models,
        git_commit=plan.git_commit,
        duration=duration,
        latencies={
            name: {metric: metrics[metric].value for metric in LATENCIES if metric in metrics}
            for name, metrics in figures.items()
            if metrics
        },
    )
    files = {name: opened for name in plan.scorers if (opened := plan.opened.get(scorer_part(name)))}
    hashes = record.cases.select("case_id", "hash")
    return Side(profile, plan.set.version, plan.scorers, hashes, record.tallies(system), files)


def unchanged_cases(a: Side, b: Side) -> pl.DataFrame:
    return a.hashes.join(b.hashes, on=["case_id", "hash"]).select("case_id")


def retagged(side: Side, untagged: Mapping[str, str], now: CaseSet) -> Side:
    """With today's hash for each case of which only the tags have changed. `untagged` are the side's own hashes."""
    same = {key: now.hashes[key] for key, content in untagged.items() if now.untagged.get(key) == content}
    today = pl.col("case_id").replace_strict(same, default=pl.col("hash"), return_dtype=pl.String)
    return replace(side, hashes=side.hashes.with_columns(hash=today)) if same else side


def changes_between(a: Profile, b: Profile) -> list[Change]:
    changes = []
    if a.served_models and b.served_models and a.served_models != b.served_models:
        text = f"served model changed: {', '.join(a.served_models)} → {', '.join(b.served_models)}"
        changes.append(Change(kind="served_model", text=text))
    before, after = _flat(a.config), _flat(b.config)
    for key in dict.fromkeys([*before, *after]):
        old, new = before.get(key), after.get(key)
        if old != new:
            kind = key.partition(".")[0]
            # A prompt that is a file's name is compared as that file's text.
            diff = _diff(a.files.get(old or "", old), b.files.get(new or "", new)) if kind == "prompt" else ""
            shown = "prompt changed" if diff else f"{key} changed: {_shown(old)} → {_shown(new)}"
            changes.append(Change(kind=kind, text=shown, diff=diff))
    for name in dict.fromkeys([*a.files, *b.files]):
        old, new = a.files.get(name), b.files.get(name)
        is_other_prompt = None in (old, new) and name in (before.get("prompt"), after.get("prompt"))
        if not is_other_prompt and (old and noted(old)) != (new and noted(new)):
            verb = "added" if old is None else "removed" if new is None else "changed"
            changes.append(Change(kind="file", text=f"{name} {verb}", diff=_diff(old, new)))
    if a.fingerprint != b.fingerprint and all(change.kind == "served_model" for change in changes):
        changes.append(Change(kind="environment", text="the value of a ${VAR} in the system changed"))
    if a.trials != b.trials:
        changes.append(Change(kind="repeats", text=f"repeats changed: {a.trials} → {b.trials}"))
    if a.git_commit and b.git_commit and a.git_commit != b.git_commit:
        changes.append(Change(kind="commit", text=f"commit changed: {_short(a.git_commit)} → {_short(b.git_commit)}"))
    return changes


def unseen(a: Profile, b: Profile) -> str | None:
    """Say so where a system may have changed in a way that no fingerprint shows."""
    if not (is_opaque(a.config) or is_opaque(b.config)) or ("version" in a.config and "version" in b.config):
        return None
    what = next((each for key, each in OPAQUE.items() if key in a.config | b.config), OPAQUE_FUNCTION)
    return f"assay can't see inside {what}, so it may have changed. Give the system a `version`"


def _flat(config: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}.")
        elif key == "prompt" and isinstance(value, list):
            flat[key] = "\n".join(f"{message['role']}: {message['content']}" for message in value)
        else:
            flat[prefix + key] = as_text(value)
    return flat


def _diff(old: str | None, new: str | None) -> str:
    if any(text and is_noted(text) for text in (old, new)):
        return ""
    lines = unified_diff((old or "").splitlines(), (new or "").splitlines(), n=1, lineterm="")
    return "\n".join(list(lines)[2 : 2 + MOST_DIFF_LINES])


def _shown(value: str | None) -> str:
    return "not set" if value is None else excerpt(value, 50)


def _short(commit: str) -> str:
    return commit[:8] + commit[40:]
