"""Simulated sets whose true pass rate is known."""


def case_chances(random, shape, rate=0.8, correlation=0.6):
    """Each case's own chance of passing, spread so that two trials of a case have this correlation."""
    weight = 1 / correlation - 1
    return random.beta(rate * weight, (1 - rate) * weight, shape)


def case_means(random, chances, trials=3):
    return random.binomial(trials, chances) / trials


def coverage(intervals, truth):
    return sum(interval.low <= truth <= interval.high for interval in intervals) / len(intervals)
