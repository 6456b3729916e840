"""The evidence of testing: what was measured, what it was held to, and how each run came out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import orjson
import polars as pl

from assay.core.formatting import percent
from assay.evals.cases.versions import history
from assay.evals.judge.config import CASE_CRITERIA
from assay.production.evidence.section import Section
from assay.production.feedback.fix_proofs import fix_proofs
from assay.report.wording import cautions
from assay.results.record.plan import Plan
from assay.results.record.reader import EVERY_EVAL
from assay.results.record.stored import StoredRun
from assay.store.store import Store
from assay.store.tables import AMENDMENTS, BASELINES, CALIBRATIONS, CASES, LABELS, REVEALS

_SPAN = {"first_used": "First used", "first_run": "In run", "replaced": "Changed or dropped"}


def _spans(
    runs: Sequence[StoredRun], since: datetime, rules_of: Callable[[Plan], Iterator[Any]]
) -> list[dict[str, Any]]:
    """Each rule with the first run that had it and the first that no longer did, if it held during the period."""
    rows: list[dict[str, Any]] = []
    holding: dict[bytes, dict[str, Any]] = {}
    for plan in (run.plan for run in runs):
        rules = {orjson.dumps(rule, option=orjson.OPT_SORT_KEYS): rule for rule in rules_of(plan)}
        for key in holding.keys() - rules.keys():
            holding.pop(key)["replaced"] = plan.started_at
        for key, rule in rules.items():
            if key not in holding:
                holding[key] = rule | {"first_used": plan.started_at, "first_run": plan.run_id, "replaced": None}
                rows.append(holding[key])
                rows[-1]["git_commit"] = plan.git_commit
    return [row for row in rows if not row["replaced"] or row["replaced"] >= since]


def _thresholds(plan: Plan) -> Iterator[dict[str, Any]]:
    for metric, threshold in plan.config.get("gate", {}).items():
        by_cases = {"all": threshold} | {f"tagged {tag}": own for tag, own in threshold.get("tags", {}).items()}
        for cases, limits in by_cases.items():
            if said := [f"{name} {value}" for name, value in limits.items() if name != "tags" and value is not None]:
                yield {"metric": metric, "cases": cases, "limits": ", ".join(sorted(said, reverse=True))}
    if allowed := plan.config.get("allow_errors"):
        yield {"metric": "missing results", "cases": "all", "limits": f"max {allowed}"}


def _scorers(plan: Plan) -> Iterator[dict[str, Any]]:
    judge = plan.config.get("judge") or {}
    for name, config in {**plan.config.get("checks", {}), **judge.get("criteria", {})}.items():
        # A check's value is left out, since it may be the very secret that it guards.
        how = f"{'not ' * bool(config.get('negate'))}{config.get('type', 'question')}"
        if name not in plan.config.get("checks", {}):
            how = f"{config.get('question', how)} (judged by {judge.get('model') or 'people'})"
        yield {"scorer": name, "how": how, "role": config.get("role", "hard"), "fingerprint": plan.scorers.get(name)}
    if judge:
        how = f"a case's own questions, where it has any (judged by {judge.get('model') or 'people'})"
        yield {"scorer": CASE_CRITERIA, "how": how, "role": "hard", "fingerprint": plan.scorers.get(CASE_CRITERIA)}


def _run_row(run: StoredRun) -> dict[str, Any]:
    """Nothing that quotes a case or an answer is taken from the summary."""
    summary, plan = run.summary, run.plan
    kept = {"verdict", "metrics", "slices", "rulings", "answers", "scored", "served_models"}
    return summary.model_dump(mode="json", include={"run_id", "verdict", "reason", "baseline", "reused_from"}) | {
        "started_at": plan.started_at,
        "proviso": summary.proviso,
        "is_full": not summary.partial and plan.systems.keys() >= plan.config["systems"].keys(),
        "trigger": plan.trigger,
        "git_commit": plan.git_commit,
        "set": f"v{plan.set.number}",
        "set_version": plan.set.version,
        "judge": plan.trust.model_dump(exclude={"reason"}),
        "pass_rate": [
            f"{name}: {(figure := system.metrics['pass_rate']).format(decimals=0)}, {figure.n:,} cases"
            for name, system in summary.systems.items()
        ],
        "why": [summary.reason, *cautions(summary)],
        "systems": {
            name: system.model_dump(mode="json", include=kept) | {"fingerprint": plan.system_fingerprint(name)}
            for name, system in summary.systems.items()
        },
    }


def _set_rows(store: Store, eval_name: str, since: datetime, used: set[str]) -> Iterator[dict[str, Any]]:
    before: Mapping[str, str] = {}
    for version in history(store, eval_name):
        cases = store.read(CASES, version.version, ["case_id", "hash", "split"])
        hashes = dict(cases.select("case_id", "hash").rows())
        changed = sum(before[name] != hashes[name] for name in before.keys() & hashes.keys())
        change = f"{len(hashes.keys() - before):,} added, {changed:,} edited, {len(before.keys() - hashes):,} removed"
        if version.first_seen >= since or version.version in used:
            holdout = cases.filter(split="holdout").height
            yield vars(version) | {"set": f"v{version.number}", "holdout": holdout, "change": change}
        before = hashes


def _calibration_rows(store: Store, eval_name: str, since: datetime, used: set[str | None]) -> Iterator[dict[str, Any]]:
    def figures(each: dict[str, Any]) -> str:
        if each["kappa"] is None and each.get("grade_kappa") is not None:
            return f"weighted kappa {each['grade_kappa']:.2f}, {each['n']:,} labels"
        if None in (each["kappa"], each["tpr"], each["tnr"]):
            return f"{each['n']:,} labels"
        rates = f"agrees on {percent(each['tpr'], 0)} of yes and {percent(each['tnr'], 0)} of no"
        return f"kappa {each['kappa']:.2f}, {rates}, {each['n']:,} labels"

    for row in store.read(CALIBRATIONS, eval_name).sort("at").to_dicts():
        if row["at"] >= since or row["calibration_id"] in used:
            criteria = orjson.loads(row["criteria"])
            yield row | {"criteria": criteria, "agreement": [f"{name}: {figures(c)}" for name, c in criteria.items()]}


def testing_sections(store: Store, eval_name: str, runs: Sequence[StoredRun], since: datetime) -> list[Section]:
    """`runs` are all of the eval's, since a threshold may be older than the period."""
    within = [run for run in runs if run.plan.started_at >= since]
    recent = pl.col("at") >= since
    labels = store.read(LABELS, eval_name, ["criterion", "by", "at"]).filter(recent).group_by("criterion", "by")
    reveals = pl.concat([store.read(REVEALS, name) for name in (eval_name, EVERY_EVAL)]).filter(recent).sort("at")
    return [
        Section(
            "scorers",
            "Metrics",
            "An answer passes when every hard and boundary scorer that applies passes, and pass_rate is the share that "
            "do. One crossed boundary fails a run. A measure is only reported. The fingerprint changes with any edit.",
            {"scorer": "Scorer", "how": "How", "role": "Role", "fingerprint": "Fingerprint", **_SPAN},
            _spans(runs, since, _scorers),
            "No run has recorded a scorer.",
        ),
        Section(
            "thresholds",
            "Thresholds",
            "From the settings that each run stored before its first call. Rates go from 0 to 1. A threshold was set "
            "no later than it was first used.",
            {"metric": "Metric", "cases": "Cases", "limits": "Limits", **_SPAN},
            _spans(runs, since, _thresholds),
            "No run was held to a threshold.",
        ),
        Section(
            "runs",
            "Runs",
            "Every finished run that is in the store. A pass rate is followed by its 95% interval.",
            {"started_at": "Started", "run_id": "Run", "trigger": "By", "set": "Set", "verdict": "Verdict"}
            | {"pass_rate": "Pass rate", "why": "Reason"},
            list(map(_run_row, within)),
            "No run was made in this period.",
        ),
        Section(
            "sets",
            "Versions of the set of cases",
            "A version is a hash of the cases' content. Holdout cases are kept from view, against overfitting.",
            {"set": "Set", "version": "Version", "first_seen": "First seen", "cases": "Cases", "holdout": "Holdout"}
            | {"change": "Since the version before"},
            list(_set_rows(store, eval_name, since, {run.plan.set.version for run in within})),
            "No version was made or used in this period.",
        ),
        Section(
            "baselines",
            "Baselines",
            "A pinned run that later ones are compared with. It holds until the next is pinned.",
            {"at": "Pinned", "by": "By", "run_id": "Run", "set_version": "Set version"},
            _with_last_before(store.read(BASELINES, eval_name), since),
            "No baseline was pinned with this store.",
        ),
        Section(
            "amendments",
            "Amendments",
            "Once a baseline is pinned, editing or removing a case needs a reason.",
            {"at": "When", "by": "By", "case_ids": "Cases", "reason": "Reason", "set_version": "Set version"},
            store.read(AMENDMENTS, eval_name).filter(recent).sort("at").to_dicts(),
            "None in this period.",
        ),
        Section(
            "reveals",
            "Looks at holdout cases",
            "Each time that their text was shown on request.",
            {"at": "When", "by": "By", "command": "Command"},
            # The rest of a command may be a query that quotes a case.
            reveals.with_columns(pl.col("command").str.extract(r"^(?:assay )?(\w+)")).to_dicts(),
            "None in this period.",
        ),
        Section(
            "calibrations",
            "Calibrations of the judge",
            "How far the judging model agreed with the labels. Kappa is 0 for chance and 1 for full agreement.",
            {"at": "When", "served_model": "Model", "agreement": "Agreement", "trusted": "Trusted", "reason": "Reason"},
            list(_calibration_rows(store, eval_name, since, {run.plan.trust.calibration for run in within})),
            "None was made or used in this period.",
        ),
        Section(
            "labels",
            "Labels given in reviews",
            "Labels in a file of the eval's own count in calibrations, but are not listed here.",
            {"criterion": "Criterion", "by": "By", "labels": "Labels", "last": "Last"},
            labels.agg(labels=pl.len(), last=pl.col("at").max()).sort("criterion", "by").to_dicts(),
            "None in this period.",
        ),
        Section(
            "regression_cases",
            "Faults and their fixes",
            "Each regression case of the latest set, over all runs of the case as it now stands.",
            {"case_id": "Case", "system": "System", "source": "Source", "story": "What the runs show"},
            [vars(proof) | {"story": proof.story} for proof in fix_proofs(store, eval_name)],
            "The set has no regression case.",
        ),
    ]


def _with_last_before(rows: pl.DataFrame, since: datetime) -> list[dict[str, Any]]:
    rows = rows.sort("at")
    return rows.slice(max(0, rows.filter(pl.col("at") < since).height - 1)).to_dicts()
