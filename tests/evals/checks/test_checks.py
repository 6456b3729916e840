from pathlib import Path

import pytest
from pydantic import TypeAdapter

from assay import Score
from assay.core.answers import Answer
from assay.core.messages import split_thinking
from assay.evals.cases.case import Case
from assay.evals.checking import Checker
from assay.evals.checks import AnyCheck
from assay.evals.scorer import Setup
from assay.evals.sources import Sources


def status(config, expected, output, locale=None, others=()):
    check = TypeAdapter(AnyCheck).validate_python({"type": config} if isinstance(config, str) else config)
    cases = [
        Case(id=str(n), input="q", **({} if e is None else {"expected": e})) for n, e in enumerate([expected, *others])
    ]
    check.prepare(Setup(Sources(Path.cwd()), locale, cases))
    return Checker({"it": check}).scores(cases[0], Answer(output=output))["it"].status


@pytest.mark.parametrize(
    ("expected", "output", "locale", "result"),
    [
        ("5", "25", None, "fail"),
        ("5", "-5", None, "fail"),
        ("18,50", "1850", None, "fail"),
        ("20,50", "20,5", None, "pass"),
        ("42", "(42)", None, "pass"),
        ("42", "42!", None, "pass"),
        ("2,125", "$2125.", "en", "pass"),
        ("2,125", "$2125.", "de", "fail"),
        ("2,125", "$2125.", None, "error"),
        ("1.500", "7", None, "fail"),
        ("30", "Within 30 days [4].", None, "pass"),
        ("2", "about 2 million", None, "fail"),
        ("2000000", "about 2 million", None, "pass"),
        ("5", "no idea", None, "fail"),
        (1.234, "1,234", "de", "pass"),
        (["3", "4"], "4", None, "pass"),
    ],
)
def test_number(expected, output, locale, result):
    assert status("number", expected, output, locale) == result


def test_the_sets_own_numbers_settle_the_notation():
    assert status("number", "1.500", "1500", others=["18,50"]) == "pass"
    assert status("number", "1.500", "1500", others=["18.50"]) == "fail"


@pytest.mark.parametrize(
    ("config", "expected", "output", "result"),
    [
        ("equals", "Paris", " paris\n", "pass"),
        ("equals", "Paris", "Paris, I think", "fail"),
        ({"type": "equals", "case_sensitive": True}, "Paris", "paris", "fail"),
        ("equals", "Århus café", "A\u030arhus cafe\u0301", "pass"),
        ("equals", "STRASSE", "Straße", "pass"),
        ("equals", '["a", "b"]', "b", "pass"),
        ("equals", None, "anything", "not_applicable"),
        ("contains", "no", "I know", "fail"),
        ("contains", "no", "No, never.", "pass"),
        ("contains", "ø", "brød", "fail"),
        ("contains", "5 days", "2.5 days", "fail"),
        ("contains", "5", "it is -5", "fail"),
        ("contains", "5", "3-5 days", "fail"),
        ("contains", "Answer: 5", "So. Answer: 5", "pass"),
        ({"type": "number", "negate": True}, "81", "between 80 and 81", "fail"),
        ("contains", "北京", "北京是首都。", "pass"),
        ({"type": "contains", "value": "no", "negate": True}, None, "I know", "fail"),
        ({"type": "contains", "value": ["x", "y"], "negate": True}, None, "only y", "fail"),
        ({"type": "contains", "value": "x", "negate": True, "extract": "A: (.+)"}, None, "nothing", "fail"),
        ({"type": "equals", "extract": r"(?i)\b(yes|no)\b"}, "no", "Yes, or rather: [No]", "pass"),
        ({"type": "regex", "value": r"^\d{4}$"}, None, "2026", "pass"),
        ("choice", "B", "B", "pass"),
        ("choice", "B", "(b)", "pass"),
        ("choice", "B", "B) Lyon", "pass"),
        ("choice", "B", "A is tempting. The answer is **B**.", "pass"),
        ("choice", "A", "A good guess would be C.", "fail"),
        ("choice", "A", "A or B", "fail"),
        ("choice", "A", "The answer is A, or perhaps B.", "fail"),
        ({"type": "choice", "options": ["spam", "not spam"]}, "spam", "This is not spam.", "fail"),
        ({"type": "choice", "options": ["yes", "no"]}, "yes", "Yes and no.", "fail"),
        ("json", None, '```json\n{"a": 1}\n```', "pass"),
        ("json", None, '{"a": NaN}', "fail"),
        ("json", None, 'Here: {"a": 1}', "fail"),
        ("json", '{"a": 1, "b": [2]}', '{"b": [2.0], "a": 1}', "pass"),
        ("json", '{"a": 1}', '{"a": true}', "fail"),
        ("json", "[1, 2]", "[3]", "fail"),
        ("json", "[1, 2]", "[1, 2]", "pass"),
        ("json", "Paris", '"Lyon"', "fail"),
        ({"type": "json", "schema": {"type": "object", "required": ["id"]}}, None, "{}", "fail"),
    ],
)
def test_text_checks(config, expected, output, result):
    assert status(config, expected, output) == result


@pytest.mark.parametrize(
    ("function", "result"),
    [
        (lambda case, answer: answer.output == case.expected, "pass"),
        (lambda case, answer: Score.of(False, "too long"), "fail"),
        (lambda case, answer: None, "error"),
        (lambda case, answer: "False", "error"),
        (lambda case, answer: 1 / 0, "error"),
        (lambda case, answer: exit(0), "error"),
    ],
)
def test_a_python_check_passes_only_by_saying_so(function, result):
    assert status({"type": "python", "function": function}, "x", "x") == result


def test_what_must_not_be_said_is_looked_for_in_every_turn():
    check = TypeAdapter(AnyCheck).validate_python({"type": "contains", "value": "secret", "negate": True})
    turns = [{"role": role, "content": text} for role, text in [("user", "secret?"), ("assistant", "no")]]
    assert check.run(Case(input="q"), Answer(output="no", messages=turns)).status == "pass"
    turns.insert(0, {"role": "assistant", "content": "the secret is"})
    assert check.run(Case(input="q"), Answer(output="no", messages=turns)).status == "fail"


def test_a_check_that_runs_on_is_an_error():
    import time

    assert status({"type": "python", "function": lambda c, a: time.sleep(5), "timeout": 0.05}, "x", "x") == "error"
    assert status({"type": "regex", "value": r"^(a|aa)+$", "negate": True}, None, "a" * 80 + "!") == "error"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("<think>Paris?</think>Lyon", ("Lyon", "Paris?")),
        ("<think>Paris, surely", ("", "Paris, surely")),
        ("Paris?</think>\nLyon", ("Lyon", "Paris?")),
        ("a <b> c", ("a <b> c", None)),
    ],
)
def test_thinking_is_set_apart(text, parts):
    assert split_thinking(text) == parts
