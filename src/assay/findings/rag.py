"""Which part of a RAG system to fix."""

from collections import defaultdict
from collections.abc import Iterator

import orjson
import polars as pl

from assay.answers import Passage
from assay.cases.case import Case
from assay.checks.retrieval import Retrieval
from assay.checks.text import comparable, has_words
from assay.files.cells import as_text
from assay.findings.scorers import ANSWER_KEY, IS_DEV, names_of, statuses
from assay.judge.context import ContextRecall
from assay.metrics.names import percent
from assay.runs.record import RunRecord
from assay.runs.run import Run
from assay.runs.summary import Finding, Summary
from assay.store.tables import ANSWERS

MOST_CASES = 100
# Each with its name for a reader, and the usual remedy.
DIAGNOSES = {
    "never_retrieved": ("never retrieved", "change the chunking, or fetch more results"),
    "ranked_low": ("ranked too low", "add a reranker"),
    "had_context": ("had the right context", "work on the prompt"),
    "unknown": ("can't be told", "give these cases `relevant` ids"),
}


def diagnosis(run: Run, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    recall = names_of(run, ContextRecall)
    if not (recall or any(case.relevant for case in run.cases)):
        return
    cases = {case.id: case for case in run.cases}
    check = _deciding_check(run)
    for system in summary.systems:
        judged = {(case_id, trial): passed for case_id, trial, passed in statuses(record, system, recall).iter_rows()}
        groups: dict[str, list[str]] = defaultdict(list)
        for case_id, trial, context in _failed_contexts(record, system):
            if cases[case_id].kind != "refusal":
                groups[_diagnose(check, cases[case_id], context, judged.get((case_id, trial)))].append(case_id)
        if groups:
            yield _finding(system, groups)


def _deciding_check(run: Run) -> Retrieval:
    """Of several, the one with the smallest `k` is nearest to what the prompt holds."""
    checks = [scorer for scorer in run.scorers.values() if isinstance(scorer, Retrieval)]
    return min(checks, key=lambda check: check.k or float("inf"), default=Retrieval())


def _failed_contexts(record: RunRecord, system: str) -> Iterator[tuple[str, int, list[Passage]]]:
    for rows in record.store.row_groups(record.files(ANSWERS, system), [*ANSWER_KEY, "split", "outcome", "context"]):
        failed = pl.DataFrame(rows).filter(IS_DEV, pl.col("outcome") == "fail", pl.col("context").is_not_null())
        for case_id, trial, context in failed.select(*ANSWER_KEY, "context").iter_rows():
            yield case_id, trial, orjson.loads(context)


def _diagnose(check: Retrieval, case: Case, context: list[Passage], judged_recall: bool | None) -> str:
    if check.applies(case):
        return check.diagnose_context(case, context)
    if not context or judged_recall is False:
        return "never_retrieved"
    expected = [text for value in case.accepted if (text := comparable(as_text(value)))]
    for rank, passage in enumerate(context, 1):
        if any(has_words(comparable(passage["text"]), text) for text in expected):
            return check.diagnose([rank], 1)
    return "had_context" if judged_recall else "unknown"


def _finding(system: str, groups: dict[str, list[str]]) -> Finding:
    counts = {name: len(groups.get(name, ())) for name in DIAGNOSES}
    order, total = sorted(groups, key=lambda name: (-counts[name], name)), sum(counts.values())
    cases = {name: sorted(set(groups[name]))[:MOST_CASES] for name in order}
    parts = ", ".join(f"{counts[name]:,} {DIAGNOSES[name][0]}" for name in order)
    rows = [
        [label, f"{counts[name]:,}", percent(counts[name] / total, 0), remedy, ", ".join(cases[name][:3])]
        for name in order
        for label, remedy in [DIAGNOSES[name]]
    ]
    return Finding(
        kind="rag_diagnosis",
        level="insight",
        system=system,
        message=f"why answers failed: {parts}. First {DIAGNOSES[order[0]][1]}.",
        table=[["diagnosis", "answers", "share", "remedy", "such as"], *rows],
        data={"counts": counts, "largest": order[0], "cases": cases},
    )
