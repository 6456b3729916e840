"""Reading logs: each batch of new rows is read and masked, checked, judged and stored."""

from assay.evals.calls.caller import CallSession
from assay.flows.base import ended_as, lean_flow
from assay.production.logs.ingest import IngestRequest
from assay.production.logs.summary import IngestSummary
from assay.tasks.ingest import check_batch, find_logs, judge_batch, read_batch, store_batch, summarise, trust_judge


@lean_flow("{request.label}")
async def ingest(request: IngestRequest) -> IngestSummary:
    """Read the logged answers that are new, and score a sample of them."""
    logs = await find_logs(request)
    async with CallSession([logs.judge] if logs.judge else [], logs.budget) as session:
        with logs.reader.reading(), logs.file.sources.resources:
            judging, batches = logs.judging(session), logs.reader.batches()
            trust = await trust_judge(logs, judging)
            while batch := await read_batch(logs, lambda: next(batches, None)):
                sample = await check_batch(logs, batch)
                trust = await judge_batch(logs, judging, sample, trust)
                await store_batch(logs, batch, sample, trust)
            summary = await summarise(logs, trust)
    name = {0: "Ingested", 1: "Boundary crossed", 3: "Incomplete"}[summary.exit_code]
    return ended_as(name, f"{summary.ingested:,} new answers", summary)
