"""What a run's rows show beyond its metrics. A new kind of finding is one function and one line here."""

from collections.abc import Callable, Iterable

import orjson
import polars as pl

from assay.results.findings import extraction, insights, traps
from assay.results.record.stored import RunRecord, list_runs, read_runs
from assay.results.record.summary import Finding, Summary
from assay.results.run_spec import RunSpec

Finder = Callable[[RunSpec, RunRecord, Summary], Iterable[Finding]]

FINDERS: list[Finder] = [
    traps.served_model_changed,
    traps.shutdowns,
    traps.holdout_failed,
    traps.rescored,
    traps.kept_answers,
    traps.edited_during_run,
    traps.scorer_reads_more,
    traps.share_is_gated,
    traps.not_judged,
    traps.passed_by_a_check,
    traps.everything_passes,
    traps.holdout_gap,
    traps.unstable_cases,
    traps.too_many_gated_metrics,
    traps.vague_criteria,
    traps.not_in_baseline,
    insights.ranking,
    insights.diagnosis,
    insights.tools_against_completion,
    insights.reliability,
    extraction.by_field,
    extraction.confidence_cut_off,
]


# These are about how the eval is written, and not about one run of it.
ADVICE = {"saturated", "many_gates", "vague_criteria"}
RUNS_REMEMBERED = 20


def find(run: RunSpec, record: RunRecord, summary: Summary) -> list[Finding]:
    findings = [finding for finder in FINDERS for finding in finder(run, record, summary)]
    said = _said_before(run) if any(finding.kind in ADVICE for finding in findings) else set()
    return [each.model_copy(update={"is_repeat": each.kind in ADVICE and each.message in said}) for each in findings]


def _said_before(run: RunSpec) -> set[str]:
    """In the latest runs on this version of the set."""
    entries = list_runs(run.store, run.plan.eval)[-RUNS_REMEMBERED:]
    rows = read_runs(run.store, entries, ["summary"], pl.col("set_version") == run.plan.set.version)
    return {finding["message"] for text in rows["summary"] for finding in orjson.loads(text)["findings"]}
