"""The main paths through the app, in Chromium and in Firefox."""

import json
import shutil

import pytest
from playwright.sync_api import expect

from tests.support.app import PHONE, Served, at, fits
from tests.support.judging import QUESTION
from tests.support.project import numbered_cases


@pytest.fixture
def history(project, endpoint):
    """Three runs, of which the last has a new prompt and is a monitor's, and a log with a leak and a correction."""
    judge = endpoint.model("j", criteria={"polite": QUESTION}, calibration={"required": False})
    checks = {
        "same": {"type": "equals"},
        "leak": {"type": "contains", "value": "INTERNAL", "negate": True, "role": "boundary"},
    }
    more = {"gate": {"pass_rate": {"min": 0.9}}, "monitor": {"logs": "log.jsonl"}}
    project.eval(
        numbered_cases(12, plan="basic"), systems={"app": endpoint.model()}, checks=checks, judge=judge, **more
    )
    rows = [{"id": f"r{n}", "input": f"question {n}", "output": "fine"} for n in range(9)]
    project.write(
        "log.jsonl", [*rows, {"id": "odd", "input": "<b>When?</b>", "output": "INTERNAL", "correction": "At 9"}]
    )
    project.run()
    project.pin()
    project.change(systems={"app": endpoint.model(prompt="{{ input }}{% if '1' in input %} or so{% endif %}")})
    project.cli("monitor", "eval.yaml", code=1)
    with Served(project) as app:
        yield app


@pytest.mark.slow
def test_from_the_glance_to_an_answer_an_alert_and_a_new_case(history, visit):
    page = visit(history.url)
    expect(page.locator(".glance")).to_contain_text("Failed")
    expect(page.locator(".glance")).to_contain_text("Judge is unchecked")
    page.get_by_role("link", name="eval", exact=True).press("Enter")
    expect(page.get_by_label("pass_rate over time")).to_contain_text("prompt changed")
    assert page.get_by_label("pass_rate over time").locator("polyline.limit, polygon.band, circle.missed").count() == 3
    alert = page.locator(".alert", has_text="A real answer crossed a boundary")
    alert.get_by_label("Note").fill("Rolled back")
    alert.get_by_role("button", name="Acknowledge").click()
    expect(alert).to_contain_text("tester")
    alert.get_by_role("link", name="See the requests").click()
    expect(page.get_by_role("status")).to_have_text("1–1 of 1")
    page.locator(".grid a").click()
    expect(page.get_by_label("The right answer")).to_have_value("At 9")
    page.get_by_label("plan, which every case has").fill("pro")
    page.get_by_role("button", name="Add to the cases").click()
    expect(page.get_by_role("status")).to_contain_text("Added")
    added = json.loads((history.project.folder / "cases.jsonl").read_text().splitlines()[-1])
    assert (added["input"], added["expected"], added["plan"]) == ("<b>When?</b>", "At 9", "pro")

    page.get_by_role("link", name="eval", exact=True).click()
    page.get_by_role("link", name="Compare").click()
    page.get_by_role("link", name="3 broke").click()
    expect(page.get_by_role("status")).to_have_text("1–3 of 3")
    page.reload()
    page.get_by_role("link", name="c0010").click()
    expect(page.locator("ins")).to_have_text("or so")
    expect(page.locator("#history tbody .badge")).to_have_text(["✕ fail", "✓ pass", "✓ pass"])

    run = history.client(history.url).get("evals")[0]["latest"]["run_id"]
    places = [{}, {"eval": "eval"}, {"run": run}, {"run": run, "view": "cases"}, {"run": run, "case": "c0001"}]
    places += [{"view": name, "eval": "eval", "of": "logs"} for name in ("compare", "traffic", "label")]
    for place in places:
        phone = visit(history.url, at(**place), **PHONE)
        expect(phone.locator("h1")).not_to_contain_text("be shown")
        assert fits(phone), place


@pytest.mark.slow
def test_the_main_paths_in_firefox(history, monkeypatch):
    firefox, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (firefox and driver):
        pytest.skip("firefox and geckodriver are not on PATH")
    from selenium import webdriver
    from selenium.common.exceptions import WebDriverException
    from selenium.webdriver.support.wait import WebDriverWait

    monkeypatch.setenv("SE_OFFLINE", "true")
    options = webdriver.FirefoxOptions()
    options.binary_location = firefox
    options.add_argument("-headless")
    # All but loopback goes to a port where nothing listens.
    for name, value in {"type": 1, "http": "127.0.0.1", "http_port": 9, "ssl": "127.0.0.1", "ssl_port": 9}.items():
        options.set_preference(f"network.proxy.{name}", value)
    history.project.cli("report", "-o", "report.html", code=0)
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        until = WebDriverWait(browser, 30, ignored_exceptions=[WebDriverException]).until

        def follow(*texts):
            for text in texts:
                until(lambda _, text=text: browser.find_element("partial link text", text).click() or True)

        def sees(selector, text):
            until(lambda _: text in browser.find_element("css selector", selector).text)

        browser.set_window_size(1300, 1000)
        browser.get(history.url)
        follow("eval")
        sees("#trend svg", "prompt changed")
        follow("Open this run", "See the 3 cases", "c0010")
        sees("ins", "or so")
        follow("Run", "Compare")
        sees("main", "3 broke, 0 fixed")
        follow("eval", "Label real answers")
        sees(".questions h3", "Answer 1")
        until(
            lambda _: (
                webdriver.ActionChains(browser).send_keys("y").pause(0.3).perform()
                or "Answer 1 " not in browser.page_source
            )
        )
        assert history.project.table("labels")["verdict"].all()
        browser.get((history.project.folder / "report.html").as_uri())
        follow("See the 3 cases", "c0010")
        sees("ins", "or so")
