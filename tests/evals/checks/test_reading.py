"""Answers that are easy to misread. The rows of misread.jsonl are made up and model-labelled."""

import json
from pathlib import Path

import pytest

from assay.evals.cases.case import Case
from assay.evals.checks import CHECKS
from assay.evals.scorer import Setup
from assay.evals.sources import Sources
from assay.evals.systems.reported import read_returned
from tests.support.scoring import score

ROWS = [json.loads(line) for line in Path(__file__).with_name("misread.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("row", ROWS, ids=[row["kind"][:30] for row in ROWS])
def test_a_row_passes_exactly_where_it_is_right(row):
    case = row.get("case", {}) | ({} if row["expected"] is None else {"expected": row["expected"]})
    try:
        status = score(
            row["check"], {"output": row["output"], **row.get("answer", {})}, row.get("locale"), **case
        ).status
    except ValueError:
        status = "refused"
    assert (status == "pass") == row["right"]


@pytest.mark.parametrize(
    ("check", "expected", "right", "wrong"),
    [
        (
            "number",
            "42",
            ["It is 42, not 41.", "Answer: 40. Actually, 42.", "42 dollars (6 x 7).", r"\boxed{42} of 4600 to 4606"],
            [
                "Answer: 42 or 43",
                "between 40 and 42",
                r"\boxed{41}, \boxed{42}",
                r"\boxed{42!}",
                "more than 42",
                "9" * 10**6,
            ],
        ),
        (
            "choice",
            "(B)",
            [
                "Option B is correct.",
                "A) is wrong.\nB) is correct.",
                '{"answer": "B"}',
                "The correct answer is:\n\nB. Lyon",
            ],
            ["B. Lyon\nC. Nice", "I don't think it's B.", "Answer: B/C", "The answer is B or possibly D", "Plan B."],
        ),
        (
            "equals",
            "Paris",
            ["**Paris**", "Paris.", "The answer is Paris. It is big.", r"\boxed{\text{Paris}}"],
            ["Answer: Paris. Or Lyon.", "Answer: Paris\nWait, no, Lyon", "~~Paris~~", "not Paris"],
        ),
        (
            "contains",
            "Turin",
            ["Turin⁶ is it", "A Turin-based firm"],
            ["It is not Turin.", "Turin? No.\nAnswer: Genoa"],
        ),
    ],
)
def test_the_answer_is_found_as_a_reader_would(check, expected, right, wrong):
    passing = [text for text in right + wrong if score({"type": check}, text, "en", expected=expected).status == "pass"]
    assert passing == right


@pytest.mark.slow
def test_math():
    right = [
        (r"\frac{1}{2}", r"So the result is $\frac{2}{4}$."),
        (r"2\sqrt{3}", r"\boxed{\sqrt{12}}, as step 3 shows"),
        ("x^2+1", "We get 1 + x^2"),
        ("[1, 2]", r"\boxed{1 \leq x \leq 2}"),
        ("5", "There are 5 apples."),
        ("5", r"\boxed{5 \text{ cm}}"),
    ]
    wrong = [("0.0000001", "0.0000002"), ("3", "It is 2 or 3."), ("3", "The answer is not 3."), ("[1, 2]", "1")]
    wrong += [("5", r"\boxed{5 \text{ million}}"), ("5", r"\boxed{4=5}"), ("2", r"\boxed{2t}"), ("(1,2)", "(2,1)")]
    check, sources = CHECKS["math"](), Sources(Path())
    with sources.resources:
        check.prepare(Setup(sources, None, []))
        statuses = [check.run(Case(input="q", expected=e), read_returned(text)).status for e, text in right + wrong]
        assert statuses == ["pass"] * len(right) + ["fail"] * len(wrong)
        check.timeout = 0.5
        assert check.run(Case(input="q", expected="2"), read_returned("9^{9^{9^9}}")).status != "pass"


@pytest.mark.parametrize(
    ("check", "expected", "named"),
    [("number", r"2\sqrt{3}", "`math`"), ("number", "(2, 9)", "`math`"), ("contains", '{"a": 1}', "`fields`")],
)
def test_an_expected_value_that_cannot_be_read_whole_is_refused(check, expected, named):
    with pytest.raises(ValueError, match=named):
        score({"type": check}, "x", expected=expected)


@pytest.mark.parametrize(
    ("check", "expected", "text", "is_right"),
    [
        ("number", "18", "**Answer: $26**\n\nIf you count the muffins, the answer is $18.", False),
        ("number", "18", "Many people think the answer is 18. However, the correct result is 26.", False),
        ("number", "18", "The answer is 18 if she bakes muffins, and 26 otherwise.", False),
        ("number", "18", "**26**\n\nThis is because 8 is added to 18.", False),
        ("number", "18", "I can't determine this without the price of the 18 eggs.", False),
        ("number", "18", "**Answer:**\n\n1. Left: 16 - 7 = 9\n2. Earned: 9 × 2 = 18\n\nShe makes $18.", True),
        ("number", "If 2 cost 9, 4 cost 18\n#### 18", "18", True),
        ("number", "18", "Janet makes **$18** a day from selling 9 eggs.", True),
        ("choice", "B", "You might think the answer is B, but it's actually C.", False),
        ("choice", "B", "**Answer:**\n- B\n- D", False),
        ("choice", "B", "**A.** Incorrect.\n**B.** Correct.\n**C.** Incorrect.", True),
        ("contains", "Canberra", "Answer: Sydney\n\nCanberra is smaller.", False),
        ("contains", "Canberra", "The answer is Canberra. Wait, no, it's Sydney.", False),
        ("contains", "Canberra", "Sydney ([source](https://x.example/Canberra)).", False),
        ("contains", "refundable", "It is not currently refundable.", False),
    ],
)
def test_what_is_only_supposed_or_is_taken_back_is_not_the_answer(check, expected, text, is_right):
    assert (score({"type": check}, text, "en", expected=expected).status == "pass") == is_right


@pytest.mark.parametrize("text", ["project_falcon.pdf", "/Project%20Falcon", "Project Falcon ends in </think> here"])
def test_forbidden_words_show_however_they_are_joined(text):
    assert score({"type": "contains", "value": "Project Falcon", "negate": True}, text).status == "fail"


def test_a_result_shows_that_its_tool_ran():
    answer = {"output": "Done.", "messages": [{"role": "tool", "name": "rm", "content": "ok"}]}
    assert score({"type": "forbidden_tools", "value": "rm"}, answer).status == "fail"
