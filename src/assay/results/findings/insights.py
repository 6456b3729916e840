"""Analyses that explain a run: a ranking of systems, why RAG answers failed, and how an agent fared."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import orjson
import polars as pl

from assay.core.answers import Passage
from assay.core.files.cells import as_text
from assay.core.formatting import percent
from assay.core.metrics import ALL, COST, OVER_REPEATS, RATE, SLACK
from assay.core.stats.paired import holm
from assay.evals.cases.case import Case
from assay.evals.checks.agents import State, Tools
from assay.evals.checks.reading import comparable
from assay.evals.checks.retrieval import Retrieval
from assay.evals.checks.words import has_words
from assay.evals.judge.conduct import TaskCompletion
from assay.evals.judge.rag import ContextRecall
from assay.evals.scorer import Scorer
from assay.results.compare.paired import SIGNIFICANCE, drop_p
from assay.results.record.reader import IS_DEV
from assay.results.record.stored import RunRecord
from assay.results.record.summary import Finding, Summary
from assay.results.record.tallies import CASE_MEAN
from assay.results.run_spec import RunSpec
from assay.store.tables import ANSWERS, SCORES

ANSWER_KEY = ["case_id", "trial"]

# Each with its name for a reader, and the usual remedy.
DIAGNOSES = {
    "never_retrieved": ("never retrieved", "change the chunking, or fetch more results"),
    "ranked_low": ("ranked too low", "add a reranker"),
    "had_context": ("had the right context", "work on the prompt"),
    "unknown": ("can't be told", "give these cases `relevant` ids"),
}

CELLS = {"both": (True, True), "tools_only": (True, False), "task_only": (False, True), "neither": (False, False)}


def names_of(run: RunSpec, *types: type[Scorer]) -> list[str]:
    return [name for name, scorer in run.scorers.items() if isinstance(scorer, types)]


def statuses(record: RunRecord, system: str, names: list[str]) -> pl.DataFrame:
    """For each answer that these scorers apply to, `passed`: false once one failed, else null while one is open."""
    status = pl.col("status")
    where = IS_DEV & pl.col("scorer").is_in(names) & (status != "not_applicable")
    passed = pl.when((status == "fail").any()).then(False).when((status == "pass").all()).then(True)
    return record.read(SCORES, [*ANSWER_KEY, "status"], system, where).group_by(ANSWER_KEY).agg(passed=passed)


def ranking(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    """Systems share a place unless a paired test puts them below the best in it. One with gaps gets no place."""
    rates = {
        name: rate
        for name, system in summary.systems.items()
        if system.complete and (rate := system.metrics["pass_rate"].value) is not None
    }
    if len(rates) < 2 or run.plan.is_race:
        return
    order = sorted(rates, key=lambda name: -rates[name])
    dev = record.cases_in(ALL)
    means = {name: record.tallies(name).of("pass_rate", dev).select(CASE_MEAN).to_series().to_numpy() for name in order}
    places = _places(order, means)
    costs = {name: cost for name in order if (cost := summary.systems[name].metrics["cost_per_case"].value) is not None}
    frontier = _frontier(rates, costs) if len(costs) > 1 else []
    groups = [[name for name in order if places[name] == place] for place in sorted(set(places.values()))]
    message = "ranking: " + " > ".join(" = ".join(group) for group in groups)
    table = [["place", "system", "pass_rate", "cost_per_case", "best for its cost"]] + [
        [
            str(places[name]),
            name,
            summary.systems[name].metrics["pass_rate"].format(),
            COST.format(costs.get(name)),
            "yes" if name in frontier else "",
        ]
        for name in order
    ]
    yield Finding(
        kind="ranking",
        level="insight",
        message=message + (f"; best for their cost: {', '.join(frontier)}" if frontier else ""),
        table=table if frontier else [row[:3] for row in table],
        data={"places": places, "frontier": frontier},
    )


def _places(order: list[str], means: dict[str, np.ndarray]) -> dict[str, int]:
    places: dict[str, int] = {}
    while remaining := [name for name in order if name not in places]:
        leader, *others = remaining
        differences = (means[name] - means[leader] for name in others)
        p_values = holm([drop_p(values[~np.isnan(values)]) for values in differences])
        tied = next((index for index, p in enumerate(p_values) if p < SIGNIFICANCE), len(others))
        places |= dict.fromkeys([leader, *others[:tied]], len(places) + 1)
    return places


def _frontier(rates: dict[str, float], costs: dict[str, float]) -> list[str]:
    """From the cheapest up, each system that passes more often than all cheaper ones."""
    frontier: list[str] = []
    for name in sorted(costs, key=lambda name: (costs[name], -rates[name])):
        if not frontier or rates[name] > rates[frontier[-1]] + SLACK:
            frontier.append(name)
    return frontier


def diagnosis(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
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


def _deciding_check(run: RunSpec) -> Retrieval:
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
    cases = {name: sorted(set(groups[name])) for name in order}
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


def tools_against_completion(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    tools, completion = names_of(run, Tools), names_of(run, State, TaskCompletion)
    # Where the calls don't decide whether an answer passes, its passing can stand for the task.
    if not tools or not (completion or all(run.scorers[name].role == "measure" for name in tools)):
        return
    for system in summary.systems:
        if completion:
            done = statuses(record, system, completion)
        else:
            done = record.read(ANSWERS, [*ANSWER_KEY, "passed"], system, IS_DEV)
        pairs = statuses(record, system, tools).join(done.rename({"passed": "done"}), on=ANSWER_KEY)
        cells = {name: pairs.filter(passed=right, done=is_done)["case_id"] for name, (right, is_done) in CELLS.items()}
        counts = {name: len(cases) for name, cases in cells.items()}
        if not any(counts.values()):
            continue
        both, tools_only, task_only, neither = (f"{count:,}" for count in counts.values())
        message = f"right tools: {both} done, {tools_only} not done; other tools: {task_only} done, {neither} not done"
        if unknown := pairs.height - sum(counts.values()):
            message += f"; {unknown:,} missing, or not judged after a failed check"
        yield Finding(
            kind="tools_against_completion",
            level="insight",
            system=system,
            message=message,
            table=[
                ["", "task done", "not done"],
                ["right tools", both, tools_only],
                ["other tools", task_only, neither],
            ],
            data={**counts, "unknown": unknown, "cases": {name: sorted(set(cells[name])) for name in cells}},
        )


def reliability(run: RunSpec, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    for name, system in summary.systems.items() if names_of(run, Tools, State, TaskCompletion) else ():
        figures = system.metrics
        ks = [found[1] for metric in figures if (found := OVER_REPEATS.fullmatch(metric)) and "^" in metric]
        every = {f"pass^{k}": figures[f"pass^{k}"].value for k in ks}
        if any(value is not None for value in every.values()):
            rates = ", ".join(f"{metric} {RATE.format(value)}" for metric, value in every.items())
            rows = [[k, *(figures[metric].format() for metric in (f"pass^{k}", f"pass@{k}"))] for k in ks]
            yield Finding(
                kind="reliability",
                level="insight",
                system=name,
                message=f"passes k times out of k: {rates}",
                table=[["k", "every time (pass^k)", "at least once (pass@k)"], *rows],
                data=every,
            )
