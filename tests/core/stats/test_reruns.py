from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from assay.core.stats.reruns import Trials, fewer_passes_p, outright_breaks_p

TRIALS = st.lists(st.booleans(), min_size=1, max_size=3)


def counted(cases):
    return Trials(np.array([float(sum(case)) for case in cases]), np.array([float(len(case)) for case in cases]))


@given(st.lists(st.tuples(TRIALS, TRIALS), min_size=1, max_size=3))
def test_each_p_is_the_share_of_all_permutations_that_are_as_extreme(cases):
    def passes_before(before, after):
        return sum(before)

    def broke(before, after):
        return all(before) and not any(after)

    def splits(before, after):
        pool = before + after
        for chosen in combinations(range(len(pool)), len(before)):
            yield [pool[n] for n in chosen], [pool[n] for n in range(len(pool)) if n not in chosen]

    for test, statistic in ((fewer_passes_p, passes_before), (outright_breaks_p, broke)):
        seen = sum(statistic(*case) for case in cases)
        totals = [sum(way) for way in product(*([statistic(*split) for split in splits(*case)] for case in cases))]
        assert test(*map(counted, zip(*cases, strict=True))) == pytest.approx(np.mean(np.array(totals) >= seen))
