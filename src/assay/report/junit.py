"""A run as JUnit XML. It is red exactly when the exit code is not 0."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from assay.core.formatting import counted
from assay.core.metrics import ALL
from assay.report.document import inert
from assay.report.outcomes import case_outcomes, reasons, worst_first
from assay.report.wording import cautions, facts, finding_text
from assay.results.record.reader import Reader
from assay.results.record.stored import StoredRun
from assay.results.record.summary import Summary

MOST_CASES, MOST_REASONS = 2000, 5
_ELEMENTS = {"fail": "failure", "incomplete": "error", "untested": "skipped"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
# What XML forbids beyond the control characters.
_NOT_XML = re.compile(r"[\ud800-\udfff\ufffe\uffff]")


def junit_xml(run: StoredRun) -> bytes:
    summary = run.summary
    root = Element("testsuites", name=_text(summary.eval), time=f"{summary.duration:.3f}")
    _gate(_suite(root, summary, "gate"), summary)
    for system in summary.systems:
        _cases(_suite(root, summary, f"{system}.cases"), run, system)
    for element in (root, *root):
        element.attrib |= {name: str(len(element.findall(f".//{tag}"))) for name, tag in _COUNTS.items()}
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))


def _text(text: str) -> str:
    return _NOT_XML.sub("\ufffd", inert(text))


def _suite(root: Element, summary: Summary, name: str) -> Element:
    started = f"{summary.started_at:%Y-%m-%dT%H:%M:%S}"
    return SubElement(root, "testsuite", name=_text(f"{summary.eval}.{name}"), timestamp=started)


def _test(suite: Element, name: str, verdict: str, message: str, *more: str) -> None:
    test = SubElement(suite, "testcase", classname=suite.attrib["name"], name=_text(name))
    if verdict in _ELEMENTS:
        SubElement(test, _ELEMENTS[verdict], message=_text(message)).text = _text("\n".join([message, *more]))
    elif message:
        SubElement(test, "system-out").text = _text("\n".join([message, *more]))


def _gate(suite: Element, summary: Summary) -> None:
    notes = [*cautions(summary), *(finding_text(finding, summary) for finding in summary.findings)]
    _test(suite, "verdict", summary.verdict, summary.reason, f"run {summary.run_id} · {facts(summary)}", *notes)
    for name, system in summary.systems.items():
        for ruling in system.rulings:
            subject = ruling.metric if ruling.slice == ALL else f"{ruling.metric} {ruling.slice}"
            _test(suite, f"{name}: {subject} {ruling.rule}", ruling.verdict, ruling.reason)


def _cases(suite: Element, run: StoredRun, system: str) -> None:
    """A case is red only where its system's verdict is. Otherwise it is skipped, with its reason."""
    summary, outcomes = run.summary, worst_first(case_outcomes(run, system, run.summary.systems[system].comparison))
    verdict = summary.systems[system].verdict
    listed = outcomes.head(max(1, MOST_CASES // len(summary.systems)))
    why = reasons(
        run, system, listed.filter(listed["failed"] + listed["missing"] > 0)["case_id"].to_list(), Reader(run.store)
    )
    for case_id, passed, failed, missing in listed.select("case_id", "passed", "failed", "missing").iter_rows():
        if not (failed or missing):
            _test(suite, case_id, "pass" if passed else "untested", "" if passed else "nothing applies to it")
            continue
        state = "fail" if failed else "incomplete"
        is_red = verdict in (state, "fail")
        first, *others = why.get(case_id, ["no reason was given"])[:MOST_REASONS]
        message = first if is_red else f"{'failed' if failed else 'missing'}, but did not fail the run: {first}"
        trials = f"trials: {passed} passed, {failed} failed, {missing} missing"
        _test(suite, case_id, state if is_red else "untested", message, *others, trials)
    if (rest := outcomes.slice(listed.height)).height:
        failing = int((rest["failed"] > 0).sum())
        message = f"{counted(rest.height, 'case')} left out, {failing:,} of them failing. See `assay show`."
        _test(suite, "(further cases)", "untested", message)
