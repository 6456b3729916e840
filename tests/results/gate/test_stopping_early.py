import pytest

from tests.support.scripted import BOUNDARY, CHECKS, run_scripted

EARLY = {"options": {"stop_early": True}, "gate": {"pass_rate": {"min": 0.6}}}


@pytest.mark.parametrize(
    ("pattern", "checks", "verdict", "stops"),
    [
        ("P" * 19 + "F", CHECKS, "pass", True),
        ("PFFF" * 5, CHECKS, "fail", True),
        # A boundary can fail early, but only every case can clear it.
        ("P" * 18 + "LL", CHECKS | BOUNDARY, "fail", True),
        ("P" * 20, CHECKS | BOUNDARY, "pass", False),
        ("PE" * 10, CHECKS, "incomplete", False),
    ],
)
def test_a_run_stops_once_its_verdict_is_settled(project, pattern, checks, verdict, stops):
    result = run_scripted(project, pattern * 30, checks=checks, **EARLY)
    assert (result.verdict, result.summary.stopped_early, result.answers.height < 600) == (verdict, stops, stops)
    assert result.summary.is_whole == (verdict == "pass" and not stops)
