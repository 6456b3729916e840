"""The pipeline: load the set, generate, check, judge, aggregate, gate, publish."""

from assay.flows.base import ended_as, lean_flow
from assay.runs.request import RunRequest
from assay.runs.run import LiveRun
from assay.runs.shards import RunRef, ShardRef
from assay.tasks.evaluate import (
    aggregate,
    check,
    gate,
    generate,
    judge,
    load_set,
    pick_doubtful,
    publish,
    recalibrate,
    trust_judge,
)
from assay.tasks.shards import for_each_shard

STATE_NAMES = {"pass": "Passed", "fail": "Gate failed", "incomplete": "Incomplete", "ungated": "Ungated"}


@lean_flow("{request.label}")
async def evaluate(request: RunRequest) -> str:
    """Run an eval, and give the run's id."""
    async with LiveRun.of(request) as live:
        run = await load_set(live)
        if not run.has_verdict:
            run, shards = await score(live, run)
            metrics = await aggregate(live, run, shards)
            run = await gate(live, metrics)
        result = await publish(live, run)
    return ended_as(STATE_NAMES[result.verdict], result.reason, run.run_id)


async def score(live: LiveRun, run: RunRef) -> tuple[RunRef, list[ShardRef]]:
    """Score every shard, under a judge that is trusted, and ask again where cases may have broken."""
    if live.spec.criteria:
        run = await trust_judge(live, run)
    shards = await for_each_shard(live, run, score_shard)
    while run.trust.state == "calibrated" and (changed := await recalibrate(live, run, shards)):
        run = changed
        if run.trust.state == "calibrated":
            shards = await for_each_shard(live, run, score_shard)
    if live.spec.baseline:
        shards += await for_each_shard(live, run, score_shard, await pick_doubtful(live, run, shards))
    return run, shards


async def score_shard(live: LiveRun, run: RunRef, shard: ShardRef) -> ShardRef:
    answers = await generate(live, run, shard)
    checked = await check(live, answers)
    return await judge(live, checked, run.trust) if live.spec.criteria else checked
