"""A case and an answer as a page shows them, whether to read or to label."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import orjson

from assay.core.answers import Answer
from assay.core.files.cells import as_text
from assay.core.masking import mask
from assay.core.messages import Message, Step, call_text, transcript_steps
from assay.core.transcript import read_transcript
from assay.evals.cases.case import Case
from assay.evals.checks.citations import CitationStyle
from assay.report.markdown_tree import markdown_tree

View = dict[str, Any]

# Characters for a case or an answer where a page need not be small.
AMPLE_ROOM = 400_000
SHORTEST_CUT, FEWEST_ITEMS = 160, 40
LONGEST_CITING = 30_000
_SHOWN_APART = ("id", "input", "tags", "kind", "split", "variables", "attachments")
_PLAIN_STYLES = CitationStyle(), CitationStyle(numbered=True)


def case_view(case: Case, room: int = AMPLE_ROOM) -> View:
    fields = [(name, value) for name, value in case.record().items() if name not in _SHOWN_APART]
    texts = {
        "input": _steps(read_transcript(case.messages)),
        "fields": [[name, readable(value)] for name, value in [*fields, *case.variables.items()]],
    }
    view, is_cut = fitted(texts, room)
    attachments = [each.model_dump() for each in case.attachments]
    return view | {"input": _with_markdown(view["input"]), "attachments": attachments, "cut": is_cut}


def citation_styles(config: Mapping[str, Any]) -> tuple[CitationStyle, ...]:
    """How a run's answers cite, from its stored config."""
    scorers = [*config.get("checks", {}).values(), *(config.get("judge") or {}).get("criteria", {}).values()]
    for scorer in scorers:
        if isinstance(scorer, dict) and scorer.get("type") in ("citations", "citation_support"):
            return (CitationStyle(**{name: scorer[name] for name in scorer.keys() & {"pattern", "numbered"}}),)
    return _PLAIN_STYLES


def answer_view(answer: Answer, room: int = AMPLE_ROOM, styles: tuple[CitationStyle, ...] = _PLAIN_STYLES) -> View:
    cited, steps = _cited(answer, styles), _steps(answer.transcript)
    if not any("call" in step for step in steps):
        steps += [{"role": "assistant", "call": call_text(call)} for call in answer.tool_calls or ()]
    texts = {
        "output": "(The provider declined to answer.)" if answer.is_declined and not answer.text else answer.output,
        "error": answer.error,
        "thinking": answer.thinking,
        "sources": [{**passage, "is_cited": passage["id"] in cited} for passage in answer.context or ()] or None,
        "steps": None if [step.get("text") for step in steps] in ([], [answer.text]) else steps,
        "state": None if answer.state is None else as_text(answer.state),
        "confidence": None if answer.confidence is None else as_text(answer.confidence),
    }
    view, is_cut = fitted({name: text for name, text in texts.items() if text is not None}, room)
    more = {
        "tree": markdown_tree(view.get("output", "")),
        "steps": _with_markdown(view.get("steps", [])),
        "cut": is_cut,
    }
    return view | {name: value for name, value in more.items() if value}


def _cited(answer: Answer, styles: tuple[CitationStyle, ...]) -> set[str]:
    for style in styles if answer.context and len(answer.text) < LONGEST_CITING else ():
        with suppress(TimeoutError):
            statements = style.statements(answer.text, answer.context or [])
            if cited := {passage["id"] for each in statements for passage in each.cited.values() if passage}:
                return cited
    return set()


def _steps(transcript: list[Message]) -> list[View]:
    def view(step: Step) -> View:
        parts = {"text": step.text or None, "call": step.call and call_text(step.call), "result": step.result}
        return {"role": step.role} | {name: part for name, part in parts.items() if part is not None}

    return list(map(view, transcript_steps(transcript)))


def _with_markdown(steps: list[View]) -> list[View]:
    return [step | {"tree": tree} if (tree := markdown_tree(step.get("text", ""))) else step for step in steps]


def readable(value: Any) -> str:
    return "\n".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def score_view(row: Mapping[str, Any], room: int = AMPLE_ROOM) -> View:
    """From a row of scores. Lists of verdicts become a checklist, also where they are one part of the details."""
    details = orjson.loads(row.get("details") or "null")
    parts = details if isinstance(details, dict) else {"details": details}
    checklist = [_checked(item) for part in parts.values() if _is_checklist(part) for item in part]
    rest = [[name, readable(part)] for name, part in parts.items() if part is not None and not _is_checklist(part)]
    texts = {"reason": row["reason"], "checklist": checklist, "details": rest}
    view, is_cut = fitted({name: text for name, text in texts.items() if text}, room)
    return (
        {name: row[name] for name in ("scorer", "role", "status", "value")} | view | ({"cut": True} if is_cut else {})
    )


def _is_checklist(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) and "verdict" in v for v in value)


def _checked(item: dict[str, Any]) -> dict[str, Any]:
    verdict = item["verdict"]
    said = [
        (name, text) for name, value in item.items() if name not in ("verdict", "reason") and (text := as_text(value))
    ]
    return {
        "verdict": verdict if isinstance(verdict, bool) else as_text(verdict),
        "text": " · ".join(f"{name}: {text}" if index else text for index, (name, text) in enumerate(said)),
        "reason": as_text(item.get("reason")),
    }


def fitted(value: View, room: int) -> tuple[View, bool]:
    """The value with about `room` characters of text and no secret, and whether any was cut. Short texts stay whole."""
    value, most_items = _masked(value), max(FEWEST_ITEMS, room // 400)
    lengths = sorted(_lengths(_cut(value, None, most_items)))
    longest = room
    for index, length in enumerate(lengths):
        longest = room // (len(lengths) - index)
        if length > longest:
            break
        room -= length
    cut = _cut(value, max(longest, SHORTEST_CUT), most_items)
    return cut, cut != value


def _masked(value: Any) -> Any:
    """Before a text is cut or parsed, since a part of a secret would no longer be recognised."""
    if isinstance(value, dict):
        return {key: _masked(item) for key, item in value.items()}
    return list(map(_masked, value)) if isinstance(value, list) else mask(value) if isinstance(value, str) else value


def _lengths(value: Any) -> Iterator[int]:
    if isinstance(value, str):
        yield len(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _lengths(item)


def _cut(value: Any, longest: int | None, most_items: int) -> Any:
    """The end of a text or a list stays, since that is where an answer gives its result."""
    if isinstance(value, dict):
        return {key: _cut(item, longest, most_items) for key, item in value.items()}
    if isinstance(value, list):
        if len(value) > most_items:
            end = most_items // 2
            value = [*value[: most_items - end], {"left_out": len(value) - most_items}, *value[-end:]]
        return [_cut(item, longest, most_items) for item in value]
    if isinstance(value, str) and longest and len(value) > longest:
        end = longest // 3
        return f"{value[: longest - end]}\n[… {len(value) - longest:,} characters left out …]\n{value[-end:]}"
    return value
