import json
import math
import random
import shutil
import time
from datetime import UTC, datetime, timedelta
from itertools import combinations
from urllib.parse import quote

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from assay.core.metrics import Figure
from assay.production.feedback.workflow_import import import_workflow
from assay.report import html
from assay.report.html import report_data, report_page
from assay.report.readable import SHORTEST_CUT, fitted
from assay.results.record.reader import Reader
from assay.results.record.summary import Finding
from assay.store.store import Store
from tests.support.app import PHONE, fits
from tests.support.project import numbered_cases

MARKUP = "</script><!-- <script>alert(1)</script><img src=x onerror=alert(2)> <b>bold</b> &amp; ]]>"
ODD_ID = "a&b=#1 <i>'+%"
SAME = {"same": {"type": "equals"}}


def written(project, stored):
    return project.write("report.html", report_page(report_data(stored, Reader(stored.store))))


@pytest.mark.slow
def test_a_report_opens_offline_on_the_verdict_and_keeps_markup_as_text(project, visit):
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
    run_id = project.run(holdout=True).stored.plan.run_id

    path = project.folder / project.cli("report", "--json", code=0).json["path"]

    assert "HELD-" not in path.read_text() and not (project.folder / ".assay/reveals").exists()
    page = visit(path)
    expect(page.locator("h1")).to_have_text(
        "bad does not meet the requirements: 96.4% of its answers were acceptable, and 99% is required."
    )
    expect(page.locator("section").first).to_contain_text("1 missing: it timed out")
    expect(page.get_by_label("Pass rate against cost per case").locator("circle")).to_have_count(2)
    page.get_by_role("link", name="All cases").click()
    rows = page.locator(".grid tbody a")
    expect(rows).to_have_count(30)
    assert rows.all_inner_texts()[:3] == [ODD_ID, "kept", "c0000"]
    page.get_by_label("Show").select_option("missing")
    expect(rows).to_have_text(["c0000"])
    page.get_by_label("Show").select_option("")
    page.get_by_label("Search").fill("ONERROR")
    expect(rows).to_have_count(1)
    rows.press("Enter")
    expect(page.locator(".case h1")).to_have_text(ODD_ID)
    assert page.locator(".output").all_text_contents() == ["no", MARKUP]
    assert page.locator(".asked, .sources .text, .call pre").all_text_contents() == [MARKUP, f"t({MARKUP})", MARKUP]
    assert page.locator(".checklist li").all_text_contents()[2:] == [f"✕{MARKUP}", "✓x"]
    expect(page.locator(".case details", has_text="Thinking")).to_contain_text("pondering")
    assert (page.locator("img, u").count(), page.locator("script").count()) == (0, 2)
    page.keyboard.press("Escape")
    expect(rows).to_be_focused()
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(visit(path, f"#case={quote(ODD_ID)}").locator(".case h1")).to_have_text(ODD_ID)

    project.cli("report", run_id[:6], "-o", "out/revealed.html", "--reveal", code=0)

    revealed = visit(project.folder / "out/revealed.html", "#case=kept")
    expect(revealed.locator(".output").last).to_have_text("HELD-ANSWER")
    assert project.table("reveals")["command"].to_list() == [f"report {run_id}"]


@pytest.mark.slow
def test_a_report_shows_what_changed_and_breaks_the_history_where_the_set_did(project, endpoint, visit):
    judge = endpoint.model("judge", criteria={"fine": "Is it on topic?"}, calibration={"required": False})
    project.eval(numbered_cases(10), systems={"app": endpoint.model(prompt="{{ input }}")}, checks=SAME, judge=judge)
    project.run()
    project.write("cases.jsonl", numbered_cases(12))
    baseline = project.run().stored
    project.change(systems={"app": endpoint.model(prompt="<b>Say</b> {{ input }}")})
    stored = project.run(baseline=baseline.plan.run_id).stored
    days = [datetime.now(UTC).date() - timedelta(days=back) for back in (14, 7, 0)]
    figures = project.write("figures.csv", "period,handling_time\n" + "".join(f"{day},{day.day}\n" for day in days))
    import_workflow(Store(project.store), stored.plan.eval, str(figures), None, [])
    stored.summary.systems["app"].corrected["fine"] = Figure(value=0.25, low=0.1, high=0.5, n=40, missing=0)
    stored.summary.findings.append(Finding(kind="new", message="look here", table=[["a", "b"], ["1", MARKUP]]))

    page = visit(written(project, stored))

    expect(page.locator("h1")).to_contain_text("it got worse, and now 0% of its answers are acceptable")
    expect(page.locator("header .caution")).to_contain_text("uncalibrated")
    expect(page.locator("#baseline")).to_contain_text("12 broke, 0 fixed")
    expect(page.locator(".diff .good")).to_have_text("+<b>Say</b> {{ input }}")
    expect(page.locator("#scores tr", has_text="Is it on topic?")).to_contain_text("25% (10–50)from 40 labels")
    expect(page.locator("#findings li", has_text="look here").locator("td")).to_have_text(["1", MARKUP])
    chart, workflow = page.locator("#history").get_by_label("pass_rate by run"), page.get_by_label("handling_time")
    expect(chart).to_contain_text("set changed")
    assert [len(line.get_attribute("points").split()) for line in chart.locator("polyline.line").all()] == [1, 2]
    expect(workflow.locator("circle")).to_have_count(3)
    assert len(report_data(baseline, Reader(baseline.store))["run"]["trend"]["points"]) == 2
    expect(page.locator(".since")).to_contain_text("pass_rate began to fail in this run")
    expect(page.locator(".since")).to_contain_text("the prompt changed")
    expect(page.locator("header polyline.baseline")).to_be_attached()
    page.get_by_role("link", name="12 broke").click()
    page.get_by_role("link", name="c0003").click()
    expect(page.locator(".change .output")).to_have_text(["text 3", "<b>Say</b> text 3"])
    expect(page.locator("ins")).to_have_text("<b>Say</b>")


def test_a_report_without_room_keeps_the_failures_and_says_what_it_left_out(project, visit, monkeypatch):
    cases = numbered_cases(80)
    answers = [{"id": case["id"], "output": case["expected"]} for case in cases]
    answers[-1]["output"] = "start " + "long " * 20_000 + "end"
    project.write("answers.jsonl", answers)
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, checks=SAME)
    monkeypatch.setattr(html, "MOST_ANSWERS", 5)
    monkeypatch.setattr(html, "MOST_CELLS", 60)
    stored = project.run().stored
    show = f"assay show {stored.plan.run_id[:8]}"

    page = visit(written(project, stored))

    expect(page.locator("h1")).to_contain_text("nothing passed or failed: 98.8%")
    page.get_by_role("link", name="All cases").click()
    expect(page.locator(".caution")).to_contain_text(["worst 60 of 80 cases are listed", "text of the worst 5 of 80"])
    page.get_by_role("button", name="Next").click()
    expect(page.get_by_role("status")).to_have_text("51–60 of 60")
    page.go_back()
    page.locator(".worst a").click()
    expect(page.locator(".case .command")).to_have_text(f"{show} c0079")
    text = page.locator(".output").text_content()
    assert text.startswith("start") and text.endswith("end") and "characters left out" in text and len(text) < 21_000
    page.evaluate("location.hash = 'case=c0078'")
    expect(page.locator(".case .command")).to_have_text(f"{show} c0078")


@pytest.mark.slow
def test_each_figure_of_eight_systems_leads_to_exactly_its_cases(project, visit):
    cases = [
        case | {"tags": "even" if n % 2 == 0 else "odd", "relevant": "p"} for n, case in enumerate(numbered_cases(24))
    ]

    def record(wrong):
        for k in range(8):
            answers = [
                {
                    "id": case["id"],
                    "cost": 0.001 * 60 ** (k / 7),
                    "context": [{"id": "p" if n % 3 else "x", "text": "t"}],
                }
                | {"output": f"no, says s{k}" if n in wrong(k) else case["expected"] + "!" * (n == 20)}
                for n, case in enumerate(cases)
            ]
            project.write(f"s{k}.jsonl", answers)

    record(lambda k: ())
    checks = {"has": {"type": "contains"}, "calm": {"type": "contains", "value": "!", "negate": True, "literal": True}}
    systems = {f"s{k}": {"recorded": f"s{k}.jsonl"} for k in range(8)}
    project.eval(cases, systems=systems, checks=checks, gate={"has": {"min": 0.8}})
    project.pin()
    record(lambda k: range(6, 18) if k == 7 else range(k // 3))
    path = written(project, project.run().stored)
    page = visit(path)

    def ids_behind(link):
        link.click()
        expect(page.get_by_role("status")).to_contain_text(" of ")
        page.reload()
        expect(page.get_by_role("status")).to_contain_text(" of ")
        ids, text = (
            sorted(int(each[1:]) for each in page.locator(".grid .id").all_inner_texts()),
            page.inner_text(".grid"),
        )
        assert "says s6" not in text and "s6 ·" not in text
        page.go_back()
        return ids

    broken, scores = list(range(6, 18)), page.locator("#scores .card", has_text="Failed")
    assert ids_behind(page.locator("#failures li", has_text="has is 50%").get_by_role("link")) == broken
    assert ids_behind(page.get_by_role("link", name="12 broke")) == broken
    assert ids_behind(scores.locator("tr", has_text="calm").get_by_role("link").first) == [20]
    assert ids_behind(scores.locator("tr", has_text="odd").get_by_role("link", name="cases")) == broken[1::2]
    page.get_by_text("further finding").click()
    diagnosis = page.locator("#findings li", has_text="s7: why answers failed")
    assert ids_behind(diagnosis.get_by_role("link", name="never retrieved")) == [6, 9, 12, 15]

    for shown in (page, visit(path, **PHONE)):
        expect(shown.locator(".systems li")).to_have_count(8)
        marks = shown.get_by_label("Pass rate against cost per case").locator("circle")
        expect(marks).to_have_count(8)
        spots = marks.evaluate_all(
            "all => all.map(c => [c.cx.baseVal.value, c.cy.baseVal.value, getComputedStyle(c).fill])"
        )
        assert len({fill for *_, fill in spots}) == 8 and fits(shown)
        assert min(math.dist(a[:2], b[:2]) for a, b in combinations(spots, 2)) >= 17


def test_a_long_conversation_keeps_its_end_and_a_wrong_call_has_one_mark(project, visit):
    call = {"id": "1", "type": "function", "function": {"name": "book", "arguments": '{"day": 2}'}}
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"message {n}"} for n in range(58)]
    messages += [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "booked"},
    ]
    project.write("answers.jsonl", [{"id": "c", "messages": [*messages, {"role": "assistant", "content": "the end"}]}])
    cases = [{"id": "c", "input": "message 0", "expected_tools": [{"name": "book", "arguments": {"day": 1}}]}]
    checks = {"calls": {"type": "tools", "allow_extra": True}}
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, checks=checks)
    page = visit(written(project, project.run().stored), "#case=c")
    page.get_by_text("Conversation and tools (60 steps)").click()
    expect(page.locator(".conversation li").last).to_contain_text("the end")
    expect(page.locator(".call")).to_contain_text("→ booked")
    expect(page.locator(".gap")).to_have_text("… 10 left out here …")
    expect(page.locator(".checklist .badge")).to_have_text(["✕"])


@pytest.mark.slow
def test_the_evidence_page_is_whole_on_paper_in_the_dark_and_on_a_phone(project, endpoint, visit):
    project.eval(numbered_cases(3), systems={"app": endpoint.model()}, checks=SAME, gate={"pass_rate": {"min": 0.5}})
    project.run()
    project.change(gate={"pass_rate": {"min": 0.6}})
    project.run()
    project.cli("evidence", "eval.yaml", "--output", "e.zip", code=0)
    shutil.unpack_archive(project.folder / "e.zip", project.folder / "e")
    phone = visit(project.folder / "e/index.html", color_scheme="dark", **PHONE)
    expect(phone.locator(".glance .pass").first).to_be_in_viewport()
    overflows = "[...document.querySelectorAll('.scrolls')].some(each => each.scrollWidth > each.clientWidth)"
    assert fits(phone) and not phone.evaluate(overflows)
    assert phone.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 28)"
    # The width of A4 within its margins.
    paper = visit(project.folder / "e/index.html", viewport={"width": 688, "height": 1000})
    paper.emulate_media(media="print")
    assert fits(paper) and not paper.evaluate(overflows) and "Changed or dropped" in paper.inner_text("main")


@pytest.mark.slow
def test_a_report_of_100_000_answers_is_small_and_opens(project, visit):
    cases = numbered_cases(100_000)
    answers = [{"id": case["id"], "output": case["expected"] if n % 50 else "?"} for n, case in enumerate(cases)]
    project.write("answers.jsonl", answers)
    project.eval(cases, systems={"app": {"recorded": "answers.jsonl"}}, checks=SAME)

    path = written(project, project.run().stored)

    assert path.stat().st_size < 10_000_000
    page = visit(path, "#view=cases&show=failed")
    expect(page.get_by_role("status")).to_have_text("1–50 of 2,000")


@given(st.lists(st.integers(0, 5000), max_size=30), st.integers(0, 20_000))
def test_texts_are_cut_only_when_they_do_not_fit(lengths, room):
    texts = ["x" * length for length in lengths]

    kept, is_cut = fitted({"texts": texts}, room)

    assert json.dumps(kept["texts"]).count("x") <= room + SHORTEST_CUT * len(texts)
    assert is_cut == (kept["texts"] != texts) and not (is_cut and sum(lengths) <= room)


@pytest.mark.slow
def test_long_answers_take_flat_memory_and_their_report_opens(project, endpoint, visit):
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
    expect(visit(project.folder / "report.html", "#view=cases").get_by_role("status")).to_have_text("1–50 of 5,000")
