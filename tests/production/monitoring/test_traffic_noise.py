"""Simulated traffic of 300 requests a day, whose true rate varies from day to day. `pytest -s` prints the figures."""

from datetime import date, timedelta

import numpy as np
import pytest

from assay.core.stats.shares import ALPHA, Period
from assay.production.monitoring.measures import MOST_FAILING
from assay.production.monitoring.traffic_alerts import Series


def day(random, number, failing, passes=1, noise=0.02):
    chance, rows = np.clip(random.normal(failing, noise), 0, 1), 300 // passes
    return [Period(date(2026, 1, 1) + timedelta(number), rows, random.binomial(rows, chance)) for _ in range(passes)]


def alarms(series, periods):
    return any(series.add(period, MOST_FAILING, ALPHA) or series.rise for period in periods)


@pytest.mark.slow
@pytest.mark.parametrize(("failing", "passes", "years"), [(0.05, 1, 200), (0.15, 1, 200), (0.3, 1, 200), (0.15, 6, 20)])
def test_few_years_have_a_false_alarm(failing, passes, years):
    random = np.random.default_rng(17)
    false = sum(
        alarms(Series(kind="traffic_quality"), (p for n in range(365) for p in day(random, n, failing, passes)))
        for _ in range(years)
    )
    print(f"pass rate {1 - failing:.0%}, {passes} passes a day: a false alarm in {false} of {years} years")
    assert false <= 0.05 * years


@pytest.mark.parametrize("failing", [0.05, 0.15, 0.3])
def test_a_drop_is_caught_within_two_passes(failing):
    random = np.random.default_rng(17)

    def caught(drop, history, passes):
        earlier = [period for n in range(history) for period in day(random, n, failing)]
        later = [period for n in range(passes) for period in day(random, history + n, failing + drop)]
        return alarms(Series(kind="traffic_quality", normal=earlier), later)

    trials = [(0.15, 30, 2), (0.15, 7, 2), (0.15, 1, 2), (0.1, 30, 2), (0.1, 30, 4)]
    shares = {trial: sum(caught(*trial) for _ in range(300)) / 300 for trial in trials}
    print(
        f"pass rate {1 - failing:.0%}, by (drop, days of history, passes):", {k: f"{v:.0%}" for k, v in shares.items()}
    )
    assert min(shares[trials[0]], shares[trials[1]]) >= 0.9


def test_a_lasting_drop_stays_one_alarm_until_it_ends():
    random, flapped = np.random.default_rng(17), 0
    for _ in range(50):
        series = Series(kind="traffic_quality", normal=[p for n in range(30) for p in day(random, n, 0.15)])
        assert alarms(series, (p for n in range(30, 40) for p in day(random, n, 0.3)))
        flapped += not all(alarms(series, day(random, n, 0.3)) for n in range(40, 100))
        assert not all(alarms(series, day(random, n, 0.15)) for n in range(100, 108))
    assert flapped <= 2
