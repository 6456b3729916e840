"""One case of a run in full: its text, and each system's answers with their scores."""

from typing import Any

import orjson
import polars as pl

from assay.cases.versions import case_from_record
from assay.errors import InputError, suggest
from assay.runs.catalog import StoredRun
from assay.store.schema import TEXT, Table
from assay.store.tables import ANSWERS, CASES, SCORES

_JSON_COLUMNS = ("context", "tool_calls", "messages", "state", "confidence", "details")


def inspect_case(run: StoredRun, name: str, *, reveal: bool) -> dict[str, Any]:
    """By its id, or the start of it. Without `reveal`, a holdout case comes without any text."""
    ids = run.cases["case_id"]
    matching = [name] if name in ids else ids.filter(ids.str.starts_with(name)).to_list()
    if len(matching) != 1:
        raise InputError(f'Run {run.plan.run_id} has no case "{name}". {suggest(name, matching or ids)}')
    is_this = pl.col("case_id") == matching[0]
    record = run.store.read_files(CASES, run.store.files(CASES, run.plan.set.version), ["record"], is_this).item()
    case = case_from_record(record)
    is_hidden = case.split == "holdout" and not reveal
    answers, scores = (_rows(table, run.read(table, where=is_this), is_hidden) for table in (ANSWERS, SCORES))
    for answer in answers:
        answer["scores"] = [s for s in scores if (s["system"], s["trial"]) == (answer["system"], answer["trial"])]
    shown = {"id": case.id, "split": case.split} if is_hidden else orjson.loads(record)
    about = {"run_id": run.plan.run_id, "uncalibrated": run.summary.uncalibrated}
    return about | {"hidden": is_hidden, "case": shown, "answers": answers}


def _rows(table: Table, rows: pl.DataFrame, is_hidden: bool) -> list[dict[str, Any]]:
    if is_hidden:
        rows = rows.with_columns(pl.lit(None).alias(name) for name, kind in table.columns.items() if kind == TEXT)
    return [
        {name: orjson.loads(value) if value and name in _JSON_COLUMNS else value for name, value in row.items()}
        for row in rows.to_dicts()
    ]
