from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from assay.core.stats.intervals import mean_interval, pass_every, pass_some, quantile_interval, rate_interval, wilson
from tests.support.simulation import case_chances, case_means, coverage


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.99])
def test_wilson_matches_scipy(confidence):
    for passed, size in [(0, 1), (0, 10), (8, 10), (30, 30), (840, 1000)]:
        expected = stats.binomtest(passed, size).proportion_ci(confidence, "wilson")
        assert wilson(passed / size, size, confidence) == pytest.approx(tuple(expected))
    assert wilson(0, 0) == rate_interval(0, 0, 0, 0) == (0, 1)


@pytest.mark.parametrize("passed", [0, 24, 30])
def test_copies_of_a_result_are_no_evidence(passed):
    assert rate_interval(30, passed, passed, 150) == pytest.approx(wilson(passed / 30, 30))


def test_repeats_that_differ_count_up_to_their_number():
    assert rate_interval(100, 50, 25, 200) == wilson(0.5, 200)


@pytest.mark.parametrize("cases", [10, 30, 300])
def test_rate_interval_covers(cases):
    random = np.random.default_rng(cases)
    covered = []
    for rate in (0.5, 0.8, 0.95):
        runs = case_means(random, case_chances(random, (2000, cases), rate))
        covered.append(coverage([rate_interval(cases, x.sum(), x @ x, cases * 3) for x in runs], rate))
    print(f"rate interval, {cases} cases: covers {np.round(covered, 3)}")
    assert np.mean(covered) >= 0.945 and 0.93 <= min(covered) <= 0.98


@pytest.mark.parametrize("cases", [2, 3, 10, 50, 100_000])
@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.999])
def test_mean_interval_matches_scipy(cases, confidence):
    costs = np.random.default_rng(0).gamma(4, 1, cases)
    reach = stats.t.ppf((1 + confidence) / 2, cases - 1) * stats.sem(costs)
    low, high = mean_interval(cases, costs.sum(), costs @ costs, confidence)
    assert high - costs.mean() == pytest.approx(reach, rel=1e-5)
    assert low == pytest.approx(max(0, costs.mean() - reach), abs=1e-4)


def test_mean_interval_of_one_case_and_of_equal_costs():
    assert mean_interval(1, 2, 4) is None
    assert mean_interval(3, 0.1 * 3, 0.03) == pytest.approx((0.1, 0.1))


def test_quantile_interval_matches_scipy_and_stops_at_the_extremes():
    for size, q in [(20, 0.5), (72, 0.95), (1000, 0.95), (100_000, 0.99)]:
        values = np.arange(size, dtype=float)
        assert quantile_interval(values, q) == tuple(stats.quantile_test(values, p=q).confidence_interval())
    assert quantile_interval(np.array([7.0]), 0.95) == (7, 7)
    assert quantile_interval(np.arange(10.0), 0.95).high == 9


@pytest.mark.parametrize("k", [1, 2, 5])
def test_pass_k_matches_every_way_to_draw_k_trials(k):
    passed, trials = np.arange(6, dtype=np.uint32), np.full(6, 5, dtype=np.uint32)
    draws = [list(combinations([trial < count for trial in range(5)], k)) for count in range(6)]
    assert pass_every(passed, trials, k) == pytest.approx([np.mean(np.all(d, axis=1)) for d in draws])
    assert pass_some(passed, trials, k) == pytest.approx([np.mean(np.any(d, axis=1)) for d in draws])
    too_few = np.array([k - 1])
    assert np.isnan(pass_every(too_few, too_few, k)) and np.isnan(pass_some(too_few, too_few, k))
