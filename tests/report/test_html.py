import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from assay.core.metrics import Figure
from assay.production.feedback.workflow_import import import_workflow
from assay.report import case_views
from assay.report import html as history
from assay.report.case_views import SHORTEST_CUT, fitted
from assay.report.html import report_data, report_page
from assay.results.record.reader import Reader
from assay.results.record.summary import Finding
from assay.store.store import Store
from tests.support.project import numbered_cases

MARKUP = "</script><!-- <script>alert(1)</script><img src=x onerror=alert(2)> <b>bold</b> &amp; ]]>"
ODD_ID = "a&b=#1 <i>'+%"
SAME = {"same": {"type": "equals"}}


def run(project, **options):
    """In a thread, since Playwright keeps an event loop running in this one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(project.run, **options).result().stored


def written(project, stored):
    return project.write("report.html", report_page(report_data(stored, Reader(stored.store))))


def test_a_report_opens_offline_on_the_verdict_and_keeps_markup_as_text(project, open_report):
    cases = numbered_cases(28, tags="plain")
    cases += [{"id": ODD_ID, "input": MARKUP, "expected": "no", "tags": "<u>tag</u>"}]
    cases += [{"id": "kept", "input": "HELD-INPUT", "expected": "HELD-EXPECTED", "split": "holdout"}]
    good = [{"id": case["id"], "output": case["expected"], "cost": 0.02} for case in cases]
    bad = [answer | {"cost": 0.01} for answer in good]
    parts = {"context": [{"id": "p", "text": MARKUP}], "tool_calls": [{"name": "t", "arguments": MARKUP}]}
    bad[-2] |= {"output": MARKUP, "thinking": "pondering", **parts}
    bad[-1] |= {"output": "HELD-ANSWER"}
    bad[0] = {"id": "c0000", "error": "it timed out"}
    project.write("good.jsonl", good)
    project.write("bad.jsonl", bad)
    project.write(
        "checks.py",
        "from assay import Score\n"
        "def listed(case, answer):\n"
        "    items = [{'claim': answer.text, 'verdict': False}, {'claim': 'x', 'verdict': True}]\n"
        "    return Score.of(True, details=items)\n",
    )
    project.eval(
        cases,
        systems={"good": {"recorded": "good.jsonl"}, "bad": {"recorded": "bad.jsonl"}},
        checks=SAME | {"listed": {"type": "python", "function": "checks.py:listed"}},
        gate={"pass_rate": {"min": 0.99}},
    )
    run_id = run(project, holdout=True).plan.run_id

    path = project.folder / project.cli("report", "--json", code=0).json["path"]

    assert "HELD-" not in path.read_text() and not (project.folder / ".assay/reveals").exists()
    page = open_report(path)
    expect(page.locator("h1")).to_have_text(
        "bad does not meet the requirements: 96.4% of its answers were acceptable, and 99% is required."
    )
    expect(page.locator("section").first).to_contain_text("1 missing: it timed out")
    expect(page.get_by_label("Pass rate against cost per case").locator("circle")).to_have_count(2)
    rows = page.locator(".grid tbody a")
    assert rows.all_inner_texts()[:3] == [ODD_ID, "kept", "c0000"] and rows.count() == 30
    page.get_by_label("Outcome").select_option("missing")
    expect(rows).to_have_text(["c0000"])
    page.get_by_label("Outcome").select_option("all")
    page.get_by_label("Search").fill("ONERROR")
    rows.press("Enter")
    expect(page.locator(".case h1")).to_have_text(ODD_ID)
    assert page.locator(".output").all_text_contents() == ["no", MARKUP]
    assert page.locator(".case dd").all_text_contents() == [MARKUP, "no", MARKUP, MARKUP]
    assert page.locator(".checklist li").all_text_contents()[2:] == [f"✕{MARKUP}", "✓x"]
    expect(page.locator(".case details", has_text="Thinking")).to_contain_text("pondering")
    assert (page.locator("img, u").count(), page.locator("script").count()) == (0, 2)
    page.keyboard.press("Escape")
    expect(rows).to_be_focused()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(open_report(path, f"#case={quote(ODD_ID)}").locator(".case h1")).to_have_text(ODD_ID)

    project.cli("report", run_id[:6], "-o", "out/revealed.html", "--reveal", code=0)

    revealed = open_report(project.folder / "out/revealed.html", "#case=kept")
    expect(revealed.locator(".output").last).to_have_text("HELD-ANSWER")
    assert project.table("reveals")["command"].to_list() == [f"report {run_id}"]


def test_a_report_shows_what_changed_and_breaks_the_history_where_the_set_did(
    project, endpoint, open_report, monkeypatch
):
    judge = endpoint.model("judge", criteria={"fine": "Is it on topic?"}, calibration={"required": False})
    project.eval(numbered_cases(10), systems={"app": endpoint.model(prompt="{{ input }}")}, checks=SAME, judge=judge)
    run(project)
    project.write("cases.jsonl", numbered_cases(12))
    baseline = run(project)
    project.change(systems={"app": endpoint.model(prompt="<b>Say</b> {{ input }}")})
    stored = run(project, baseline=baseline.plan.run_id)
    days = [datetime.now(UTC).date() - timedelta(days=back) for back in (14, 7, 0)]
    figures = project.write("figures.csv", "period,handling_time\n" + "".join(f"{day},{day.day}\n" for day in days))
    import_workflow(Store(project.store), stored.plan.eval, str(figures), None, [])
    stored.summary.systems["app"].corrected["fine"] = Figure(value=0.25, low=0.1, high=0.5, n=40, missing=0)
    stored.summary.findings.append(Finding(kind="new", message="look here", table=[["a", "b"], ["1", MARKUP]]))

    page = open_report(written(project, stored))

    expect(page.locator("h1")).to_contain_text("it got worse, and now 0% of its answers are acceptable")
    expect(page.locator("header .caution")).to_contain_text("uncalibrated")
    expect(page.locator("#baseline")).to_contain_text("12 broke, 0 fixed")
    expect(page.locator(".diff .good")).to_have_text("+<b>Say</b> {{ input }}")
    expect(page.locator("#scores tr", has_text="Is it on topic?")).to_contain_text("25% (10–50)from 40 labels")
    expect(page.locator("#findings li", has_text="look here").locator("td")).to_have_text(["1", MARKUP])
    chart, workflow = page.get_by_label("Pass rate by run"), page.get_by_label("handling_time")
    expect(chart).to_contain_text("set changed")
    assert [len(line.get_attribute("points").split()) for line in chart.locator("polyline").all()] == [1, 2]
    expect(workflow.locator("circle")).to_have_count(3)
    assert len(history.history_view(baseline)["points"]) == 2
    monkeypatch.setattr(history, "MOST_RUNS", 1)
    assert [point["run"] for point in history.history_view(stored)["points"]] == [stored.plan.run_id]


def test_a_report_without_room_keeps_the_failures_and_says_what_it_left_out(project, open_report, monkeypatch):
    cases = numbered_cases(80)
    answers = [{"id": case["id"], "output": case["expected"]} for case in cases]
    answers[-1]["output"] = "start " + "long " * 20_000 + "end"
    project.write("answers.jsonl", answers)
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, checks=SAME)
    monkeypatch.setattr(case_views, "MOST_ANSWERS", 5)
    monkeypatch.setattr(case_views, "MOST_CELLS", 60)
    stored = run(project)
    show = f"assay show {stored.plan.run_id[:8]}"

    page = open_report(written(project, stored))

    expect(page.locator("h1")).to_contain_text("nothing passed or failed: 98.8%")
    expect(page.locator("#cases .caution")).to_contain_text("worst 5 of 80 cases, and lists only the worst 60")
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("status")).to_have_text("51–60 of 60")
    page.locator(".worst a").click()
    expect(page.locator(".case .command")).to_have_text(f"{show} c0079")
    text = page.locator(".output").text_content()
    assert text.startswith("start") and text.endswith("end") and "characters left out" in text and len(text) < 21_000
    page.evaluate("location.hash = 'case=c0078'")
    expect(page.locator(".case .command")).to_have_text(f"{show} c0078")


@pytest.mark.slow
def test_a_report_of_100_000_answers_is_small_and_opens(project, open_report):
    cases = numbered_cases(100_000)
    answers = [{"id": case["id"], "output": case["expected"] if n % 50 else "?"} for n, case in enumerate(cases)]
    project.write("answers.jsonl", answers)
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, checks=SAME)

    path = written(project, run(project))

    assert path.stat().st_size < 10_000_000
    page = open_report(path)
    page.get_by_label("Outcome").select_option("failed")
    expect(page.get_by_role("status")).to_have_text("1–50 of 2,000")


@given(st.lists(st.integers(0, 5000), max_size=30), st.integers(0, 20_000))
def test_texts_are_cut_only_when_they_do_not_fit(lengths, room):
    texts = ["x" * length for length in lengths]

    kept, is_cut = fitted({"texts": texts}, room)

    assert json.dumps(kept["texts"]).count("x") <= room + SHORTEST_CUT * len(texts)
    assert is_cut == (kept["texts"] != texts) and not (is_cut and sum(lengths) <= room)


@pytest.mark.slow
def test_long_answers_take_flat_memory_and_their_report_opens(project, endpoint, open_report):
    endpoint.reply = lambda call: call.text + " " + random.Random(call.text).randbytes(50_000).hex()
    peaks = []
    for count in (2000, 5000):
        project.eval(numbered_cases(count), systems={"s": endpoint.model()}, checks={"has": {"type": "contains"}})
        project.check_contract()
        process, peak = psutil.Process(project.start("run", "eval.yaml").pid), 0
        while process.status() != psutil.STATUS_ZOMBIE:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        assert process.wait() == 0
        peaks.append(peak)
    project.cli("report", "latest", "--output", "report.html", code=0)

    # Holding the further answers even once would take all of 300 MB.
    assert peaks[1] - peaks[0] < 3000 * 100_000
    assert (project.folder / "report.html").stat().st_size < 25_000_000
    expect(open_report(project.folder / "report.html").get_by_role("status")).to_have_text("1–50 of 5,000")
