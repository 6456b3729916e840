"""What a run's rows show beyond its metrics. A new kind of finding is one function and one line here."""

from collections.abc import Callable, Iterable

from assay.findings import agents, extraction, fan_out, rag, traps
from assay.runs.record import RunRecord
from assay.runs.run import Run
from assay.runs.summary import Finding, Summary

Finder = Callable[[Run, RunRecord, Summary], Iterable[Finding]]

FINDERS: list[Finder] = [
    traps.served_model_changed,
    traps.kept_answers,
    traps.edited_during_run,
    traps.scorer_reads_more,
    traps.everything_passes,
    traps.holdout_gap,
    traps.unstable_cases,
    traps.too_many_gated_metrics,
    traps.vague_criteria,
    traps.not_in_baseline,
    fan_out.ranking,
    rag.diagnosis,
    agents.tools_against_completion,
    agents.reliability,
    extraction.by_field,
    extraction.confidence_cut_off,
]


def find(run: Run, record: RunRecord, summary: Summary) -> list[Finding]:
    return [finding for finder in FINDERS for finding in finder(run, record, summary)]
