from assay.flows.lean_flow import lean_flow
from assay.production.ingest_summary import IngestSummary
from assay.production.ingestion import IngestRequest
from assay.tasks.traffic import find_logs, for_each_batch, open_ledger, summarise, trust_judge_of_logs


@lean_flow
async def ingest(request: IngestRequest) -> IngestSummary:
    """Read the logged answers that are new, and score a sample of them."""
    ingestion = await find_logs(request)
    with ingestion.intake.lease, ingestion.file.sources.resources:
        await open_ledger(ingestion)
        await trust_judge_of_logs(ingestion)
        await for_each_batch(ingestion)  # read → contract → mask → check → judge → store
        return await summarise(ingestion)
