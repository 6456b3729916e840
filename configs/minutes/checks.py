import re

from assay import Score

NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def no_new_numbers(case, answer):
    """The part of "statements that the source never made" that needs no judge."""
    new = sorted(set(NUMBER.findall(answer.text)) - set(NUMBER.findall(case.question)))
    return Score.of(not new, f"not in the transcript: {', '.join(new)}" if new else "every number is in the transcript")


def is_shorter(case, answer):
    return len(answer.text) < len(case.question)
