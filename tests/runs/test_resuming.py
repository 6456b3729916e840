import asyncio
import random
import signal
from collections import Counter
from itertools import count

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.core.errors import InputError
from tests.support.endpoint import echo, refusal
from tests.support.project import Project, is_alive, numbered_cases, wait_for
from tests.support.scripted import run_scripted, scripted_system

CHECKS = {"same": {"type": "equals"}}
SCRIPTS = ["PP", "PF", "FF", "FP", "PP"]


def judged_eval(project, endpoint, size, concurrency=4, **more):
    cases = numbered_cases(size)
    for case in cases[:3]:
        case["expected"] = "other"
    for case in cases[5::7]:
        case["input"] = case["expected"] = f"BAD {case['id']}"
    price = {"input": 10, "output": 0}
    project.eval(
        cases,
        systems={"s": endpoint.model(concurrency=concurrency, price=price, retries=0)},
        checks=CHECKS,
        judge=endpoint.model("judge", criteria={"a": "A?"}, calibration={"required": False}, price=price, retries=0),
        gate={"pass_rate": {"min": 0.9}},
        **more,
    )
    project.check_contract()


def figures(summary):
    metrics = summary.systems["s"].metrics
    return summary.verdict, {name: figure for name, figure in metrics.items() if "latency" not in name}


def stall_after(endpoint, calls):
    async def reply(call):
        if len(endpoint.calls) > calls:
            await asyncio.sleep(600)
        return echo(call)

    endpoint.reply = reply


def assert_each_row_once(project, size):
    assert project.table("answers").select("case_id", "trial").is_unique().to_list() == [True] * size
    assert project.table("scores").select("case_id", "trial", "scorer").is_unique().to_list() == [True] * size * 2


@pytest.mark.slow
def test_kills_at_seeded_moments_cost_only_the_calls_in_flight(project, endpoint):
    judged_eval(project, endpoint, 250)
    moments = sorted(random.Random(7).sample(range(10, 480), 3))
    for attempt, moment in enumerate(moments):
        stall_after(endpoint, moment)
        process = project.start("run", "eval.yaml", *["--resume"][:attempt])
        wait_for(lambda moment=moment: len(endpoint.calls) > moment)
        if attempt == 0:
            assert "is in the hands of process" in project.cli("run", "eval.yaml", "--resume", code=2).err
        process.kill()
        process.communicate()
    assert not (project.folder / ".assay/answers").exists()
    endpoint.reply = echo

    resumed = project.run(resume=True)

    assert len(endpoint.calls) <= 250 + 247 + 4 * len(moments)
    assert_each_row_once(project, 250)
    assert figures(resumed.summary) == figures(project.run().summary)
    assert not list(project.folder.glob(".assay/work/*")) and resumed.verdict == "fail"
    with pytest.raises(InputError, match="nothing to resume"):
        project.run(resume=True)


@pytest.mark.parametrize(
    ("stop", "code", "options"), [(signal.SIGINT, 130, []), (signal.SIGTERM, 143, ["--workers", 2])]
)
@pytest.mark.slow
def test_a_signal_leaves_one_line_and_no_process(project, endpoint, stop, code, options):
    judged_eval(project, endpoint, 250)
    stall_after(endpoint, 150)
    process = project.start("run", "eval.yaml", *options)
    wait_for(lambda: len(endpoint.calls) > 150)
    children = psutil.Process(process.pid).children(recursive=True)

    process.send_signal(stop)
    _, said = process.communicate(timeout=30)

    *_notices, last = said.splitlines()
    assert (process.returncode, last.partition(" --resume ")[0]) == (code, "Stopped. Go on with: assay run eval.yaml")
    wait_for(lambda: not any(map(is_alive, children)))
    endpoint.reply = echo
    run_id = last.partition(" --resume ")[2].split()[0]
    assert project.cli("run", "eval.yaml", "--resume", run_id, *options, "--json", code=1).json["run_id"] == run_id
    assert_each_row_once(project, 250)
    assert endpoint.most_in_flight <= 4 and len(endpoint.calls) <= 250 + 247 + 4


def test_an_incomplete_run_goes_on_as_a_new_one(project, endpoint):
    judged_eval(project, endpoint, 20)
    endpoint.reply = lambda call: (
        refusal(500) if call.text == "text 8" or (call.schema and "text 9" in call.text) else echo(call)
    )
    project.change(gate={})
    first = project.run()
    assert (first.verdict, first.summary.systems["s"].metrics["pass_rate"].missing) == ("incomplete", 2)

    project.change(checks={"same": {"type": "contains"}})
    with pytest.raises(InputError, match='the scorer "same" changed'):
        project.run(resume=True)
    project.change(checks=CHECKS)
    endpoint.reply, endpoint.calls = echo, []
    second = project.run(resume=True)

    assert (second.verdict, len(endpoint.calls)) == ("ungated", 3)
    assert Counter(second.answers["reused_from"]) == {first.run_id: 19, None: 1}
    assert second.summary.spent == pytest.approx(3 * 0.001)
    assert project.run(resume=first.run_id).run_id == second.run_id and len(endpoint.calls) == 3


@pytest.mark.slow
def test_a_crash_while_publishing_adds_no_row_twice(project, endpoint):
    judged_eval(project, endpoint, 20)
    # A file where the folder must go makes the last step of publishing fail.
    obstacle = project.write(".assay/metrics", "")
    process = project.start("run", "eval.yaml")
    wait_for(lambda: list(project.folder.glob(".assay/scores/*/*")))
    process.kill()
    process.communicate()
    obstacle.unlink()
    calls = len(endpoint.calls)

    assert project.run(resume=True).verdict == "fail"

    assert len(endpoint.calls) == calls
    assert_each_row_once(project, 20)


@pytest.mark.slow
def test_a_budget_is_overshot_by_no_more_than_the_calls_in_flight(project, endpoint):
    judged_eval(project, endpoint, 200)
    estimate = project.cli("run", "eval.yaml", "--dry-run", "--json", code=0).json
    assert (estimate["calls"], endpoint.calls) == (400, []) and 0 < estimate["low"] < estimate["high"]

    stopped = project.run(budget=0.05)

    assert stopped.verdict == "incomplete" and "the budget of $0.05 is spent" in repr(stopped)
    assert 50 <= len(endpoint.calls) <= 50 + 4
    assert project.run(resume=True).summary.systems["s"].complete and len(endpoint.calls) == 200 + 197


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, prefect_server):
    return figures(run_scripted(Project(tmp_path_factory.mktemp("unbroken")), SCRIPTS, repeats=2).summary)


@settings(max_examples=6)
@given(st.lists(st.sets(st.integers(0, 2 * len(SCRIPTS) - 1), min_size=1), min_size=1, max_size=2))
@pytest.mark.slow
def test_whichever_calls_fail_at_first_resuming_ends_as_an_unbroken_run(tmp_path_factory, unbroken, outages):
    project, answer, calls = Project(tmp_path_factory.mktemp("broken")), scripted_system(SCRIPTS), count()

    def flaky(text, variables):
        if next(calls) in failing:
            raise RuntimeError("away")
        return answer(text, variables)

    result = None
    for failing in [*outages, set()]:  # noqa: B007
        if result is None or result.verdict == "incomplete":
            calls, options = count(), {"resume": result is not None}
            result = run_scripted(project, SCRIPTS, repeats=2, systems={"s": flaky}, options=options)

    assert figures(result.summary) == unbroken
    assert result.answers.select("case_id", "trial").is_unique().to_list() == [True] * 2 * len(SCRIPTS)
