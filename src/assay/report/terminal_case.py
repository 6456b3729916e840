"""One case in a terminal."""

from typing import Any

from rich.text import Text

from assay.answers import assistant_texts
from assay.cases.holdout import HIDDEN
from assay.files.cells import as_text
from assay.masking import excerpt
from assay.metrics.names import dollars, seconds
from assay.report.lines import COLOURS, badge, block, line, table


def case_lines(inspected: dict[str, Any]) -> list[Text]:
    case = dict(inspected["case"])
    lines = [line((case.pop("id"), "bold"), (f"  in run {inspected['run_id']}", "dim"))]
    if inspected["hidden"]:
        lines.append(line((HIDDEN, "yellow")))
    variables = case.pop("variables", {})
    for name, value in [*case.items(), *variables.items()]:
        lines += _field(name, value)
    if not inspected["answers"]:
        lines += [Text(), line("This run did not include the case.")]
    said: dict[tuple[str, str], int] = {}
    for answer in inspected["answers"]:
        body = _answer(answer)
        first = said.setdefault((answer["system"], "\n".join(text.plain for text in body)), answer["trial"])
        same = f" · the same as trial {first}" if first != answer["trial"] else ""
        lines += [*([] if same else [Text()]), line(*_heading(answer), (same, "dim")), *([] if same else body)]
    return lines


def _field(name: str, value: Any) -> list[Text]:
    if isinstance(value, list):
        value = "\n".join(
            f"{v['role']}: {as_text(v.get('content'))}" if isinstance(v, dict) and "role" in v else as_text(v)
            for v in value
        )
    text = as_text(value)
    return [line((f"{name}:", "dim")), *block(text)] if "\n" in text else [line((f"{name}: ", "dim"), text)]


def _heading(answer: dict[str, Any]) -> list[Any]:
    facts = [
        answer["served_model"],
        answer["latency"] and seconds(answer["latency"]),
        answer["cost"] and dollars(answer["cost"]),
    ]
    state = "truncated" if answer["status"] == "truncated" else answer["outcome"].replace("_", " ")
    about = "".join(f" · {fact}" for fact in facts if fact)
    return [badge(state), f"  {answer['system']}, trial {answer['trial']}", (about, "dim")]


def _answer(answer: dict[str, Any]) -> list[Text]:
    earlier = [text for text in assistant_texts(answer["messages"] or []) if text != answer["output"]]
    lines = [line((f"  earlier: {excerpt(text, 300)}", "dim")) for text in earlier[-10:]]
    lines += block(answer["output"] or "") if answer["output"] or not answer["error"] else []
    lines += block(answer["error"], style="yellow") if answer["error"] else []
    for rank, passage in enumerate((answer["context"] or [])[:10], 1):
        lines.append(line((f"  source {rank}: [{passage['id']}] {excerpt(passage['text'], 90)}", "dim")))
    for call in answer["tool_calls"] or []:
        lines.append(line((f"  called {call['name']}({excerpt(as_text(call['arguments']), 200)})", "dim")))
    if answer["state"] is not None:
        lines.append(line((f"  state: {excerpt(as_text(answer['state']), 400)}", "dim")))
    scores = [
        [line((score["status"], COLOURS.get(score["status"], "dim"))), score["scorer"], _why(score)]
        for score in answer["scores"]
        if score["status"] != "not_applicable" or score["reason"]
    ]
    lines += table(scores, header=False, indent="  ")
    for details in (score["details"] for score in answer["scores"] if score["status"] == "error"):
        lines += block(details.get("traceback") or "", "    ", "dim") if isinstance(details, dict) else []
    return lines


def _why(score: dict[str, Any]) -> str:
    role = "" if score["role"] == "hard" else f"({score['role']}) "
    details = score["details"]
    reply = f" Its reply: {excerpt(details['reply'], 300)}" if isinstance(details, dict) and "reply" in details else ""
    return role + (score["reason"] or "") + reply
