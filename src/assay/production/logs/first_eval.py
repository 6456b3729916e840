"""An eval made of real requests, for a team that has nothing but logs."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from assay.core.answers import Answer
from assay.core.errors import InputError
from assay.core.formatting import counted
from assay.evals.config import Eval, MaskStep
from assay.evals.loading import EvalFile
from assay.evals.sources import Sources
from assay.evals.usercode.functions import code_file_of
from assay.production.logs.personal_data import masking_notice
from assay.production.logs.picking import Found, Picker, Pool
from assay.production.logs.reader import LogReader
from assay.production.logs.requests import case_variables
from assay.store.log_tables import SET_ASIDE
from assay.store.store import Store

CASES, MOST_HARD, HOLDOUT_EVERY = 30, 10, 5
# The first whose key is set is the judge.
JUDGES = {"OPENAI_API_KEY": "openai/gpt-6.1-terra", "ANTHROPIC_API_KEY": "anthropic/claude-sonnet-5-5"}
_REPORTED = ("output", "status", "context", "tool_calls", "messages", "state", "served_model", "cost", "latency")
_EVAL = """\
# Its cases are real requests from the logs. No logged answer is taken for the right one.
name: {name}
cases: cases.jsonl

systems:
  # What production answered, where an error counts as an empty answer. To test a change, name your app instead.
  logged: {{recorded: logged.jsonl}}
  # app: {{python: "app.py:answer"}}

judge:
  model: {judge}{endpoint}
  criteria:
    good: Does the answer do what the user asked for, correctly and completely?

gate:
  pass_rate: {{min: 0.8}}

monitor:
  cron: "0 6 * * *"
  logs: {logs}
"""


@dataclass(frozen=True)
class Choices:
    logs: list[str]
    fields: dict[str, str]
    judge: str | None
    endpoint: str | None
    mask: str | None


@dataclass(frozen=True)
class FirstEval:
    files: dict[str, str]
    requests: int
    cases: int
    hard: int
    holdout: int
    judge: str
    notes: list[str]


def first_eval(folder: Path, choices: Choices) -> FirstEval:
    usual, troubled, requests, notes = _read(choices)
    picker = Picker([*usual, *troubled])
    hard = picker.pick(troubled, MOST_HARD)
    typical = picker.pick(usual, CASES - len(hard))
    hard += picker.pick(troubled, CASES - len(hard) - len(typical))
    cases, answers = [], []
    # The hard ones stand together, so that the holdout has its share of them.
    for number, found in enumerate([*hard, *typical], 1):
        about = {"kind": "hard" if number <= len(hard) else "typical"}
        about["split"] = "dev" if number % HOLDOUT_EVERY else "holdout"
        cases.append({"id": f"log-{number:02}"} | _case(found) | about)
        answers.append({"id": cases[-1]["id"]} | _answer(found.request.answer or Answer()))
    if len(cases) < CASES:
        notes.append(f"The other requests are near-duplicates of these, so there are fewer than {CASES} cases.")
    keyed = next((model for key, model in JUDGES.items() if os.environ.get(key)), None)
    judge = choices.judge or keyed or next(iter(JUDGES.values()))
    if not (choices.judge or keyed):
        notes.append(f"Set {next(iter(JUDGES))} before you go on, or name another judge in eval.yaml.")
    files = {
        "eval.yaml": _eval_text(folder, choices, judge),
        "cases.jsonl": _lines(cases),
        "logged.jsonl": _lines(answers),
    }
    return FirstEval(files, requests, len(cases), len(hard), len(cases) // HOLDOUT_EVERY, judge, notes)


def _read(choices: Choices) -> tuple[list[Found], list[Found], int, list[str]]:
    """Samples of the requests without and with trouble, the number of all, and what the user should know."""
    file = EvalFile(Sources(Path.cwd()))
    file.eval = Eval.model_construct(
        cases=[], systems={}, mask=MaskStep(function=choices.mask) if choices.mask else None
    )
    usual, troubled, requests, set_aside, first_fault = Pool(), Pool(), 0, 0, ""
    # The reader tells rows apart with a ledger, which needs a store. No row is written to it.
    with TemporaryDirectory() as scratch, file.sources.resources:
        reader = LogReader(Store(scratch), file, choices.logs, choices.fields)
        reader.require_logs()
        with reader.reading():
            for batch in reader.batches():
                for logged in batch.answers:
                    has_trouble = logged.masked.feedback or logged.row["status"] != "ok"
                    (troubled if has_trouble else usual).add(logged.masked, logged.row["place"])
                faults = [f"{row['place']}: {row['reason']}" for row in batch.rows[SET_ASIDE.name]]
                requests, set_aside = requests + len(batch.answers), set_aside + len(faults)
                first_fault = first_fault or next(iter(faults), "")
    if reader.unread or not requests:
        raise InputError(next(iter(reader.unread), f"The logs hold no request that can be read. {first_fault}".strip()))
    notes = [masking_notice(file.eval), *reader.notices()]
    notes += [f"{counted(set_aside, 'row')} could not be used, such as {first_fault}."] if set_aside else []
    return usual.in_order(), troubled.in_order(), requests, notes


def _case(found: Found) -> dict[str, Any]:
    request = found.request
    trouble = [
        *request.feedback,
        *([request.answer.status] if request.answer and request.answer.status != "ok" else []),
    ]
    source = f"request {request.id}, {found.place}" if request.id else found.place
    said = {"input": request.input, "expected": request.correction, "tags": trouble, "source": source}
    return {name: value for name, value in said.items() if value} | case_variables(request.variables)


def _answer(answer: Answer) -> dict[str, Any]:
    if answer.status == "error":
        return {"output": ""}
    return {name: value for name in _REPORTED if (value := getattr(answer, name)) is not None}


def _eval_text(folder: Path, choices: Choices, judge: str) -> str:
    def near(path: str) -> str:
        return path if "://" in path else os.path.relpath(path, folder)

    text = _EVAL.format(
        name=_quoted(folder.resolve().name or "eval"),
        judge=_quoted(judge),
        endpoint=f"\n  endpoint: {_quoted(choices.endpoint)}" if choices.endpoint else "",
        logs=_quoted(list(map(near, choices.logs))),
    )
    text += f"  log_fields: {_quoted(choices.fields)}\n" if choices.fields else ""
    if choices.mask:
        code = code_file_of(choices.mask)
        text += f"\nmask: {_quoted(choices.mask.replace(code, near(code), 1) if code else choices.mask)}\n"
    return text


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _lines(rows: list[dict[str, Any]]) -> str:
    return "".join(f"{_quoted(row)}\n" for row in rows)
