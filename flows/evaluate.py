from assay.flows.lean_flow import lean_flow
from assay.runs.request import RunRequest
from assay.tasks.artifact import leave_summary
from assay.tasks.loading import load_set
from assay.tasks.shards import confirm_old_faults, for_each_shard
from assay.tasks.trust import trust_judge, trust_served_model
from assay.tasks.verdict import aggregate, gate, publish


@lean_flow
async def evaluate(request: RunRequest) -> str:
    """Run an eval, and give the run's id. Its verdict is in the store."""
    run = await load_set(request)
    with run.lease, run.file.sources.resources:
        if not run.has_verdict:
            await trust_judge(run)
            await for_each_shard(run)  # generate → check → judge → seal
            while await trust_served_model(run):
                await for_each_shard(run)
            await confirm_old_faults(run)
            await gate(run, await aggregate(run))
        await publish(run)
    await leave_summary(run)
    return run.plan.run_id
