"""The `quality` alert: the drift detector's finding, with what moved and what else changed."""

import polars as pl

from assay.core.errors import listed
from assay.core.formatting import counted, percent
from assay.core.masking import excerpt
from assay.production.monitoring.drift import Drift, detect_drift
from assay.production.monitoring.history import Series
from assay.production.monitoring.incidents import Reading
from assay.production.monitoring.observation import SystemObservation
from assay.report.wording import movement
from assay.results.compare.paired import compare_sides, stored_side
from assay.results.record.stored import published

MOST_FALLEN_SLICES, MOST_CHANGES = 3, 5


def quality(seen: SystemObservation) -> Reading | None:
    """Also adds the run to the history. The checks have a history of their own, for when the judge is in doubt."""
    whole, plan = seen.whole, seen.whole.run.plan
    drift = checks = None
    if not whole.judge_has_failed:
        # Another model is another measure, however well it is calibrated.
        drift = _follow(
            seen,
            "pass_rate",
            [{name: plan.scorer_fingerprint(name) for name in plan.scorers}, whole.judge_models],
            seen.answers,
        )
    if whole.run.criteria:
        scorers = {name: plan.scorer_fingerprint(name) for name in plan.scorers if name not in whole.run.criteria}
        checks = _follow(seen, "checks", scorers, seen.checked)
    if drift and drift.alarm:
        return Reading("alert", _explain(seen, "pass_rate", drift))
    # Asked only when needed, since a second test every day would double the false alarms.
    if checks and checks.alarm and (whole.doubts_judge or seen.has_incident("quality")):
        return Reading("alert", _explain(seen, "the share that passes the checks", checks))
    if not drift:
        return None
    if drift.usual is None:
        return Reading("void", "The history starts anew, since the baseline, a scorer, the judge or the set changed.")
    return Reading("clear", f"pass_rate is back at {percent(drift.rate)}; {percent(drift.usual)} is usual.")


def _follow(seen: SystemObservation, measure: str, basis: object, answers: pl.DataFrame) -> Drift | None:
    """The drift on the cases that have an answer. None where the missing results leave it open."""
    run, outcomes = seen.whole.run, seen.by_case(answers)
    answered, unscored, errors = (int(outcomes[column].sum()) for column in ("trials", "unscored", "errors"))
    if answered == unscored:
        return None
    series = Series(run.store, run.plan, seen.name, measure, [basis, seen.whole.summary.baseline])
    history, was_alarmed = series.history(), seen.has_incident("quality")
    # An answer that fails a check needs no judge, so leaving the unscored ones out would keep mostly failures.
    at_best = outcomes.with_columns(passed=pl.col("passed") + pl.col("unscored"))
    drift = detect_drift(history, series.today(at_best), was_alarmed=was_alarmed)
    is_typical = unscored <= seen.whole.config.max_errors * answered and (errors <= answered or not history)
    if drift.joins_history and is_typical:
        series.add_today(at_best, alarm=drift.alarm)
    if was_alarmed and not drift.alarm and not seen.summary.complete:
        # Missing results never count as a recovery.
        at_worst = outcomes.with_columns(trials=pl.col("trials") + pl.col("errors"))
        if drift.usual is None or detect_drift(history, series.today(at_worst), was_alarmed=True).alarm:
            return None
    return drift


def _explain(seen: SystemObservation, what: str, drift: Drift) -> str:
    whole = seen.whole
    assert drift.usual is not None and drift.normal_run
    lines = [f"{what} fell from {percent(drift.usual)} to {percent(drift.rate)} on {counted(drift.cases, 'case')}."]
    # It may have been purged.
    if normal := published(whole.run.store, drift.normal_run):
        sides = stored_side(normal, seen.name), stored_side(whole.stored, seen.name)
        comparison = compare_sides(*sides, whole.stored.slices, whole.run.eval.allow_errors)
        fallen = [
            f"{excerpt(name, 60)} {percent(part.before)} → {percent(part.after)}"
            for name, part in comparison.slices.items()
            if part.before is not None and part.after is not None and part.after < part.before and part.n < comparison.n
        ]
        changes = [excerpt(change.text, 160) for change in comparison.changes[:MOST_CHANGES]]
        if not whole.doubts_judge:
            lines.append(f"Since run {drift.normal_run}: {movement(comparison)}.")
            lines += [f"Fell most: {'; '.join(fallen[:MOST_FALLEN_SLICES])}."] if fallen else []
            lines += [f"Broke: {listed(excerpt(id_, 60) for id_ in comparison.broke)}."] if comparison.broke else []
        unchanged = (
            "The setup and the served model's name are unchanged, so look at the provider or the system's sources"
        )
        lines.append(f"Changed: {'; '.join(changes)}." if changes else f"{comparison.unseen or unchanged}.")
    return "\n".join(lines)
