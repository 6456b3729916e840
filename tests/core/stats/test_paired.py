from itertools import product

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from assay.core.stats import paired as sign_flips
from assay.core.stats.paired import difference_interval, holm, sign_flip_p, smallest_visible_change
from tests.support.simulation import case_chances, case_means, coverage


def flips(broke, fixed, same=0):
    return np.repeat([-1.0, 1.0, 0.0], [broke, fixed, same])


def paired_runs(random, shape, drop, trials=3):
    """Differences between two runs, where enough cases break outright to lower the rate by `drop`."""
    chances = case_chances(random, shape)
    after = np.where(random.random(shape) < drop / 0.8, 0, chances)
    return case_means(random, after, trials) - case_means(random, chances, trials)


@pytest.mark.parametrize(("broke", "fixed"), [(1, 0), (6, 0), (5, 5), (209, 152), (476, 147), (900, 1), (9000, 8700)])
def test_one_trial_gives_mcnemars_exact_test(broke, fixed):
    expected = stats.binomtest(broke, broke + fixed).pvalue
    assert sign_flip_p(flips(broke, fixed, 50)) == pytest.approx(expected, rel=1e-8, abs=0)


def test_p_matches_every_assignment_of_signs():
    random = np.random.default_rng(0)
    signs = np.array(list(product([-1, 1], repeat=12)))
    for _ in range(60):
        trials = random.integers(1, 6, (2, 12))
        after, before = random.binomial(trials, [[0.4], [0.7]]) / trials
        for differences, tolerance in [(after - before, 1e-9), (random.uniform(-1, 0.5, 12), 0.01)]:
            expected = np.mean(np.abs(signs @ differences) >= abs(differences.sum()) - 1e-9)
            assert sign_flip_p(differences) == pytest.approx(expected, abs=tolerance)


def test_p_far_in_the_tail_matches_whole_number_arithmetic():
    differences = np.repeat([-1, -2 / 3, -1 / 3, 1 / 3, 1], [150, 100, 80, 60, 10])
    ways = [1] + [0] * 90
    for weight in np.rint(np.abs(differences) * 3).astype(int):
        ways = [count + (ways[total - weight] if total >= weight else 0) for total, count in enumerate(ways)]
    assert sign_flip_p(differences) == pytest.approx(2 * sum(ways) / 2**400, rel=1e-9, abs=0)


def test_the_normal_approximation_is_close_where_it_is_used(monkeypatch):
    differences = np.random.default_rng(1).uniform(-1, 0.96, 2500)
    approximate = sign_flip_p(differences)
    monkeypatch.setattr(sign_flips, "MOST_MULTIPLICATIONS", np.inf)
    assert approximate != sign_flip_p(differences) == pytest.approx(approximate, rel=0.03)


def test_no_change_and_no_cases():
    assert sign_flip_p(np.zeros(0)) == sign_flip_p(np.full(30, 0.1 + 0.2 - 0.3)) == 1
    assert difference_interval(np.zeros(0)) == (-1, 1)
    assert difference_interval(np.zeros(30)) == pytest.approx((-0.085, 0.085), abs=0.001)
    with pytest.raises(ValueError, match="missing"):
        sign_flip_p(np.array([np.nan, 1]))


@pytest.mark.parametrize("cases", [10, 30, 200])
@pytest.mark.parametrize("trials", [1, 3])
@pytest.mark.parametrize("drop", [0, 0.1, 0.4])
def test_false_alarms_power_and_coverage(cases, trials, drop):
    runs = paired_runs(np.random.default_rng(cases), (400, cases), drop, trials)
    significant = np.array([sign_flip_p(run) < 0.05 for run in runs])
    intervals = [difference_interval(run) for run in runs]
    low, high = np.array(intervals).T
    covered, on_zero = coverage(intervals, -drop), np.mean((low == 0) | (high == 0))
    print(f"{cases} × {trials}, drop {drop}: p<.05 {significant.mean()}, covers {covered}, ends at 0 {on_zero}")
    assert covered >= 0.93
    assert np.all((low < high) & (low <= runs.mean(axis=1)) & (runs.mean(axis=1) <= high))
    assert not np.any(significant & (low < 0) & (high > 0))
    assert not np.any(~significant & ((low > 0) | (high < 0)))
    if drop == 0:
        assert significant.mean() <= 0.05
    elif (cases, trials) == (200, 3):
        assert significant.mean() >= 0.9


@pytest.mark.parametrize(("cases", "trials"), [(30, 1), (30, 3), (200, 1), (200, 3)])
def test_the_smallest_visible_change_is_seen_four_times_in_five(cases, trials):
    random = np.random.default_rng(2)
    drop = np.mean([smallest_visible_change(run) for run in paired_runs(random, (20, cases), 0, trials)])
    seen = np.mean([sign_flip_p(run) < 0.05 for run in paired_runs(random, (400, cases), drop, trials)])
    print(f"{cases} × {trials}: smallest visible change {drop:.3f}, seen {seen}")
    assert 0.72 <= seen <= 0.9


def test_five_cases_can_show_nothing():
    assert sign_flip_p(flips(5, 0)) > 0.05
    assert smallest_visible_change(np.zeros(5)) is smallest_visible_change(np.zeros(0)) is None
    assert smallest_visible_change(np.zeros(6)) == pytest.approx(0.8 ** (1 / 6))


def test_holm_matches_statsmodels():
    p_values = [0.04, 0.001, 0.6, 0.04, 0.012, 0.9]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
    assert holm([]) == []
