"""The tasks of a run. Each gets a reference to what the one before has stored, and gives one to what it stores.

`live` is no result: it holds this process's connections, worker processes and budget.
"""

import asyncio
import re

from attrs import evolve, frozen
from prefect.artifacts import acreate_markdown_artifact

from assay.calibration.corrected import corrected_figures, gated_slices
from assay.core.errors import listed
from assay.core.formatting import counted
from assay.core.masking import describe, mask
from assay.report.markdown import markdown_summary
from assay.results.gate.early import is_settled
from assay.results.gate.race import race_so_far
from assay.results.gate.regression import cases_to_ask_again
from assay.results.gate.system_results import system_results
from assay.results.gate.verdict import rulings_on
from assay.results.record.plan import Trust
from assay.results.record.stored import clear_work, find_run
from assay.results.record.summary import Summary
from assay.runs import publishing
from assay.runs.run import LiveRun
from assay.runs.shards import RunRef, ShardRef, further_shard
from assay.runs.start import start
from assay.store.schema import path_part
from assay.store.tables import ANSWERS
from assay.tasks.base import log, step

ARTIFACT_SECONDS = 5


@frozen
class MetricsRef:
    run: RunRef
    figures: int


@frozen
class VerdictRef:
    run: RunRef
    verdict: str
    reason: str


@step("{live.request.label}")
async def load_set(live: LiveRun) -> RunRef:
    """Read and validate the eval and its cases, and store the run's plan."""
    run = await asyncio.to_thread(start, live)
    log(f"Run {run.run_id}: {counted(len(live.spec.cases), 'case')} of set v{live.spec.plan.set.number}.")
    return run


@step("{run.eval}")
async def trust_judge(live: LiveRun, run: RunRef) -> RunRef:
    """Decide whether the judge may judge, calibrating it if need be."""
    live.progress.is_calibrating = True
    trust = await live.judging.decide_trust()
    live.progress.is_calibrating = False
    return await _with_trust(live, run, trust)


@step("{run.eval}")
async def recalibrate(live: LiveRun, run: RunRef, shards: list[ShardRef]) -> RunRef | None:
    """Calibrate a served model that turned up among the judge's replies. None if none did."""
    served = set(
        (await asyncio.to_thread(live.spec.record().read, ANSWERS, ["judge_model"]))["judge_model"].drop_nulls()
    )
    if not (trust := await live.judging.recalibrate(run.trust, served)):
        return None
    if trust.state == "calibrated" and set(trust.served_models) <= set(run.trust.served_models):
        gone = listed(sorted(served - set(trust.served_models)))
        reason = f"some verdicts came from {gone}, which is not calibrated and is no longer served"
        trust = Trust(state="refused", reason=f"{reason}. Judge them anew with --rescore {run.run_id[:8]}")
    return await _with_trust(live, run, trust)


async def _with_trust(live: LiveRun, run: RunRef, trust: Trust) -> RunRef:
    await asyncio.to_thread(live.save_plan, live.spec.with_plan(trust=trust).plan)
    log(f"The judge: {trust.state}. {trust.reason}")
    return evolve(run, trust=trust)


@step("{shard.label}")
async def generate(live: LiveRun, run: RunRef, shard: ShardRef) -> ShardRef:
    """Ask the system for each answer that is not stored yet."""
    return _logged(await live.shards.generate(shard, run.served_models.get(shard.system, [])))


@step("{answers.label}")
async def check(live: LiveRun, answers: ShardRef) -> ShardRef:
    """Run the checks on the stored answers."""
    return _logged(await live.shards.check(answers))


@step("{checked.label}")
async def judge(live: LiveRun, checked: ShardRef, trust: Trust) -> ShardRef:
    """Ask the judge about the criteria that the checks have left open."""
    return _logged(await live.shards.judge(checked, trust))


def _logged(shard: ShardRef) -> ShardRef:
    log(f"{counted(shard.answers, 'answer')}, {shard.missing:,} with a result missing.")
    return shard


@step("{run.eval} after {cases_run}")
async def still_open(live: LiveRun, run: RunRef, shards: list[ShardRef], cases_run: int) -> list[str]:
    """The systems that go on: in a race those that can still win, and else all until every verdict is settled."""
    spec = live.spec.with_plan(trust=run.trust)

    def look() -> list[str]:
        record = spec.record()
        left = race_so_far(spec, record).left if spec.plan.is_race else list(spec.plan.systems)
        if spec.plan.is_race and len(left) > 1:
            return left
        corrected = corrected_figures(record, gated_slices(spec))
        for name in left:
            results = system_results(spec, record, name, record.figures(name, spec.scorers), corrected.get(name, {}))
            # The winner of a race goes on only for as long as its gate needs.
            if not (is_settled(results, cases_run) or (spec.plan.is_race and not rulings_on(results))):
                return left
        return []

    return await asyncio.to_thread(look)


@step("{run.eval}")
async def pick_doubtful(live: LiveRun, run: RunRef, shards: list[ShardRef]) -> list[ShardRef]:
    """Give shards of further trials, for the cases that may have broken since the baseline."""
    found = await asyncio.to_thread(cases_to_ask_again, live.spec)
    log(f"{counted(sum(map(len, found.values())), 'case')} to ask again.")
    return [further_shard(live.spec, system, case_ids) for system, case_ids in found.items()]


@step("{run.eval}")
async def aggregate(live: LiveRun, run: RunRef, shards: list[ShardRef]) -> MetricsRef:
    """Work out every metric from the stored rows."""
    figures = await asyncio.to_thread(publishing.seal_metrics, live.spec)
    log(f"{counted(figures, 'figure')} from {counted(sum(shard.answers for shard in shards), 'answer')}.")
    return MetricsRef(run, figures)


@step("{metrics.run.eval}")
async def gate(live: LiveRun, metrics: MetricsRef) -> RunRef:
    """Hold the metrics to the thresholds, the boundaries and the baseline."""
    summary = await asyncio.to_thread(publishing.seal_verdict, live.spec.with_plan(trust=metrics.run.trust))
    log(f"{summary.verdict}: {summary.reason}")
    return evolve(metrics.run, has_verdict=True)


@step("{run.eval}")
async def publish(live: LiveRun, run: RunRef) -> VerdictRef:
    """Add the run to the store's tables, and leave its summary where Prefect's UI shows it."""
    store = live.spec.store
    if not live.is_published:
        await asyncio.to_thread(publishing.publish, live.spec)
        live.is_published = True
    live.lease.stop_renewing()
    await asyncio.to_thread(clear_work, store, run.run_id)
    summary = (await asyncio.to_thread(find_run, store, run.run_id)).summary
    log(f"Run {run.run_id} is in {store.uri}.")
    await _leave_artifact(summary)
    return VerdictRef(run, summary.verdict, summary.reason)


async def _leave_artifact(summary: Summary) -> None:
    """The store is the record, so a failure here costs only a log line."""
    try:
        async with asyncio.timeout(ARTIFACT_SECONDS):
            # One key for each eval, so that the UI lists its runs as versions.
            key = "assay-" + re.sub("[^a-z0-9]+", "-", path_part(summary.eval)).strip("-")
            await acreate_markdown_artifact(
                mask(markdown_summary(summary)), key, f"{summary.verdict}: {summary.run_id}"
            )
    except Exception as error:
        log(f"The summary was not left as an artifact: {describe(error)}")
