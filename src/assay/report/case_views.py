"""The report's cases: a grid of outcomes, and the text of the worst cases as far as there is room."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson
import polars as pl

from assay.core.errors import AssayError
from assay.core.files.cells import as_text
from assay.core.messages import Message
from assay.core.transcript import read_message, read_transcript
from assay.evals.cases.attachments import Attachment
from assay.evals.cases.versions import case_from_record
from assay.report.outcomes import case_outcomes, worst_first
from assay.results.record.reader import Reader
from assay.results.record.stored import StoredRun
from assay.store.tables import ANSWERS, CASES, SCORES

MOST_CELLS, MOST_ANSWERS, MOST_SCORES = 100_000, 6_000, 40_000
# Characters for the text of one answer: much for the worst few, and a share of TEXT_ROOM for the rest.
WORST_ANSWERS, WIDE_ROOM, TEXT_ROOM = 200, 20_000, 9_000_000
MOST_BYTES, MOST_ATTACHED_BYTES = 16_000_000, 8_000_000

_COUNTS, _FLAGS = ("passed", "failed", "missing"), ("crossed", "broke", "fixed")
_STRUCTURES = ("context", "tool_calls", "messages", "state", "confidence")
_ANSWER_FACTS = ("trial", "status", "outcome", "served_model", "cost", "latency")
_ANSWER_TEXTS = ("output", "thinking", "error", *_STRUCTURES)
_SCORE_FACTS = ("scorer", "role", "status", "value")

MOST_ITEMS = 40
SHORTEST_CUT = 160


def case_views(run: StoredRun, reader: Reader) -> dict[str, Any]:
    """Columns, worst case first. `details` belongs to the first cases."""
    outcomes = [case_outcomes(run, system) for system in run.summary.systems]
    together = pl.concat(outcomes).group_by("case_id").agg(pl.col(_COUNTS).sum(), pl.col(_FLAGS).any())
    ranked = worst_first(together)
    listed = ranked.head(MOST_CELLS // len(outcomes)).select("case_id")
    is_shown = reader.is_shown(run)
    kind = pl.when(pl.col("kind") != "typical").then("kind:" + pl.col("kind"))
    holdout = pl.when(pl.col("split") == "holdout").then(pl.lit("holdout"))
    cases = listed.join(run.cases, on="case_id", how="left", maintain_order="left").select(
        "case_id",
        labels=pl.when(is_shown).then(pl.concat_list("tags", kind, holdout).list.drop_nulls()).otherwise(["holdout"]),
    )
    return {
        "total": ranked.height,
        "failing": int((ranked["failed"] > 0).sum()),
        "ids": cases["case_id"].to_list(),
        "labels": cases["labels"].to_list(),
        "systems": [_columns(listed, rows) for rows in outcomes],
        "details": _details(run, cases["case_id"], reader),
    }


def _columns(listed: pl.DataFrame, outcomes: pl.DataFrame) -> dict[str, list[int]]:
    rows = listed.join(outcomes, on="case_id", how="left", maintain_order="left").drop("case_id")
    return rows.cast(pl.Int64).fill_null(0).to_dict(as_series=False)


def _details(run: StoredRun, ranked: pl.Series, reader: Reader) -> list[dict[str, Any]]:
    per_case = sum(system.trials for system in run.summary.systems.values())
    most_answers = min(MOST_ANSWERS, MOST_SCORES // max(1, len(run.plan.scorers)))
    ids = ranked.head(max(1, most_answers // per_case)).to_list()
    share = min(WIDE_ROOM, TEXT_ROOM // (len(ids) * per_case))
    rooms = {case_id: WIDE_ROOM if rank * per_case < WORST_ANSWERS else share for rank, case_id in enumerate(ids)}
    details: dict[str, dict[str, Any]] = {case_id: {"answers": []} for case_id in ids}
    attached: dict[str, list[Attachment]] = {}
    case_files = run.store.files(CASES, run.plan.set.version)
    for rows in reader.rows(run, CASES, case_files, ids, ["record"]):
        for case_id, _, record in rows.iter_rows():
            fields, is_cut = fitted(_case_fields(orjson.loads(record)) if record else [], rooms[case_id])
            details[case_id] |= {"fields": fields, "hidden": record is None, "cut": is_cut}
            if record and '"attachments"' in record:
                attached[case_id] = case_from_record(record, run.store).attachments
    for index, system in enumerate(run.summary.systems):
        for case_id, answer in _answers(run, system, rooms, reader):
            details[case_id]["answers"].append(answer | {"system": index})
    kept, size = [], 0
    for detail in details.values():
        if size > MOST_BYTES:
            break
        kept.append(detail)
        size += len(orjson.dumps(detail))
    room = MOST_ATTACHED_BYTES
    for case_id, detail in zip(details, kept, strict=False):
        for attachment in attached.get(case_id, ()):
            room -= attachment.size
            detail.setdefault("attachments", []).append(_attachment(attachment, has_room=room >= 0))
    return kept


def _attachment(attachment: Attachment, *, has_room: bool) -> dict[str, Any]:
    """The worst cases' are in the file. The others, and those that were purged, are only named."""
    with suppress(AssayError):
        if has_room:
            return {"name": attachment.name, "url": attachment.data_url()}
    return {"name": attachment.name, "key": attachment.key}


def _case_fields(record: dict[str, Any]) -> list[list[str]]:
    """The input comes first."""
    fields = [
        (name, value)
        for name, value in record.items()
        if name not in ("id", "tags", "kind", "split", "variables", "attachments")
    ]
    return [[name, _readable(value)] for name, value in [*fields, *record.get("variables", {}).items()]]


def _readable(value: Any) -> str:
    if not isinstance(value, list):
        return as_text(value)
    return "\n".join(
        f"{item['role']}: {_said(read_message(item))}" if isinstance(item, dict) and "role" in item else as_text(item)
        for item in value
    )


def _said(said: Message) -> str:
    return " ".join(
        filter(None, [said.text, *(f"{call['name']}({as_text(call['arguments'])})" for call in said.tool_calls)])
    )


def _answers(
    run: StoredRun, system: str, rooms: dict[str, int], reader: Reader
) -> Iterator[tuple[str, dict[str, Any]]]:
    scores: dict[tuple[str, int], list[dict[str, Any]]] = {}
    columns = ["trial", *_SCORE_FACTS, "reason", "details"]
    for rows in reader.rows(run, SCORES, run.files(SCORES, system), list(rooms), columns):
        for row in rows.iter_rows(named=True):
            view = _view(row, _SCORE_FACTS, _score_texts(row), rooms[row["case_id"]] // 2)
            scores.setdefault((row["case_id"], row["trial"]), []).append(view)
    columns = [*_ANSWER_FACTS, *_ANSWER_TEXTS]
    for rows in reader.rows(run, ANSWERS, run.files(ANSWERS, system), list(rooms), columns):
        for row in rows.iter_rows(named=True, buffer_size=16):
            view = _view(row, _ANSWER_FACTS, _answer_texts(row), rooms[row["case_id"]])
            yield row["case_id"], view | {"scores": scores.get((row["case_id"], row["trial"]), [])}


def _view(row: dict[str, Any], facts: tuple[str, ...], texts: dict[str, Any], room: int) -> dict[str, Any]:
    texts, is_cut = fitted(texts, room)
    view = {name: row[name] for name in facts} | texts | {"cut": is_cut or None}
    return {name: value for name, value in view.items() if value is not None}


def _answer_texts(row: dict[str, Any]) -> dict[str, Any]:
    texts = {name: row[name] for name in _ANSWER_TEXTS}
    context, calls, messages = (orjson.loads(row[name] or "null") for name in ("context", "tool_calls", "messages"))
    return texts | {
        "context": context and [[passage["id"], passage["text"]] for passage in context],
        "tool_calls": calls and [[call["name"], as_text(call["arguments"])] for call in calls],
        "messages": messages and [[message.role, _said(message)] for message in read_transcript(messages)],
    }


def _score_texts(row: dict[str, Any]) -> dict[str, Any]:
    """Lists of verdicts become a checklist, also where they are one part of the details."""
    details = orjson.loads(row["details"] or "null")
    parts = details if isinstance(details, dict) else {"details": details}
    checklist = [_checked(item) for part in parts.values() if _is_checklist(part) for item in part]
    rest = [[name, _readable(part)] for name, part in parts.items() if part is not None and not _is_checklist(part)]
    return {"reason": row["reason"] or None, "checklist": checklist or None, "details": rest or None}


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


def fitted(value: Any, room: int) -> tuple[Any, bool]:
    """The value with about `room` characters of text, and whether any was cut. Short texts stay whole."""
    lengths = sorted(_lengths(value))
    longest = room
    for index, length in enumerate(lengths):
        longest = room // (len(lengths) - index)
        if length > longest:
            break
        room -= length
    cut = _cut(value, max(longest, SHORTEST_CUT))
    return cut, cut != value


def _lengths(value: Any) -> Iterator[int]:
    if isinstance(value, str):
        yield len(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value[:MOST_ITEMS]:
            yield from _lengths(item)


def _cut(value: Any, longest: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut(item, longest) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item, longest) for item in value[:MOST_ITEMS]]
    if isinstance(value, str) and len(value) > longest:
        # The end stays, since that is where an answer gives its result.
        end = longest // 3
        return f"{value[: longest - end]}\n[… {len(value) - longest:,} characters left out …]\n{value[-end:]}"
    return value
