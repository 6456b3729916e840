"""The proof of a fix, from stored runs: a regression case was first seen failing, and then passing."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import polars as pl

from assay.evals.cases.versions import history
from assay.results.record.stored import StoredRun, list_runs
from assay.store.store import Store
from assay.store.tables import ANSWERS, CASES

State = Literal["not_run", "never_failed", "failing", "fixed", "failing_again", "scored_otherwise"]


@dataclass(frozen=True)
class Sighting:
    run_id: str
    at: datetime

    def __str__(self) -> str:
        return f"{self.at:%Y-%m-%d} (run {self.run_id})"


@dataclass
class FixProof:
    case_id: str
    system: str | None
    source: str | None
    state: State = "not_run"
    first_failed: Sighting | None = None
    # The first pass since it last failed.
    passed: Sighting | None = None

    @property
    def story(self) -> str:
        failed = f"first failed {self.first_failed}"
        return {
            "not_run": "not run yet",
            "never_failed": "never failed, so it proves no fix. Check that it catches the fault",
            "failing": f"{failed}, and still fails",
            "fixed": f"fixed: {failed}, passing since {self.passed}",
            "failing_again": f"{failed}, passed {self.passed}, and fails again",
            "scored_otherwise": f"{failed}, and passes only since its scorers changed, which proves no fix",
        }[self.state]


def fix_proofs(store: Store, eval_name: str) -> list[FixProof]:
    """One for each system and each regression case of the latest set.

    Only runs of the case as it is now count, since editing what it expects is no fix. It passes when every trial does.
    """
    runs = [StoredRun(store, entry) for entry in list_runs(store, eval_name)]
    seen = [(v.first_seen, v.version) for v in history(store, eval_name)]
    seen += [(run.plan.started_at, run.plan.set.version) for run in runs]
    if not seen:
        return []
    cases = store.read(CASES, max(seen)[1], ["case_id", "hash", "kind", "split", "source"]).filter(kind="regression")
    sources = dict(cases.select("case_id", pl.when(pl.col("split") == "dev").then("source")).rows())
    proofs: dict[tuple[str, str], FixProof] = {}
    failed_under: dict[tuple[str, str], dict[str, str]] = {}
    while runs and sources:
        run = runs.pop(0)
        same = run.cases.join(cases, on=["case_id", "hash"], how="semi")["case_id"]
        if same.is_empty():
            continue
        answers = run.read(ANSWERS, ["case_id", "system", "passed"], where=pl.col("case_id").is_in(same.implode()))
        results = answers.group_by("case_id", "system").agg(pl.col("passed").all(ignore_nulls=False)).drop_nulls()
        for case_id, system, passed in results.rows():
            key = case_id, system
            proof = proofs.setdefault(key, FixProof(case_id, system, sources[case_id]))
            if not passed:
                failed_under[key] = run.plan.scorers
            is_scored_alike = failed_under.get(key, {}).items() <= run.plan.scorers.items()
            _advance(proof, Sighting(run.plan.run_id, run.plan.started_at), passed, is_scored_alike)
    was_run = {case_id for case_id, _ in proofs}
    not_run = [FixProof(case_id, None, source) for case_id, source in sources.items() if case_id not in was_run]
    return sorted([*proofs.values(), *not_run], key=lambda proof: (proof.case_id, proof.system or ""))


def _advance(proof: FixProof, sighting: Sighting, passed: bool, is_scored_alike: bool) -> None:
    if not passed:
        proof.first_failed = proof.first_failed or sighting
        proof.state = "failing_again" if proof.passed else "failing"
    elif not proof.first_failed:
        proof.state = "never_failed"
    elif proof.state != "fixed":
        proof.state = "fixed" if is_scored_alike else "scored_otherwise"
        proof.passed = sighting if is_scored_alike else proof.passed


def proof_lines(proofs: list[FixProof]) -> list[str]:
    has_several = len({proof.system for proof in proofs} - {None}) > 1
    return [f"{p.case_id}{f' on {p.system}' if has_several and p.system else ''}: {p.story}" for p in proofs]
