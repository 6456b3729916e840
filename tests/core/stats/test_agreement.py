import json
import os
from pathlib import Path

import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa

from assay.core.stats.agreement import (
    Confusion,
    corrected_rate,
    kappa,
    kappa_gain_chance,
    true_negative_rate,
    true_positive_rate,
)
from assay.core.stats.intervals import wilson
from tests.support.simulation import coverage

GPT4 = Confusion(tp=678, fn=137, fp=89, tn=582)


def cell_chances(rate):
    """A judge with a true positive rate of 0.9 and a true negative rate of 0.8."""
    return [rate * 0.9, rate * 0.1, (1 - rate) * 0.2, (1 - rate) * 0.8]


def table(random, size, rate):
    return Confusion(*random.multinomial(size, cell_chances(rate)).tolist())


def mean_width(intervals):
    return np.mean([interval.high - interval.low for interval in intervals])


def test_agreement_matches_statsmodels_and_is_repeatable():
    figures = [
        round(each.value, 4) for each in (kappa(GPT4.counts), true_positive_rate(GPT4), true_negative_rate(GPT4))
    ]
    assert figures == [0.6949, 0.8319, 0.8674]
    expected = cohens_kappa([[678, 137], [89, 582]])
    assert kappa(GPT4.counts) == pytest.approx((expected.kappa, expected.kappa_low, expected.kappa_upp), abs=0.003)
    assert kappa(GPT4.counts) == kappa(GPT4.counts)


def test_what_the_labels_cannot_tell():
    empty, all_yes, coin = Confusion(0, 0, 0, 0), Confusion(20, 0, 0, 0), Confusion(11, 9, 9, 11)
    assert (
        kappa(empty.counts) is kappa(all_yes.counts) is true_positive_rate(empty) is true_negative_rate(all_yes) is None
    )
    for labels, random_sample in [(empty, True), (empty, False), (all_yes, True), (all_yes, False), (coin, False)]:
        assert corrected_rate(80, 100, labels, random_sample) is None
    assert corrected_rate(0, 0, GPT4, True) is None


def test_extreme_figures_stay_inside_their_intervals():
    assert kappa(Confusion(10, 0, 0, 10).counts).high == 1 > kappa(Confusion(10, 0, 0, 10).counts).low
    assert kappa(Confusion(10, 0, 10, 0).counts).value == 0
    value, low, high = corrected_rate(100, 100, Confusion(20, 0, 0, 0), True)
    assert low < value == high == 1
    assert corrected_rate(2, 100, GPT4, False)[:2] == (0, 0)


@pytest.mark.parametrize("labels", [50, 200])
def test_kappa_interval_covers(labels):
    random = np.random.default_rng(labels)
    estimates = [kappa(table(random, labels, 0.5).counts) for _ in range(200)]
    print(f"kappa, {labels} labels: covers {coverage(estimates, 0.7)}, ±{mean_width(estimates) / 2:.3f}")
    assert coverage(estimates, 0.7) >= 0.92
    assert mean_width(estimates) / 2 < 1.5 / labels**0.5


@pytest.mark.parametrize(
    ("rate_in_labels", "random_sample", "least", "most"),
    [(0.8, True, 0.92, 1), (0.5, False, 0.92, 1), (0.5, True, 0, 0.2)],
)
def test_each_correction_covers_only_on_its_own_kind_of_labels(rate_in_labels, random_sample, least, most):
    random = np.random.default_rng(0)
    runs = [table(random, 1000, 0.8) for _ in range(200)]
    estimates = [corrected_rate(r.tp + r.fp, r.n, table(random, 200, rate_in_labels), random_sample) for r in runs]
    print(f"corrected, labels at {rate_in_labels}, random_sample={random_sample}: covers {coverage(estimates, 0.8)}")
    assert least <= coverage(estimates, 0.8) <= most


@pytest.mark.skipif("ASSAY_REFERENCE_DATA" not in os.environ, reason="ASSAY_REFERENCE_DATA is not set")
def test_corrected_rate_on_recorded_gpt4_verdicts():
    lines = Path(os.environ["ASSAY_REFERENCE_DATA"], "nq301-judge", "judged.jsonl").read_bytes().splitlines()
    human, judge = np.array([(r["human"], r["gpt4"]) for r in map(json.loads, lines) if r["gpt4"] is not None]).T
    cells = 2 * ~human + ~judge
    assert Confusion(*np.bincount(cells)) == GPT4
    corrected, alone = [], []
    for seed in range(200):
        labels = Confusion(*np.bincount(np.random.default_rng(seed).choice(cells, 100, replace=False), minlength=4))
        corrected.append(corrected_rate(judge.sum(), len(judge), labels, random_sample=True))
        alone.append(wilson((labels.tp + labels.fn) / 100, 100))
    covered = coverage(corrected, human.mean())
    print(f"nq301: covers {covered}, width {mean_width(corrected):.3f}, labels alone {mean_width(alone):.3f}")
    assert covered >= 0.93
    assert mean_width(corrected) < mean_width(alone)


def test_weighted_kappa_matches_statsmodels():
    counts = ((9, 3, 0, 1), (2, 8, 4, 0), (0, 3, 11, 5), (1, 0, 2, 14))
    assert kappa(counts).value == pytest.approx(cohens_kappa(np.array(counts), wt="quadratic").kappa)


def test_a_change_that_does_nothing_seldom_looks_like_a_gain():
    random = np.random.default_rng(1)

    def chance(before, after):
        people = random.random(100) < 0.7
        judged = [people ^ (random.random(100) > right) for right in (before, after)]
        return kappa_gain_chance([tuple(map(int, row)) for row in zip(people, *judged, strict=True)], range(2))

    assert np.mean([chance(0.7, 0.7) <= 0.025 for _ in range(300)]) <= 0.04
    assert np.mean([chance(0.7, 0.92) <= 0.025 for _ in range(50)]) >= 0.85
