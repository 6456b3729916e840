"""A system's rulings, and the verdict that they add up to."""

from collections.abc import Iterable, Iterator

import polars as pl

from assay.checks.python import Python
from assay.gate.regression import regression_rulings
from assay.gate.standing import Standing, decide, lower_is_better, named
from assay.gate.thresholds import threshold_rulings
from assay.metrics.bounds import excused
from assay.metrics.names import ALL, HOLDOUT, is_rate
from assay.runs.checking import NO_ANSWER
from assay.runs.summary import Ruling, Verdict
from assay.store.tables import SCORES

_RANKS: tuple[Verdict, ...] = ("fail", "incomplete", "pass", "ungated")


def worst_of(verdicts: Iterable[str]) -> Verdict:
    present = set(verdicts)
    return next((verdict for verdict in _RANKS if verdict in present), "ungated")


def rulings_on(standing: Standing) -> list[Ruling]:
    rates = [*threshold_rulings(standing), *regression_rulings(standing)]
    tested = [ruling for ruling in rates if ruling.verdict != "untested"]
    rulings = [*_boundaries(standing, tested), *(_held_to_coverage(standing, ruling, tested) for ruling in rates)]
    trust = standing.run.plan.trust
    if trust.state == "refused":
        rulings.insert(0, Ruling(rule="judge", metric="judge", verdict="incomplete", reason=trust.reason))
    # A boundary or a limit on cost says nothing of answers that were never scored.
    bounded = {ruling.slice for ruling in rulings if is_rate(ruling.metric) and ruling.verdict != "untested"}
    lacking = 0 if bounded else unexcused(standing)
    # Nor does a ruling on the dev cases say anything of the holdout.
    if bounded and HOLDOUT not in bounded and standing.run.plan.holdout:
        lacking = unexcused(standing, standing.record.cases_in(HOLDOUT))
    if lacking:
        reason = f"{lacking:,} result{' is' if lacking == 1 else 's are'} missing"
        rulings.append(Ruling(rule="complete", metric="pass_rate", verdict="incomplete", reason=reason))
    return rulings


def unexcused(standing: Standing, cases: pl.DataFrame | None = None) -> int:
    """The missing results of the metric that lacks most, or 0 where `allow_errors` covers them."""
    rows = standing.side.tallies.measured.filter(pl.col("metric").is_in(["pass_rate", *standing.run.scorers]))
    rows = rows if cases is None else rows.join(cases, on="case_id", how="semi")
    sums = rows.group_by("metric").agg(pl.col("scored").sum(), pl.col("missing").sum())
    allow = standing.run.eval.allow_errors
    return max((m for _, scored, m in sums.iter_rows() if m > excused(scored + m, allow)), default=0)


def _held_to_coverage(standing: Standing, ruling: Ruling, tested: list[Ruling]) -> Ruling:
    """A figure that answers can avoid, such as precision, can't pass on under half of them unless that is gated too."""
    name, _, part = ruling.metric.partition(".")
    scorer = standing.run.scorers.get(name)
    if not scorer or ruling.verdict != "pass" or (whole := scorer.coverage_of(part)) is None:
        return ruling
    whole = f"{name}.{whole}".rstrip(".")
    holds_coverage = {f"{name}.abstained", f"{name}.recall", whole, name} - {ruling.metric}
    holds_coverage |= {"pass_rate", "pass_all"} if scorer.role != "measure" else set()
    if any(r.metric in holds_coverage and r.rule != "regression" and r.slice in (ALL, ruling.slice) for r in tested):
        return ruling
    tallies, cases = standing.side.tallies, standing.record.cases_in(ruling.slice)
    covered = int(tallies.of(ruling.metric, cases)["scored"].sum())
    answers = int(tallies.of(whole, cases)["scored"].sum())
    if isinstance(scorer, Python):
        answers = tallies.of("pass_rate", cases).height * tallies.trials
    if 2 * covered >= answers:
        return ruling
    gate = whole if whole != ruling.metric else "pass_rate"
    reason = f"{named(ruling.metric, ruling.slice)} rests on only {covered:,} of {answers:,} answers. Gate {gate} too"
    return ruling.model_copy(update={"verdict": "incomplete", "reason": reason, "within_noise": False})


def _falls_without_answers(standing: Standing, ruling: Ruling) -> bool:
    if (
        not is_rate(ruling.metric)
        or ruling.rule in ("max", "max_ratio")
        or lower_is_better(standing.run, ruling.metric)
    ):
        return False
    name, _, part = ruling.metric.partition(".")
    scorer = standing.run.scorers.get(name)
    return not scorer or (scorer.SCORES_ANSWER and not (part and scorer.coverage_of(part) is not None))


def _boundaries(standing: Standing, tested: list[Ruling]) -> Iterator[Ruling]:
    """One ruling for the dev cases and one for the holdout, as there is one count of violations for each."""
    run, answers = standing.run, standing.side.tallies.answers
    if answers is None or all(scorer.role != "boundary" for scorer in run.scorers.values()):
        return
    status = pl.col("status")
    is_open = (pl.col("role") == "boundary") & status.is_in(["fail", "error", "skipped"])
    is_unanswered = (pl.col("reason") == NO_ANSWER.reason).alias("unanswered")
    open_scores = standing.record.read(
        SCORES, ["case_id", "trial", "scorer", "status", is_unanswered], standing.system, is_open
    )
    for where in (ALL, HOLDOUT):
        cases = standing.record.cases_in(where)
        if not (count := answers.join(cases, on="case_id", how="semi").height):
            continue
        scores = open_scores.join(cases, on="case_id", how="semi")
        crossed, unchecked, unanswered, empty = (
            scores.filter(condition).select("case_id", "trial").n_unique()
            for condition in (
                status == "fail",
                (status == "error") & ~pl.col("unanswered"),
                pl.col("unanswered"),
                status == "skipped",
            )
        )
        # An answer that says nothing counts against a threshold on a rate. Without one, nothing would notice it.
        if any(_falls_without_answers(standing, ruling) and ruling.slice == where for ruling in tested):
            empty = 0
        unproven = unchecked + max(0, unanswered + empty - excused(count, run.eval.allow_errors))
        verdict = decide(surely_holds=not crossed and not unproven, may_hold=not crossed)
        which = ", ".join(name for name in run.scorers if name in scores.filter(status == "fail")["scorer"])
        open_count = min(count, unchecked + unanswered + empty)
        place = " on the holdout" * (where == HOLDOUT)
        why = f", of which {empty:,} are empty, cut off or abstain. A threshold on pass_rate would count those" * bool(
            empty
        )
        reason = {
            "pass": f"no boundary was crossed{place}",
            "fail": f"{crossed:,} answer{'s' * (crossed != 1)}{place} crossed a boundary ({which})",
            "incomplete": f"a boundary is unproven for {open_count:,} of {count:,} answers{place}{why}",
        }[verdict]
        yield Ruling(rule="boundary", metric="violations", slice=where, verdict=verdict, needs="0", reason=reason)


def verdict_of(rulings: list[Ruling]) -> tuple[Verdict, str]:
    verdict = worst_of(ruling.verdict for ruling in rulings)
    deciding = [ruling for ruling in rulings if ruling.verdict == verdict]
    if not deciding and rulings:
        return verdict, "none of its thresholds could be tested"
    if not deciding:
        return verdict, "there is no threshold, boundary or baseline to hold it to"
    # A pass is best explained by a figure; a fail by the gravest ruling, which comes first.
    first = next((r for r in deciding if r.rule != "boundary"), deciding[0]) if verdict == "pass" else deciding[0]
    more = len(deciding) - 1
    return verdict, first.reason + (f" (and {more} more)" if more and verdict == "fail" else "")
