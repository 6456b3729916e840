import numpy as np
import pytest

from assay.production.monitoring.drift import HISTORY_RUNS, Point, detect_drift
from tests.support.simulation import case_chances


class Monitor:
    """Keeps the history as the store does."""

    def __init__(self, random, trials=3):
        self.random, self.trials, self.history, self.alarm = random, trials, [], False
        self.keys = {}

    def run(self, chances, first_case=0):
        keys = np.arange(first_case, first_case + len(chances), dtype=np.uint64)
        keys = self.keys.setdefault(keys.tobytes(), keys)
        today = Point("run", keys, self.random.binomial(self.trials, chances), np.full(len(keys), self.trials))
        drift = detect_drift(self.history[-HISTORY_RUNS:], today, was_alarmed=self.alarm)
        self.alarm = today.alarm = drift.alarm
        self.history += [today] if drift.joins_history else []
        return drift.alarm

    def runs(self, chances, count):
        return [self.run(chances) for _ in range(count)]


def lowered(chances, by):
    return chances * (1 - by / chances.mean())


@pytest.mark.slow
@pytest.mark.parametrize("trials", [3, 1])
def test_false_alarms_in_years_of_daily_runs(trials):
    random, years = np.random.default_rng(trials), []
    for _ in range(100):
        monitor, chances = Monitor(random, trials), case_chances(random, 200)
        years += [any(monitor.runs(chances, 365)) for _ in range(3)]
    print(f"200 × {trials}: a false alarm in {sum(years)} of {len(years)} years")
    assert np.mean(years) <= 0.05


@pytest.mark.parametrize("earlier", [1, 3, 70])
def test_a_ten_point_drop_is_caught_in_the_first_run(earlier):
    random, caught = np.random.default_rng(earlier), []
    for _ in range(200 if earlier < 10 else 40):
        monitor, chances = Monitor(random), case_chances(random, 200)
        monitor.runs(chances, earlier)
        caught.append(monitor.run(lowered(chances, 0.1)))
    print(f"after {earlier} runs: caught at once {sum(caught)} of {len(caught)}")
    assert np.mean(caught) >= 0.9


@pytest.mark.parametrize(("trials", "earlier"), [(3, 2), (3, 80), (1, 2), (1, 20)])
def test_a_lasting_drop_never_becomes_normal(trials, earlier):
    random = np.random.default_rng(0)
    monitor, chances = Monitor(random, trials), case_chances(random, 200)
    assert not any(monitor.runs(chances, earlier))
    assert all(monitor.runs(lowered(chances, 0.25), 3 * HISTORY_RUNS))
    assert not any(monitor.runs(chances, HISTORY_RUNS + 10))


def test_a_rise_does_not_hide_a_later_fall():
    random = np.random.default_rng(0)
    monitor, chances = Monitor(random), case_chances(random, 200)
    assert not any(monitor.runs(lowered(chances, 0.3), 20) + monitor.runs(chances, 20))
    assert all(monitor.runs(lowered(chances, 0.15), 5))


def test_a_set_that_changes_is_still_watched():
    random = np.random.default_rng(0)
    chances = case_chances(random, 400)
    # Harder cases are no drop, and a drop in only the new ones shows.
    monitor, grown = Monitor(random), np.append(chances[:200], chances[200:] / 2)
    assert not any(monitor.runs(chances[:200], 10) + monitor.runs(grown, 3))
    assert monitor.run(np.append(grown[:200], grown[200:] / 3))
    # Each day one case goes and another comes.
    monitor = Monitor(random)
    assert not any(monitor.run(chances[day : day + 200], day) for day in range(70))
    assert monitor.run(lowered(chances[70:270], 0.15), 70)


@pytest.mark.parametrize(("cases", "trials", "after"), [(200, 3, 3), (200, 1, 5), (50, 3, 5), (100, 1, 10)])
def test_a_fall_after_a_lasting_rise_is_caught_within_two_passes(cases, trials, after):
    random, caught = np.random.default_rng([cases, trials]), []
    for _ in range(100):
        monitor, chances = Monitor(random, trials), case_chances(random, cases, rate=0.9)
        monitor.runs(lowered(chances, 0.3), random.integers(3, 30))
        monitor.runs(chances, after)
        caught.append(any(monitor.runs(lowered(chances, 0.2), 2)))
    print(f"{cases} × {trials}, {after} passes after the rise: caught {sum(caught)} of {len(caught)}")
    assert np.mean(caught) >= 0.9


def test_scattered_errors_do_not_wear_the_history_away():
    random = np.random.default_rng(0)
    monitor, chances = Monitor(random, 1), case_chances(random, 200)
    for day in range(41):
        monitor.trials = (random.random(200) > 0.1).astype(int)
        assert monitor.run(lowered(chances, 0.2 * (day == 40))) == (day == 40)
