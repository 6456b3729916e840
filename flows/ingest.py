"""Reading logs: each batch of new rows is read and masked, checked, judged and stored."""

import asyncio
from datetime import UTC, datetime

from assay.core.gc_tuning import rare_collections
from assay.evals.calls.caller import CallSession
from assay.flows.base import ended_as, lean_flow
from assay.production.logs.ingest import IngestRequest
from assay.production.logs.summary import IngestSummary
from assay.tasks.ingest import (
    check_batch,
    find_logs,
    judge_batch,
    read_batch,
    store_batch,
    store_judgements,
    summarise,
    trust_judge,
)


@lean_flow("{request.label}")
async def ingest(request: IngestRequest) -> IngestSummary:
    """Read the logged answers that are new, check them all, and judge a sample of them and of the stored ones."""
    logs = await find_logs(request)
    async with CallSession([logs.judge] if logs.judge else [], logs.budget) as session:
        with logs.reader.reading(), logs.file.sources.resources, rare_collections():
            judging, batches = logs.judging(session), logs.reader.batches()
            trust = await trust_judge(logs, judging)
            while batch := await read_batch(logs, lambda: next(batches, None)):
                sample = await check_batch(logs, batch)
                trust = await judge_batch(logs, judging, sample, trust)
                await store_batch(logs, batch, sample, trust)
            stored = logs.stored_samples()
            while logs.may_go_on_judging(trust) and (later := await asyncio.to_thread(next, stored, None)):
                trust = await judge_batch(logs, judging, later, trust)
                await store_judgements(logs, later, trust, datetime.now(UTC))
            summary = await summarise(logs, trust)
    name = {0: "Ingested", 1: "Boundary crossed" if summary.violations else "Gate failed", 3: "Incomplete"}[
        summary.exit_code
    ]
    return ended_as(name, f"{summary.ingested:,} new answers", summary)
