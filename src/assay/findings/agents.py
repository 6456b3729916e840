"""Whether an agent does the right things, gets the task done, and does so every time."""

from collections.abc import Iterator

import polars as pl

from assay.checks.state import State
from assay.checks.tools import Tools
from assay.findings.scorers import ANSWER_KEY, IS_DEV, names_of, statuses
from assay.judge.conduct import TaskCompletion
from assay.metrics.names import OVER_REPEATS, written
from assay.runs.record import RunRecord
from assay.runs.run import Run
from assay.runs.summary import Finding, Summary
from assay.store.tables import ANSWERS

_CELLS = {"both": (True, True), "tools_only": (True, False), "task_only": (False, True), "neither": (False, False)}


def tools_against_completion(run: Run, record: RunRecord, summary: Summary) -> Iterator[Finding]:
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
        counts = {
            name: pairs.filter(pl.col("passed") == right, pl.col("done") == is_done).height
            for name, (right, is_done) in _CELLS.items()
        }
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
            data={**counts, "unknown": unknown},
        )


def reliability(run: Run, record: RunRecord, summary: Summary) -> Iterator[Finding]:
    for name, system in summary.systems.items() if names_of(run, Tools, State, TaskCompletion) else ():
        figures = system.metrics
        ks = [found[1] for metric in figures if (found := OVER_REPEATS.fullmatch(metric)) and "^" in metric]
        every = {f"pass^{k}": figures[f"pass^{k}"].value for k in ks}
        if any(value is not None for value in every.values()):
            rates = ", ".join(f"{metric} {written(metric, value)}" for metric, value in every.items())
            rows = [[k, *(figures[metric].written(metric) for metric in (f"pass^{k}", f"pass@{k}"))] for k in ks]
            yield Finding(
                kind="reliability",
                level="insight",
                system=name,
                message=f"passes k times out of k: {rates}",
                table=[["k", "every time (pass^k)", "at least once (pass@k)"], *rows],
                data=every,
            )
