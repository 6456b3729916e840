import json
import shutil
import signal
import urllib.request
from contextlib import contextmanager
from urllib.error import HTTPError

import pytest

from tests.evals.cases.test_attachments import IMAGE
from tests.support.judging import judged_cases, judged_eval

MARKUP = "<img src=x onerror=\"document.title='ran'\"> <b>bold</b>"


@contextmanager
def reviewing(project, *arguments, stop=signal.SIGINT):
    """Gives the page's address."""
    process = project.start("review", "latest", "--json", *arguments)
    try:
        yield json.loads(process.stdout.read())["url"]
    finally:
        process.send_signal(stop)
        process.communicate(timeout=30)
    assert process.returncode == (-stop if stop == signal.SIGKILL else 0)


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    @contextmanager
    def opened():
        with sync_playwright() as playwright:
            yield playwright.chromium.launch(executable_path=chromium).new_page()

    return opened


def test_labels_given_by_keyboard_survive_a_restart(project, endpoint, page):
    cases = [case | {"input": f"{case['input']} {MARKUP}"} for case in judged_cases(4)]
    judged_eval(project, endpoint, cases, criteria={"polite": "Is it polite?", "clear": "Is it clear?"})
    project.run()
    with page() as tab:
        with reviewing(project, "--by", "Kim", stop=signal.SIGKILL) as url:
            tab.goto(url)
            tab.get_by_text("Answer 1 of 4").wait_for()
            first = tab.inner_text("#answer")
            assert MARKUP in first and tab.locator("main img, main b").count() == 0
            for key in ("y", "n", "y", "y", "Backspace", "n", "n", "N", "ArrowLeft", "ArrowDown", "y"):
                tab.keyboard.press(key)
            tab.get_by_text("All saved").wait_for()
        tab.keyboard.press("n")
        tab.get_by_text("Not saved: your last label.").wait_for()
        tab.on("dialog", lambda dialog: dialog.accept())
        with reviewing(project, "--by", "Kim") as url:
            tab.goto(url)
            tab.get_by_text("Answer 4 of 4").wait_for()
            found = []
            for _ in range(3):
                tab.keyboard.press("ArrowLeft")
                found.insert(0, tab.locator("[aria-pressed=true]").evaluate_all("all => all.map(b => b.className)"))
            assert found == [["yes", "no"], ["yes", "no"], ["no", "yes"]]
            assert tab.inner_text("#answer") == first
    labels = project.table("labels")
    assert labels.select("by", "sampling").unique().rows() == [("Kim", "needed")]
    assert labels["at"].n_unique() == labels.height == 9


def test_only_the_page_itself_may_read_and_write(project, endpoint):
    judged_eval(project, endpoint, calibration={"required": False})
    project.run()

    def status(url, body=None, **headers):
        request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
        try:
            return urllib.request.urlopen(request).status
        except HTTPError as error:
            return error.code

    with reviewing(project) as url:
        origin = url.rsplit("/", 2)[0]
        served = urllib.request.urlopen(url + "answers").read().decode()
        assert "app" not in served and "because" not in served
        label = {"key": json.loads(served)["answers"][0]["key"], "criterion": "polite", "verdict": True}
        assert [status(f"{origin}/"), status(f"{origin}/wrong/answers"), status(url, Host="other.test")] == [403] * 3
        assert [status(url + "labels", label), status(url + "labels", label, Origin="http://other.test")] == [403] * 2
        assert status(url + "labels", label | {"verdict": "yes"}, Origin=origin) == 400
        assert status(url + "labels", label, Origin=origin) == 204
    assert project.table("labels").select("by", "sampling").rows() == [("tester", "random")]


def test_a_grade_and_a_note_are_given_by_keyboard(project, endpoint, page):
    judged_eval(project, endpoint, 2, criteria={"helpful": {"type": "scale", "question": "How helpful?", "min": 4}})
    project.run()
    with page() as tab, reviewing(project) as url:
        tab.goto(url)
        tab.get_by_text("Answer 1 of 2").wait_for()
        tab.keyboard.type("y7wonly 1 step\n")
        tab.keyboard.press("2")
        tab.get_by_text("Answer 2 of 2").wait_for()
        tab.get_by_role("button", name="5", exact=True).click()
        tab.get_by_text("Your labels are saved").wait_for()
    assert project.table("label_details").sort("at").select("grade", "note").rows() == [(2, "only 1 step"), (5, "")]
    assert project.table("labels").sort("at")["verdict"].to_list() == [False, True]


def test_the_reviewer_and_the_report_show_an_image(project, endpoint, page):
    project.write("a.png", IMAGE)
    judged_eval(project, endpoint, [{"id": "c", "input": "Read it", "attachments": "a.png"}])
    endpoint.reply = lambda call: "Seen"
    project.run()
    (project.folder / "a.png").unlink()
    project.cli("report", "latest", "--output", "r.html")
    with page() as tab, reviewing(project) as url:
        for address in (url, f"{(project.folder / 'r.html').as_uri()}#case=c"):
            tab.goto(address)
            assert (
                tab.get_by_alt_text("a.png").evaluate("image => image.decode().then(() => image.naturalWidth)") == 500
            )
