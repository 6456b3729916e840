"""A system's rulings, and the verdict that they add up to."""

from collections.abc import Iterable, Iterator

import polars as pl

from assay.gate.regression import regression_rulings
from assay.gate.standing import Standing, decide
from assay.gate.thresholds import threshold_rulings
from assay.metrics.bounds import excused
from assay.metrics.names import HOLDOUT, is_rate
from assay.runs.summary import Ruling, Verdict

_RANKS: tuple[Verdict, ...] = ("fail", "incomplete", "pass", "ungated")


def worst_of(verdicts: Iterable[str]) -> Verdict:
    present = set(verdicts)
    return next((verdict for verdict in _RANKS if verdict in present), "ungated")


def rulings_on(standing: Standing) -> list[Ruling]:
    rulings = [*_boundaries(standing), *threshold_rulings(standing), *regression_rulings(standing)]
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


def _boundaries(standing: Standing) -> Iterator[Ruling]:
    answers, tallies = standing.side.tallies.answers, standing.side.tallies
    names = [name for name, scorer in standing.run.scorers.items() if scorer.role == "boundary"]
    if not names or answers is None:
        return
    violated, exists = pl.col("violated"), pl.col("exists")
    counts = (
        violated.sum(),
        (violated.is_null() & exists).sum().alias("a"),
        (violated.is_null() & ~exists).sum().alias("b"),
    )
    crossed, unchecked, unanswered = answers.select(counts).row(0)
    unproven = unchecked + max(0, unanswered - excused(answers.height, standing.run.eval.allow_errors))
    verdict = decide(surely_holds=not crossed and not unproven, may_hold=not crossed)
    which = ", ".join(name for name in names if (rows := tallies.of(name))["total"].sum() < rows["scored"].sum())
    reason = {
        "pass": "no boundary was crossed",
        "fail": f"{crossed:,} answer{'s' * (crossed != 1)} crossed a boundary ({which})",
        "incomplete": f"a boundary is unproven for {unchecked + unanswered:,} of {answers.height:,} answers",
    }[verdict]
    yield Ruling(rule="boundary", metric="violations", verdict=verdict, needs="0", reason=reason)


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
