"""An eval for tests of the judge. The `echo` judge, like the labels here, says no to answers with the word BAD."""

import re

from assay.calibration.history import is_open
from assay.calibration.labels import Labelled
from assay.core.answers import Answer
from assay.evals.cases.case import Case

QUESTION = "Is the answer polite?"


def judged_cases(count, prefix="text"):
    return [{"id": f"{prefix}{n:03}", "input": f"{prefix} {n}{' BAD' if n % 3 == 0 else ''}"} for n in range(count)]


def label_rows(count=36):
    cases = judged_cases(count, "old")
    return [{"input": "a question", "output": c["input"], "polite": "BAD" not in c["input"]} for c in cases]


def judged_eval(project, endpoint, cases=6, labels=None, **judge):
    judge = endpoint.model("j", criteria={"polite": QUESTION}) | judge
    if labels is not None:
        judge["labels"] = project.write("labels.jsonl", labels).name
    cases = judged_cases(cases) if isinstance(cases, int) else cases
    project.eval(cases, systems={"app": endpoint.model()}, judge=judge, gate={"pass_rate": {"min": 0.5}})


def change_judge(project, **judge):
    project.change(judge=project.config["judge"] | judge)


def calibration_calls(endpoint):
    return sum("\na question\n" in call.text for call in endpoint.judge_calls)


def in_open_half(label):
    return is_open(Labelled(Case(input=label["input"]), (Answer(label["output"]),)).id)


def answer_in(call):
    return re.search(r"<(answer-\w+)>\n(.*)\n</\1>", call.text, re.DOTALL)[2]
