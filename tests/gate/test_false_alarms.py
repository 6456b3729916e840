"""Whole runs of a system that never changes, each held to the one before."""

from itertools import count

import numpy as np
import pytest

from tests.support.scripted import run_scripted, scripted_cases

RUNS, RUNS_PER_SET = 200, 10


def unchanged_system(chances, seed):
    asked = [count() for _ in chances]

    def answer(text, variables):
        case = int(text)
        luck = np.random.default_rng([*seed, case, next(asked[case])]).random()
        return "right" if luck < chances[case] else "wrong"

    return {"s": answer}


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 30, 200])
def test_an_unchanged_system_seldom_fails_and_its_intervals_cover(project, size):
    cases = scripted_cases(size, kind=lambda n: "regression" if n % 5 == 0 else "typical")
    verdicts, covered = [], []
    for draw in range(RUNS // RUNS_PER_SET):
        # A pass rate of 0.8, with a correlation of 0.6 between a case's repeats.
        chances, baseline = np.random.default_rng([size, draw]).beta(0.8 * 2 / 3, 0.2 * 2 / 3, size), None
        for number in range(RUNS_PER_SET + 1):
            systems = unchanged_system(chances, [size, draw, number])
            result = run_scripted(project, "", cases=cases, systems=systems, repeats=3, options={"baseline": baseline})
            verdicts += [result.verdict] if baseline else []
            baseline = result.run_id
            rate = result.summary.systems["s"].metrics["pass_rate"]
            covered.append(rate.low <= 0.8 <= rate.high)

    print(f"{size} cases: {verdicts.count('fail')} of {RUNS} failed; intervals covered {np.mean(covered):.1%}")
    assert set(verdicts) <= {"pass", "fail"} and verdicts.count("fail") <= 0.05 * RUNS
    assert np.mean(covered) >= 0.91
