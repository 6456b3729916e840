"""Did a change break this very set, or one of its tags? The paired test asks about other cases too, and needs more."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import comb, prod

import numpy as np
import polars as pl

from assay.core.metrics import ALL, HOLDOUT, SLACK
from assay.core.stats.paired import difference_interval, sign_flip_p
from assay.core.stats.reruns import Trials, fewer_passes_p, outright_breaks_p
from assay.evals.config import Threshold
from assay.results.record.tallies import Tallies, bounded

# One-sided chances of a false alarm. With the paired test's 2.5% they make 5%.
CHANCE_OVERALL, CHANCE_IN_TAGS = 0.015, 0.01
SMALLEST_FAILING_DROP = 0.05
# A drop of this size doesn't pass merely because there are too few cases to show it.
LARGE_DROP = 0.1
FURTHER_TRIALS = 5
FEWEST_IN_BLANK = 3
# Up to this many cases, a few lucky ones can hide such a drop, and asking again costs little.
SMALL_SET = 50


@dataclass
class Drop:
    """One rate on one slice: its cases' trials in the baseline, now, and when they were asked again."""

    before: Trials
    now: Trials
    again: Trials
    # The least drop that fails a run, and this test's share of the chance of a false alarm.
    margin: float
    chance: float

    @cached_property
    def size(self) -> float:
        return float((self.before.rates - self.now.rates).mean())

    @cached_property
    def broke(self) -> np.ndarray:
        """The cases that passed every trial in the baseline, and none since."""
        return np.asarray((self.before.rates == 1) & (self.now.passed + self.again.passed == 0))

    @cached_property
    def fixed(self) -> np.ndarray:
        return np.asarray((self.before.passed == 0) & (self.now.rates == 1) & (self.again.passed == self.again.asked))

    @property
    def _net_broken(self) -> float:
        return float(self.broke.mean() - self.fixed.mean())

    @property
    def _is_graded(self) -> bool:
        """Its results are shares, as with recall, and not passes and failures."""
        return any((trials.passed % 1).any() for trials in (self.before, self.now, self.again))

    @property
    def _is_repeated(self) -> bool:
        return bool(self.before.asked.max() > 1 or self.now.asked.max() > 1)

    @property
    def _chance_again(self) -> float:
        """A third goes to each of three tests, but with one trial the first two are the same."""
        return self.chance / 3 * (1 if self._is_repeated else 2)

    @cached_property
    def _tests(self) -> list[tuple[float, float, float]]:
        """Each test's p, the p that it needs, and the size of the drop that it speaks of."""
        if self._is_graded:
            return [
                (sign_flip_p(self.now.rates - self.before.rates) / 2 if self.size > 0 else 1, self.chance, self.size)
            ]
        tests = []
        if self.size > SLACK:
            tests.append((fewer_passes_p(self.before, self.now), self.chance / 3, self.size))
        if self.size > SLACK and self._is_repeated:
            tests.append((outright_breaks_p(self.before, self.now), self.chance / 3, max(self.size, self._net_broken)))
        # These were picked for failing now, so only their further trials are set against the baseline's.
        if (asked := (self.now.passed == 0) & (self.again.asked > 0)).any() and self._net_broken > 0:
            p = outright_breaks_p(self.before.of(asked), self.again.of(asked))
            tests.append((p, self._chance_again, self._net_broken))
        return tests

    @property
    def p(self) -> float | None:
        """Where a drop of the margin or more is shown."""
        return min((p for p, needed, size in self._tests if p < needed and size >= self.margin - SLACK), default=None)

    @property
    def is_real(self) -> bool:
        """Shown, whatever its size."""
        return any(p < needed for p, needed, _ in self._tests)

    @property
    def has_real_breaks(self) -> bool:
        """More cases broke outright than chance explains, however many were fixed."""
        if self.broke.sum() < 2 or self._is_graded:
            return False
        return outright_breaks_p(self.before, self.now) < self.chance

    @property
    def is_likely(self) -> bool:
        """It would be shown if this were the only test."""
        return any(p < 0.05 for p, _, _ in self._tests)

    @property
    def is_large(self) -> bool:
        """Too many cases broke outright for a pass, and nothing suggests that this is noise."""
        least = max(LARGE_DROP, self.margin) - SLACK
        is_flaky = any(((t.rates > 0) & (t.rates < 1)).any() for t in (self.before, self.now))
        if not self.again.asked[self.broke].all():
            return self._net_broken >= least and not is_flaky
        asked = self.again.asked > 0
        is_flaky |= bool((self.again.rates != self.now.rates)[asked].any())
        # Where cases are flaky, those that seem fixed may only have been unlucky in the baseline.
        return bool(self.broke.mean() >= least and (is_flaky or self._net_broken > 0))

    def to_ask_again(self, *, is_whole_set: bool) -> np.ndarray:
        """The cases whose further trials could settle it."""
        least_p = prod(1 / comb(round(n) + FURTHER_TRIALS, FURTHER_TRIALS) for n in self.before.asked[self.broke][:50])
        could_show = least_p < self._chance_again
        is_worth_it = could_show and self._net_broken >= self.margin - SLACK
        is_small = is_whole_set and len(self.broke) <= SMALL_SET
        if is_small and not is_worth_it and self.broke.mean() >= max(LARGE_DROP, self.margin) - SLACK:
            is_worth_it = difference_interval(self.now.rates - self.before.rates, 0.99).low <= 0
        return np.asarray(((self.now.passed == 0) | self.fixed) & is_worth_it)


@dataclass(frozen=True)
class DropTest:
    """A drop with every missing result counted against the system, and with every one counted for it."""

    metric: str
    slice: str
    case_ids: pl.Series
    missing: int
    worst: Drop
    best: Drop

    @property
    def is_blank(self) -> bool:
        """Every result is missing, and they are too many for that to be chance."""
        return self.missing >= max(FEWEST_IN_BLANK, self.worst.now.asked.sum() + self.worst.again.asked.sum())


def drop_tests(
    before: Tallies,
    now: Tallies,
    slices: pl.DataFrame,
    thresholds: Mapping[str, Threshold | None],
    allow_errors: float,
    again: Tallies | None = None,
) -> Iterator[DropTest]:
    """One for each metric in `thresholds` on the dev cases and on the holdout, and on each tag in which a case fell."""
    tags = slices.filter(pl.col("slice").str.starts_with("tag:"))
    pairs = {
        (metric, split): rows
        for metric in thresholds
        for split in (ALL, HOLDOUT)
        if (rows := _paired(metric, before, now, again, slices.filter(slice=split), allow_errors)).height
    }
    for (metric, split), rows in pairs.items():
        threshold = thresholds[metric]
        overall = threshold.max_drop if threshold else None
        yield _test(metric, split, rows, overall, CHANCE_OVERALL / len(pairs))
        # Errors that are few in the set may be all of a tag, so `allow_errors` excuses none here.
        rows = _paired(metric, before, now, again, slices.filter(slice=split), 0) if allow_errors else rows
        tagged = rows.join(tags, on="case_id").filter(pl.len().over("slice") < rows.height)
        chance = CHANCE_IN_TAGS / len(thresholds) / max(1, tagged["slice"].n_unique())
        has_fallen = (pl.col("least") < pl.col("total") / pl.col("scored") - SLACK).any().over("slice")
        for (name,), own in tagged.filter(has_fallen).sort("slice", "case_id").group_by("slice", maintain_order=True):
            limits = threshold and threshold.tags.get(name.removeprefix("tag:"))
            max_drop = limits.max_drop if limits and limits.max_drop is not None else overall
            yield _test(metric, name, own, max_drop, chance)


def _paired(
    metric: str, before: Tallies, now: Tallies, again: Tallies | None, cases: pl.DataFrame, allow_errors: float
) -> pl.DataFrame:
    earlier = before.of(metric, cases).filter(pl.col("scored") > 0).select("case_id", "total", "scored")
    rows = bounded(now.declared[metric], now.of(metric, earlier), allow_errors).join(earlier, on="case_id")
    further = again.of(metric) if again else now.of(metric).clear()
    further = further.select("case_id", passed_again="total", scored_again="scored", missing_again="missing")
    return rows.join(further, on="case_id", how="left").fill_null(0).sort("case_id")


def _test(metric: str, name: str, rows: pl.DataFrame, max_drop: float | None, chance: float) -> DropTest:
    column = {key: rows[key].to_numpy().astype(float) for key in rows.columns if key not in ("case_id", "slice")}
    # `max_drop` is the most that is allowed, so only a drop beyond it fails.
    margin = SMALLEST_FAILING_DROP if max_drop is None else max_drop + 2 * SLACK

    def drop(bound: str, passed_again: np.ndarray) -> Drop:
        now = Trials((column[bound] * column["results"]).round(9), column["results"])
        again = Trials(passed_again, column["scored_again"] + column["missing_again"])
        return Drop(Trials(column["total"], column["scored"]), now, again, margin, chance)

    missing = round(column["counted"].sum() + column["missing_again"].sum())
    worst = drop("least", column["passed_again"])
    best = drop("most", column["passed_again"] + column["missing_again"]) if missing else worst
    return DropTest(metric, name, rows["case_id"], missing, worst, best)
