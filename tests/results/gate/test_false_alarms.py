"""Simulations of a system that never changes, from rows to figures and through whole runs."""

from collections import Counter
from itertools import count

import numpy as np
import polars as pl
import pytest

from assay.results.record.figures import figures_of
from assay.results.record.tallies import tally
from assay.store.tables import ANSWERS, SCORES
from tests.support.scripted import run_scripted, scripted_cases

RUNS, RUNS_PER_SET = 200, 10


def draw_chances(size, draw):
    """A pass rate of 0.8, with a correlation of 0.6 between a case's repeats."""
    return np.random.default_rng([size, draw]).beta(0.8 * 2 / 3, 0.2 * 2 / 3, size)


def unchanged_system(chances, seed):
    asked = [count() for _ in chances]

    def answer(text, variables):
        case = int(text)
        luck = np.random.default_rng([*seed, case, next(asked[case])]).random()
        return "right" if luck < chances[case] else "wrong"

    return {"s": answer}


def reruns(project, cases, repeats, before=lambda chances: chances, after=None, runs=RUNS):
    """Verdicts of runs that are each held to the run before, or with `after` to a run of their own."""
    verdicts, size = [], len(cases)

    def run(chances, seed, baseline=None):
        systems = unchanged_system(chances, [size, *seed])
        return run_scripted(project, "", cases=cases, systems=systems, repeats=repeats, options={"baseline": baseline})

    for draw in range(runs // RUNS_PER_SET):
        chances = before(draw_chances(size, draw))
        last = run(chances, [draw, 0])
        for number in range(1, RUNS_PER_SET + 1):
            result = run(after(chances) if after else chances, [draw, number], last.run_id)
            verdicts.append(result.verdict)
            last = last if after else result
    print(f"{size} cases × {repeats}: {dict(Counter(verdicts))}")
    return verdicts


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 30, 200])
def test_an_unchanged_system_seldom_fails(project, size):
    cases = scripted_cases(
        size, kind=lambda n: "regression" if n % 5 == 0 else "typical", tags=lambda n: f"t{n // 2 % 5}"
    )
    assert reruns(project, cases, 3).count("pass") >= 0.95 * RUNS


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [3, 1])
def test_three_steady_cases_that_break_among_flaky_ones_are_no_pass(project, repeats):
    def with_first_three(chance):
        return lambda chances: np.concatenate([[chance] * 3, chances[3:]])

    cases = scripted_cases(30, tags=lambda n: f"t{n % 5}")
    verdicts = reruns(project, cases, repeats, with_first_three(1), with_first_three(0), runs=100)
    assert verdicts.count("fail") >= 95 if repeats == 3 else "pass" not in verdicts


@pytest.mark.slow
@pytest.mark.parametrize("size", [10, 30, 300])
def test_the_interval_covers_the_true_rate(size):
    """Each draw is a set of its own: reruns of one set would all miss or cover together."""
    ids, covered = [str(n) for n in range(size) for _ in range(3)], []
    slices = pl.DataFrame({"case_id": ids[::3], "slice": "all"})
    for draw in range(1000):
        passed = np.random.default_rng([draw, size, 1]).random(3 * size) < draw_chances(size, draw).repeat(3)
        given = pl.DataFrame({"case_id": ids, "status": "ok", "outcome": np.where(passed, "pass", "fail")})
        answers = pl.concat([pl.DataFrame(schema=ANSWERS.types), given], how="diagonal")
        rate = figures_of(tally(answers, pl.DataFrame(schema=SCORES.types), 3), slices, [])["all"]["pass_rate"]
        covered.append(rate.low <= 0.8 <= rate.high)

    print(f"{size} cases: the interval covered {np.mean(covered):.1%}")
    assert np.mean(covered) >= 0.93
