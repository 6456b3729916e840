"""Labelling in a browser, as people really do it."""

import signal

import pytest
from playwright.sync_api import expect

from tests.evals.cases.test_attachments import IMAGE
from tests.support.app import PHONE, Served, at, fits
from tests.support.judging import change_judge, in_open_half, judged_eval, label_rows

# Longer than the page takes a label for one that was meant for the answer before.
READING = 500
SEVEN = {f"q{n}": f"Does the answer meet the rather long and wordy requirement number {n}?" for n in range(7)}


def answer(page, number, *keys):
    expect(page.locator(".questions h3")).to_contain_text(f" {number} of")
    page.wait_for_timeout(READING)
    for key in keys:
        page.keyboard.press(key)


def said(project):
    return project.table("labels").sort("at").select("criterion", "verdict").rows()


@pytest.mark.slow
def test_no_label_lands_on_what_is_not_in_view_or_was_not_meant(project, endpoint, visit):
    judged_eval(project, endpoint, 3, criteria=SEVEN)
    project.run()
    with Served(project, "review", "latest") as app:
        page = visit(app.url, viewport={"width": 1100, "height": 600})
        answer(page, 1, *"yyyyyy")
        page.get_by_role("button", name="No").last.dblclick(delay=60)
        expect(page.get_by_role("status")).to_have_text("1 of 3 done · All saved")
        expect(page.locator(".question.current")).to_contain_text("number 0")
        expect(page.locator(".question.current")).to_be_in_viewport(ratio=1)
        answer(page, 2)
        page.locator(".rows").evaluate("rows => rows.scrollTo(0, 5000)")
        page.keyboard.press("y")
        expect(page.locator(".question.current")).to_be_in_viewport(ratio=0.9)
        assert len(said(project)) == 7
        page.keyboard.press("ArrowLeft")
        answer(page, 1, "n", "y")
        expect(page.get_by_role("status")).to_contain_text("All saved")
    assert said(project)[6:] == [("q6", False), ("q0", False), ("q1", True)]


@pytest.mark.slow
def test_labelling_stops_while_the_server_hangs_or_is_gone_and_goes_on_after(project, endpoint, visit):
    endpoint.reply = lambda call: "\n\n".join([call.text] * 80)
    judged_eval(project, endpoint, 3)
    project.run()
    app = Served(project, "review", "latest", "--by", "Kim")
    with app:
        page = visit(app.url, **PHONE)
        answer(page, 1)
        page.get_by_role("button", name="Yes").click()
        answer(page, 2)
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_role("status")).to_have_text("0 of 3 done · All saved")
        answer(page, 1)
        app.process.send_signal(signal.SIGSTOP)
        page.get_by_role("button", name="No").click()
        expect(page.get_by_role("alert")).to_contain_text("Not saved", timeout=20_000)
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        assert fits(page) and page.evaluate("scrollY") > 2000
    for key in ("y", "ArrowRight", "y", "y"):
        page.keyboard.press(key)
    expect(page.locator(".questions h3")).to_have_text("Answer 1 of 3")
    with app:
        expect(page.get_by_role("status")).to_have_text("1 of 3 done · All saved", timeout=20_000)
        (project.folder / ".assay/drafts").rename(project.folder / "drafts")
        project.write(".assay/drafts", "in the way")
        answer(page, 2)
        page.get_by_role("button", name="Yes").click()
        expect(page.get_by_role("alert")).to_contain_text("can't be used")
        assert "1 label could NOT be saved" in app.stop()
    assert said(project) == [("polite", True), ("polite", None), ("polite", False)]


@pytest.mark.slow
def test_earlier_work_shows_and_a_second_person_shares_some_answers(project, endpoint, visit):
    judged_eval(project, endpoint, 80)
    run = {"run": project.run().run_id}
    with Served(project, "review", "latest", "--by", "Kim", "--count", 40) as app:
        kim = app.client(app.url)
        items = kim.get("review", **run, count=40)["items"]
        for item in items:
            assert kim.label(run, "Kim", item, "BAD" not in item["answers"][0]["output"]) == 200
        page, ola = visit(app.url), app.client(app.invite("Ola", "--label"))
        expect(page.get_by_role("status")).to_have_text("40 of 40 done · All saved")
        shared = {item["ref"] for item in items} & {item["ref"] for item in ola.get("review", **run)["items"]}
        assert len(shared) == 15

        page.get_by_role("link", name="Label more").click()
        other_tab = visit(app.url.partition("#")[0], "#" + page.url.partition("#")[2], beside=page)
        answer(other_tab, 41)
        answer(page, 41, "n")
        expect(other_tab.locator("[aria-pressed=true]")).to_contain_text("No")
        page.keyboard.press("Backspace")
        expect(other_tab.locator("[aria-pressed=true]")).to_have_count(0)

        resumed = project.run(resume=True)
        assert resumed.summary.judge.state == "calibrated"
        page = visit(app.url.partition("#")[0], at(view="label", run=resumed.run_id), beside=page)
        expect(page.locator("main")).to_contain_text("40 answers that you have labelled before")
        expect(page.locator(".question")).to_contain_text("You, earlier")


@pytest.mark.slow
def test_an_answer_is_readable_with_all_that_it_rests_on(project, endpoint, visit):
    project.write("a.png", IMAGE)
    text = "## Fees\n\n| Plan | Fee |\n|---|---|\n| Pro | 2*3*4 [s5] |\n\n"
    text += "![x](http://other.test/x.png) <b>raw</b> [go](javascript:x)"
    sources = [{"id": f"s{n}", "text": f"Source {n}. " * 40} for n in range(8)]
    project.write("answers.jsonl", [{"id": "c", "output": text, "context": sources}])
    scale = {"helpful": {"type": "scale", "question": "How helpful is it on this plan?", "min": 4}}
    judged_eval(
        project, endpoint, [{"id": "c", "input": "Fees?", "plan": "Gold", "attachments": "a.png"}], criteria=scale
    )
    project.change(systems={"app": {"recorded": "answers.jsonl"}})
    project.run()
    with Served(project, "review", "latest") as app:
        page = visit(app.url)
        expect(page.locator(".output td")).to_have_text(["Pro", "2*3*4 [s5]"])
        expect(page.locator(".output .markdown")).to_contain_text("<b>raw</b>")
        assert page.locator(".output img, .output b, .output a").count() == 0
        assert page.get_by_alt_text("a.png").evaluate("image => image.decode().then(() => image.naturalWidth)") == 500
        expect(page.locator(".material dd")).to_have_text("Gold")
        expect(page.locator(".answer")).to_contain_text("8 sources, 1 cited")
        expect(page.locator(".cited .speaker")).to_have_text("s5cited")
        answer(page, 1, "End")
        expect(page.locator(".sources li").last).to_be_in_viewport()
        page.keyboard.type("y7wonly 1 step\n2")
        expect(page.get_by_text("Your labels are saved")).to_be_visible()
    assert project.table("label_details").select("grade", "note").rows() == [(2, "only 1 step")]


@pytest.mark.slow
def test_pairs_that_people_label_calibrate_the_pairwise_judge(project, endpoint, visit):
    judged_eval(project, endpoint, 4, calibration={"required": False})
    project.change(systems={"a": endpoint.model(), "b": endpoint.model(prompt="Dear customer: {{ input }}")})
    run = project.run().run_id
    with Served(project) as app:
        page = visit(app.url, at(view="compare", eval="eval"))
        page.get_by_role("link", name="Say which answers are better").click()
        for number, key in enumerate("1231", 1):
            answer(page, number, key)
        expect(page.get_by_text("Your labels are saved")).to_be_visible()
    assert project.table("pair_labels").sort("at")["winner"].to_list() == ["a", "b", "tie", "a"] and run in page.url
    assert "2 yes and 1 no" in project.cli("calibrate", "eval.yaml", "--pairwise").out


@pytest.mark.slow
def test_labels_that_are_bent_towards_the_judge_earn_it_no_trust(project, endpoint):
    labels = label_rows(60)
    wrong = [
        row | {"polite": not row["polite"]} if in_open_half(row) or n % 5 == 0 else row for n, row in enumerate(labels)
    ]
    judged_eval(project, endpoint, labels=wrong)
    change_judge(project, calibration={"min_kappa": 0.7})
    project.run()
    place = {"eval": "eval", "of": "disagreements"}
    with Served(project) as app:
        client = app.client(app.url)
        items = client.get("review", **place)["items"]
        assert {item["answers"][0]["output"] for item in items} == {
            row["output"] for row in labels if in_open_half(row)
        }
        for item in items:
            assert client.label(place, "tester", item, item["questions"][0]["earlier"][-1][1]) == 200
    measured = project.cli("calibrate", "eval.yaml", "--json", code=1).json["criteria"]["polite"]
    assert measured["tuned_to"] == len(items)


@pytest.mark.slow
def test_three_people_lose_no_saved_label_when_the_server_is_killed(project, endpoint, visit):
    judged_eval(project, endpoint, 30, calibration={"required": False})
    place, app = at(view="label", run=project.run().run_id), Served(project)
    links = {name: app.invite(name, "--label") for name in ("Kim", "Ola", "Ida")}

    def press_on(rounds):
        for _ in range(rounds):
            for page in pages.values():
                page.keyboard.press("y")
            page.wait_for_timeout(170)

    def shown():
        return {name: int(page.get_by_role("status").inner_text().split()[0]) for name, page in pages.items()}

    def stored():
        return dict(project.table("labels").unique(["by", "answer_key"])["by"].value_counts().rows())

    for life in range(4):
        with app:
            if not life:
                pages = {name: visit(link, place) for name, link in links.items()}
            press_on(18 + life)
        press_on(4)
        assert all(0 < count <= stored()[name] for name, count in shown().items())
    with app:
        for page in pages.values():
            expect(page.get_by_role("status")).to_contain_text("All saved", timeout=20_000)
    print("shown as saved", shown(), "stored", stored())
    assert shown() == stored() and min(shown().values()) > 8


@pytest.mark.slow
def test_a_note_goes_with_the_question_just_answered_and_is_never_lost_in_silence(project, endpoint, visit):
    judged_eval(project, endpoint, 3, criteria={name: SEVEN[name] for name in ("q0", "q1")})
    project.run()
    with Served(project, "review", "latest") as app:
        page, status = (page := visit(app.url)), page.get_by_role("status")
        answer(page, 1, *"nwrude")
        expect(status).to_contain_text("All saved")
        assert project.table("label_details").select("criterion", "note").rows() == [("q0", "rude")]
        page.get_by_label("Note").last.fill("unsure")
        page.get_by_role("button", name="Next").click()
        expect(status).to_contain_text("1 note not saved yet")
        page.get_by_role("button", name="Back").click()
        answer(page, 1, "y")
        expect(status).to_have_text("1 of 3 done · All saved")
    assert ("q1", "unsure") in project.table("label_details").select("criterion", "note").rows()
