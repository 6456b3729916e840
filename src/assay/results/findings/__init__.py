"""What a run's rows show beyond its metrics. A new kind of finding is one function and one line here."""

from collections.abc import Callable, Iterable

from assay.results.findings import extraction, insights, traps
from assay.results.record.stored import RunRecord
from assay.results.record.summary import Finding, Summary
from assay.results.run_spec import RunSpec

Finder = Callable[[RunSpec, RunRecord, Summary], Iterable[Finding]]

FINDERS: list[Finder] = [
    traps.served_model_changed,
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


def find(run: RunSpec, record: RunRecord, summary: Summary) -> list[Finding]:
    return [finding for finder in FINDERS for finding in finder(run, record, summary)]
