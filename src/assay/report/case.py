"""One case in a terminal."""

from typing import Any

from assay.core.files.cells import as_text
from assay.core.formatting import dollars, seconds
from assay.core.masking import excerpt
from assay.core.messages import assistant_texts, transcript_text
from assay.core.transcript import read_message, read_transcript
from assay.evals.cases.attachments import FOLDER
from assay.report.document import BLANK, TONES, Block, badge, line, paragraph, table
from assay.results.record.reader import HIDDEN


def case_lines(inspected: dict[str, Any]) -> list[Block]:
    case = dict(inspected["case"])
    lines: list[Block] = [line((case.pop("id"), "strong"), (f"  in run {inspected['run_id']}", "quiet"))]
    if inspected["hidden"]:
        lines.append(line((HIDDEN, "warning")))
    if "attachments" in case:
        case["attachments"] = [
            f"{each['name']} ({FOLDER}/{each['sha256']} in the store)" for each in case["attachments"]
        ]
    variables = case.pop("variables", {})
    for name, value in [*case.items(), *variables.items()]:
        lines += _field(name, value)
    if not inspected["answers"]:
        lines += [BLANK, line("This run did not include the case.")]
    said: dict[tuple[str, str], int] = {}
    for answer in inspected["answers"]:
        body = _answer(answer)
        first = said.setdefault((answer["system"], repr(body)), answer["trial"])
        same = f" · the same as trial {first}" if first != answer["trial"] else ""
        lines += [*([] if same else [BLANK]), line(*_heading(answer), (same, "quiet")), *([] if same else body)]
    return lines


def request_lines(request: dict[str, Any]) -> list[Block]:
    """A logged request, as `Traffic.inspected` gives it."""
    where = f"  {request['at'].astimezone():%Y-%m-%d %H:%M} · {request['place']}"
    lines: list[Block] = [line((request["request_id"] or request["request_key"], "strong"), (where, "quiet"))]
    for name, value in [("input", request["input"]), *request["variables"].items()]:
        lines += _field(name, value)
    state = request["outcome"] or ("error" if request["status"] == "error" else "not judged")
    lines += [BLANK, line(badge(state.replace("_", " "))), *_answer(request)]
    for given in request["feedback"]:
        lines += _field(given["kind"], " ".join(filter(None, [given["correction"], given["comment"]])) or "yes")
    return lines


def _field(name: str, value: Any) -> list[Block]:
    if isinstance(value, list):
        value = "\n".join(
            transcript_text([read_message(v)]) if isinstance(v, dict) and "role" in v else as_text(v) for v in value
        )
    text = as_text(value)
    return [line((f"{name}:", "quiet")), *paragraph(text)] if "\n" in text else [line((f"{name}: ", "quiet"), text)]


def _heading(answer: dict[str, Any]) -> list[Any]:
    facts = [
        answer["served_model"],
        answer["latency"] and seconds(answer["latency"]),
        answer["cost"] and dollars(answer["cost"]),
        answer["trace_id"] and f"trace {answer['trace_id']}",
    ]
    state = "truncated" if answer["status"] == "truncated" else answer["outcome"].replace("_", " ")
    about = "".join(f" · {fact}" for fact in facts if fact)
    return [badge(state), f"  {answer['system']}, trial {answer['trial']}", (about, "quiet")]


def _answer(answer: dict[str, Any]) -> list[Block]:
    earlier = [text for text in assistant_texts(read_transcript(answer["messages"] or [])) if text != answer["output"]]
    lines: list[Block] = [line((f"  earlier: {excerpt(text, 300)}", "quiet")) for text in earlier[-10:]]
    lines += paragraph(answer["output"] or "") if answer["output"] or not answer["error"] else []
    lines += paragraph(answer["error"], tone="warning") if answer["error"] else []
    for rank, passage in enumerate((answer["context"] or [])[:10], 1):
        lines.append(line((f"  source {rank}: [{passage['id']}] {excerpt(passage['text'], 90)}", "quiet")))
    for call in answer["tool_calls"] or []:
        lines.append(line((f"  called {call['name']}({excerpt(as_text(call['arguments']), 200)})", "quiet")))
    if answer["state"] is not None:
        lines.append(line((f"  state: {excerpt(as_text(answer['state']), 400)}", "quiet")))
    scores = [
        [line((score["status"], TONES.get(score["status"], "quiet"))), score["scorer"], _why(score)]
        for score in answer["scores"]
        if score["status"] != "not_applicable" or score["reason"]
    ]
    lines += table(scores, header=False, indent="  ")
    for details in (score.get("details") for score in answer["scores"] if score["status"] == "error"):
        lines += paragraph(details.get("traceback") or "", "    ", "quiet") if isinstance(details, dict) else []
    return lines


def _why(score: dict[str, Any]) -> str:
    role = "" if score["role"] == "hard" else f"({score['role']}) "
    details = score.get("details")
    reply = f" Its reply: {excerpt(details['reply'], 300)}" if isinstance(details, dict) and "reply" in details else ""
    return role + (score["reason"] or "") + reply
