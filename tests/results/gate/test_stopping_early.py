import pytest

import assay
from tests.support.scripted import BOUNDARY, CHECKS, run_scripted, scripted_cases, scripted_system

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
@pytest.mark.slow
def test_a_run_stops_once_its_verdict_is_settled(project, pattern, checks, verdict, stops):
    result = run_scripted(project, pattern * 30, checks=checks, **EARLY)
    assert (result.verdict, result.summary.stopped_early, result.answers.height < 600) == (verdict, stops, stops)
    assert result.summary.is_whole == (verdict == "pass" and not stops)


HELD = {"gate": {"pass_rate": {"max_drop": 0.05}}}


def against_baseline(project, before, now, **config):
    pinned = run_scripted(project, before, **HELD | config).summary.run_id
    return run_scripted(project, now, options={"stop_early": True, "baseline": pinned}, **HELD | config)


@pytest.mark.parametrize(("now", "verdict"), [("PPPF", "pass"), ("PFFF", "fail")])
@pytest.mark.slow
def test_a_run_against_a_baseline_stops_in_its_first_round(project, now, verdict):
    result = against_baseline(project, "PPPF" * 150, now * 150, repeats=3)
    assert (result.verdict, result.answers["trial"].max()) == (verdict, 0)
    assert result.answers.height <= 300


@pytest.mark.slow
def test_an_early_pass_has_met_each_boundary_once(project):
    result = against_baseline(project, "P" * 300, "P" * 300, repeats=3, checks=CHECKS | BOUNDARY)
    assert (result.verdict, result.answers.height, result.answers["case_id"].n_unique()) == ("pass", 300, 300)


@pytest.mark.parametrize(
    "column", [{"kind": lambda n: "regression" if n < 8 else None}, {"tags": lambda n: ["rare" if n < 8 else "usual"]}]
)
@pytest.mark.slow
def test_an_early_pass_does_not_miss_old_faults_or_a_rare_tag(project, column):
    cases = scripted_cases(600, **column)
    result = against_baseline(project, "P" * 600, "F" * 8 + "P" * 592, cases=cases)
    assert (result.verdict, (result.answers["outcome"] == "fail").sum()) == ("fail", 8)


def race(project, patterns, **config):
    systems = {name: {"python": scripted_system(pattern * 60)} for name, pattern in patterns.items()}
    config = {"cases": scripted_cases(600), "systems": systems, "checks": CHECKS, "repeats": 1} | config
    return assay.run(config, store=project.store, race=True)


@pytest.mark.slow
def test_a_race_drops_the_systems_that_cannot_win(project):
    result = race(project, {"poor": "PPFFFFFFFF", "best": "PPPPPPPPPF", "fair": "PPPPPPFFFF"})
    systems = result.summary.systems
    assert (result.summary.best, result.verdict) == ("best", "ungated")
    assert all(systems[name].dropped and systems[name].partial for name in ("poor", "fair"))
    assert result.answers.height < 450
    assert "best is the best of 3" in project.cli("show", "latest").out


def test_the_winner_of_a_race_must_still_pass_the_gate(project):
    result = race(project, {"a": "PPPPPFFFFF", "b": "PFFFFFFFFF"}, gate={"pass_rate": {"min": 0.9}})
    assert (result.summary.best, result.verdict) == ("a", "fail")


@pytest.mark.slow
def test_a_system_that_does_not_answer_is_not_beaten(project):
    result = race(project, {"a": "PPPPPFFFFF", "down": "EPEPEPEPEP"}, gate={"pass_rate": {"min": 0.1}})
    assert (result.summary.best, result.verdict) == (None, "incomplete")


@pytest.mark.slow
def test_a_run_goes_on_while_a_tag_is_falling(project):
    cases = scripted_cases(300, tags=lambda n: ["pay" if n < 15 else "other"])
    gate = {"pass_rate": {"max_drop": 0.1}}
    assert against_baseline(project, "P" * 300, "F" * 6 + "P" * 294, cases=cases, gate=gate).verdict == "fail"
