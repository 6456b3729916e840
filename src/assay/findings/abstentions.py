"""Abstaining is neither right nor wrong for the scorer that sees it, so it must not be a free way to pass."""

from collections.abc import Iterator

import polars as pl

from assay.checks.fields import Fields
from assay.findings.scorers import ANSWER_KEY, IS_DEV, names_of
from assay.judge.grounding import Faithfulness
from assay.runs.record import RunRecord
from assay.runs.run import Run
from assay.runs.summary import Finding, Summary
from assay.store.tables import ANSWERS, SCORES


def unfailed(run: Run, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    for name in names_of(run, Faithfulness, Fields):
        if run.scorers[name].role == "measure":
            continue
        remedy = "set `require_all: true`" if isinstance(run.scorers[name], Fields) else "add the check {type: refusal}"
        # A score has no details where its scorer doesn't apply to the case at all.
        abstained = (
            (pl.col("scorer") == name) & (pl.col("status") == "not_applicable") & pl.col("details").is_not_null()
        )
        for system in summary.systems:
            silent = record.read(SCORES, ANSWER_KEY, system, IS_DEV & abstained)
            standing = record.read(ANSWERS, ANSWER_KEY, system, pl.col("outcome").is_in(["pass", "not_applicable"]))
            if count := standing.join(silent, on=ANSWER_KEY, how="semi").height:
                message = f"{name}: {count:,} of the answers abstained and did not fail. To fail them, {remedy}."
                yield Finding(kind="abstentions", system=system, message=message, data={"answers": count})
