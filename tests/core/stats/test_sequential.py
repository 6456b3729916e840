import numpy as np
import pytest

from assay.core.stats.sequential import decide_early
from tests.support.simulation import case_chances, case_means


def shuffled_decisions(population, gap, shuffles):
    """Decisions on one set whose mean lies `gap` from a threshold of 0.8."""
    random = np.random.default_rng(population)
    values = case_means(random, case_chances(random, population, 0.8 + gap))
    threshold = values.mean() - gap
    return [decide_early(random.permutation(values), population, threshold, 0.05) for _ in range(shuffles)]


@pytest.mark.parametrize("gap", [-0.05, 0.05])
@pytest.mark.parametrize(("population", "most"), [(1000, 400), (10_000, 1000)])
def test_a_clear_set_stops_early(population, most, gap):
    sides, used = zip(*shuffled_decisions(population, gap, 200), strict=True)
    same = sides.count("above" if gap > 0 else "below") / 200
    print(f"stop early, {population} cases, gap {gap}: same verdict {same}, median cases {np.median(used)}")
    assert same >= 0.95
    assert np.median(used) <= most


@pytest.mark.parametrize(("gap", "side"), [(0, "above"), (-0.0001, "below")])
def test_a_set_on_the_threshold_keeps_its_verdict(gap, side):
    same = np.mean([decided == side for decided, _ in shuffled_decisions(1000, gap, 1000)])
    print(f"stop early, gap {gap}: same verdict {same}")
    assert same >= 0.95


@pytest.mark.filterwarnings("error")
def test_it_stops_once_the_rest_cannot_matter():
    assert decide_early(np.array([0.0, 0, 0, 1]), 10, 0.8, 1e-9) == ("below", 3)
    assert decide_early(np.ones(10), 10, 0.7, 1e-9) == ("above", 7)
    assert decide_early(np.ones(500), 500, 1, 0.05) == ("above", 500)
    assert decide_early(np.array([1, 1, 2 / 3]), 500, 1, 0.05) == ("below", 3)
    assert decide_early(np.zeros(2), 500, 0, 0.05) == ("above", 1)
    assert decide_early(np.ones(2), 10, 0.8, 0.05) is decide_early(np.zeros(0), 10, 0.8, 0.05) is None


def test_later_cases_never_change_a_decision():
    values = case_chances(np.random.default_rng(0), 5000, 0.9)
    side, used = decide_early(values, 5000, 0.8, 0.05)
    assert decide_early(values[:used], 5000, 0.8, 0.05) == (side, used)
    assert decide_early(values[: used - 1], 5000, 0.8, 0.05) is None
