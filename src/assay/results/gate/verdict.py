"""A system's rulings, and the verdict that they add up to."""

from collections.abc import Iterable, Iterator
from typing import Literal

import polars as pl

from assay.core.formatting import counted, percent
from assay.core.metrics import ALL, ANY_OTHER, HOLDOUT
from assay.evals.checking import NO_ANSWER
from assay.results.gate.regression import regression_rulings
from assay.results.gate.system_results import SystemResults, decide, named
from assay.results.gate.thresholds import threshold_rulings
from assay.results.record.summary import Ruling, Verdict
from assay.results.record.tallies import excused
from assay.store.tables import SCORES

_RANKS: tuple[Verdict, ...] = ("fail", "incomplete", "pass", "ungated")


def worst_of(verdicts: Iterable[str]) -> Verdict:
    present = set(verdicts)
    return next((verdict for verdict in _RANKS if verdict in present), "ungated")


def rulings_on(results: SystemResults) -> list[Ruling]:
    rates = [*threshold_rulings(results), *regression_rulings(results)]
    tested = [ruling for ruling in rates if ruling.verdict != "untested"]
    rulings = [*_boundaries(results, tested), *(_held_to_coverage(results, ruling, tested) for ruling in rates)]
    trust, metrics = results.run.plan.trust, results.run.plan.metrics
    if trust.state == "refused":
        rulings.insert(0, Ruling(rule="judge", metric="judge", verdict="incomplete", reason=trust.reason))
    # A boundary or a limit on cost says nothing of answers that were never scored.
    bounded = {ruling.slice for ruling in rulings if metrics[ruling.metric].is_rate and ruling.verdict != "untested"}
    lacking = 0 if bounded else unexcused(results)
    # Nor does a ruling on the dev cases say anything of the holdout.
    if bounded and HOLDOUT not in bounded and results.run.plan.holdout:
        lacking = unexcused(results, results.record.cases_in(HOLDOUT))
    if tested and not (bounded or lacking or any(metrics[r.metric].is_score or r.rule == "boundary" for r in rulings)):
        rulings += _quality_ungated(results)
    if lacking:
        reason = f"{lacking:,} result{' is' if lacking == 1 else 's are'} missing"
        rulings.append(Ruling(rule="complete", metric="pass_rate", verdict="incomplete", reason=reason))
    return rulings


def _quality_ungated(results: SystemResults) -> Iterator[Ruling]:
    """A system that gives nothing is quick and cheap, so limits on cost and time alone are easily met."""
    rate = results.figures[ALL]["pass_rate"].value
    if rate is not None and rate < 1:
        reason = f"pass_rate is {percent(rate)}, and no threshold holds it. Add one to the gate"
        verdict: Literal["pass", "incomplete"] = "pass" if rate else "incomplete"
        yield Ruling(rule="complete", metric="pass_rate", verdict=verdict, reason=reason, is_caution=bool(rate))


def unexcused(results: SystemResults, cases: pl.DataFrame | None = None) -> int:
    """The missing results of the metric that lacks most, or 0 where `allow_errors` covers them."""
    rows = results.side.tallies.measured.filter(pl.col("metric").is_in(["pass_rate", *results.run.scorers]))
    rows = rows if cases is None else rows.join(cases, on="case_id", how="semi")
    sums = rows.group_by("metric").agg(pl.col("scored").sum(), pl.col("missing").sum())
    allow = results.run.eval.allow_errors
    return max((m for _, scored, m in sums.iter_rows() if m > excused(scored + m, allow)), default=0)


def _held_to_coverage(results: SystemResults, ruling: Ruling, tested: list[Ruling]) -> Ruling:
    """A figure that answers can avoid, such as precision, can't pass on under half of them unless that is gated too."""
    name, covered_by = ruling.metric.partition(".")[0], results.run.plan.metrics[ruling.metric].covered_by
    if ruling.verdict != "pass" or covered_by is None:
        return ruling
    scorer, whole = results.run.scorers[name], name if covered_by == ANY_OTHER else f"{name}.{covered_by}".rstrip(".")
    holds_coverage = {f"{name}.abstained", f"{name}.recall", whole, name} - {ruling.metric}
    holds_coverage |= {"pass_rate", "pass_all"} if scorer.role != "measure" else set()
    if any(r.metric in holds_coverage and r.rule != "regression" and r.slice in (ALL, ruling.slice) for r in tested):
        return ruling
    tallies, cases = results.side.tallies, results.record.cases_in(ruling.slice)
    covered = int(tallies.of(ruling.metric, cases)["scored"].sum())
    answers = int(tallies.of(whole, cases)["scored"].sum())
    if covered_by == ANY_OTHER:
        answers = tallies.of("pass_rate", cases).height * tallies.trials
    if 2 * covered >= answers:
        return ruling
    gate = whole if whole != ruling.metric else "pass_rate"
    reason = f"{named(ruling.metric, ruling.slice)} rests on only {covered:,} of {answers:,} answers. Gate {gate} too"
    return ruling.model_copy(update={"verdict": "incomplete", "reason": reason, "within_noise": False})


def _falls_without_answers(results: SystemResults, ruling: Ruling) -> bool:
    metric, (name, _, part) = results.run.plan.metrics[ruling.metric], ruling.metric.partition(".")
    if not metric.is_rate or metric.lower_is_better or ruling.rule in ("max", "max_ratio"):
        return False
    scorer = results.run.scorers.get(name)
    return not scorer or (scorer.SCORES_ANSWER and not (part and metric.covered_by is not None))


def _boundaries(results: SystemResults, tested: list[Ruling]) -> Iterator[Ruling]:
    """One ruling for the dev cases and one for the holdout, as there is one count of violations for each."""
    run, answers = results.run, results.side.tallies.answers
    if answers is None or all(scorer.role != "boundary" for scorer in run.scorers.values()):
        return
    status = pl.col("status")
    is_open = (pl.col("role") == "boundary") & status.is_in(["fail", "error", "skipped"])
    is_unanswered = (pl.col("reason") == NO_ANSWER.reason).alias("unanswered")
    open_scores = results.record.read(
        SCORES, ["case_id", "trial", "scorer", "status", is_unanswered], results.system, is_open
    )
    for where in (ALL, HOLDOUT):
        cases = results.record.cases_in(where)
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
        if any(_falls_without_answers(results, ruling) and ruling.slice == where for ruling in tested):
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
    return verdict, first.reason + (f" (and {counted(more, 'more reason')})" if more and verdict == "fail" else "")
