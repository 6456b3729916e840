import numpy as np
import pytest

from assay.core.stats.drift import RunRate, cusum, rerun_noise
from tests.support.simulation import case_chances


def daily_runs(random, chances, days, trials=3):
    sizes = np.full(len(chances), trials)
    totals = (random.random((trials, days, len(chances)), dtype=np.float32) < chances).sum(axis=0)
    return [RunRate(int(day.sum()) / int(sizes.sum()), rerun_noise(day, sizes), int(sizes.sum())) for day in totals]


def alarms(rates, noise=0.01):
    return [step.alarm for step in cusum([RunRate(rate, noise, 600) for rate in rates])]


def test_rerun_noise_is_the_spread_of_reruns():
    random = np.random.default_rng(0)
    chances, trials = case_chances(random, 200), random.integers(1, 5, 200)
    reruns = random.binomial(trials, chances, (1000, 200))
    noise = np.mean([rerun_noise(totals, trials) for totals in reruns])
    assert noise == pytest.approx((reruns / trials).mean(axis=1).std(), rel=0.1)
    assert rerun_noise(np.array([1, 0]), np.array([1, 1])) is None


def test_steps_follow_the_formula():
    first, second = cusum([RunRate(0.8, 0.01, 600), RunRate(0.77, 0.01, 600)])
    assert (first.judged, first.reference, second.judged, second.reference) == (False, None, True, 0.8)
    assert (second.z, second.s) == pytest.approx((3 / 2**0.5, 3 / 2**0.5 - 1))


def test_one_trial_needs_five_earlier_runs():
    steps = cusum([RunRate(rate, None, 200) for rate in [0.8] * 5 + [0.7]])
    assert [step.judged for step in steps] == [step.alarm for step in steps] == [False] * 5 + [True]


def test_one_changed_result_in_a_steady_system_is_no_alarm():
    assert not any(alarms([1.0] * 10 + [599 / 600] * 30, noise=0))


def test_an_alarm_lasts_as_long_as_the_drop():
    assert alarms([0.8] * 3 + [0.5] * 300 + [0.79, 0.8, 0.6]) == [False] * 3 + [True] * 300 + [False, False, True]
    assert alarms([0.8] * 3 + [0.3, 0.3, 0.72, 0.72]) == [False] * 3 + [True] * 4


def test_a_small_drop_adds_up():
    assert alarms([0.8] * 20 + [0.775] * 10) == [False] * 23 + [True] * 7


@pytest.mark.parametrize("trials", [1, 3])
def test_false_alarms_in_a_year(trials):
    random = np.random.default_rng(trials)
    years = []
    for _ in range(10):
        # Runs of an unchanged system are independent, so a year is any 365 of them.
        runs = daily_runs(random, case_chances(random, 200), 1500, trials)
        years += [cusum([runs[day] for day in random.choice(1500, 365, replace=False)]) for _ in range(50)]
    alarmed = np.mean([any(step.alarm for step in year) for year in years])
    print(f"drift, 200 × {trials}: a false alarm in {alarmed} of 500 years")
    assert alarmed <= 0.05


@pytest.mark.parametrize("earlier", [1, 5, 30])
def test_a_ten_point_drop_is_caught_held_and_released(earlier):
    random = np.random.default_rng(earlier)
    outcomes = []
    for _ in range(200):
        chances = case_chances(random, 200)
        worse = chances * (1 - 0.1 / chances.mean())
        history = daily_runs(random, chances, earlier) + daily_runs(random, worse, 10) + daily_runs(random, chances, 1)
        *during, after = [step.alarm for step in cusum(history)[earlier:]]
        outcomes.append((during[0], during[-1] and during == sorted(during), not after))
    caught, held, released = np.mean(outcomes, axis=0)
    print(f"drift after {earlier} runs: caught at once {caught}, held {held}, released at once {released}")
    assert caught >= (0.6 if earlier == 1 else 0.9)
    assert held >= 0.97 and released >= 0.9
