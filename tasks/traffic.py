"""The steps of an ingest."""

import asyncio
from collections.abc import Callable

from assay.calibration.trust import UNNAMED, decide_trust, trust_model
from assay.calls.network import Network
from assay.errors import AssayError
from assay.judge.judge import Judgement
from assay.production.batches import Batch
from assay.production.ingest_summary import IngestSummary
from assay.production.ingestion import Ingestion, IngestRequest
from assay.production.sampling import has_failed
from assay.runs.plan import Trust
from assay.tasks.step import step

# Fewer failures may be the answers' own, such as one that is too long, and must not hold up a log for good.
FAILURES_THAT_STOP = 3


@step
async def find_logs(request: IngestRequest) -> Ingestion:
    return await asyncio.to_thread(Ingestion, request)


@step
async def open_ledger(ingestion: Ingestion) -> None:
    await asyncio.to_thread(ingestion.intake.open)


@step
async def trust_judge_of_logs(ingestion: Ingestion) -> None:
    if not (ingestion.judge and ingestion.sampler.share):
        return
    if ingestion.judge.calibration.required:
        ingestion.trust = await decide_trust(await asyncio.to_thread(ingestion.examiner), ingestion.advice)
    else:
        ingestion.trust = Trust(state="uncalibrated")


async def for_each_batch(ingestion: Ingestion) -> None:
    batches = ingestion.intake.batches()
    async with Network([ingestion.judge] if ingestion.judge else []) as network:
        while batch := await read_batch(ingestion, lambda: next(batches, None)):
            if batch.answers:
                await score_sample(ingestion, batch, network)
            await store_batch(ingestion, batch)


@step
async def read_batch(ingestion: Ingestion, read: Callable[[], Batch | None]) -> Batch | None:
    if batch := await asyncio.to_thread(read):
        await asyncio.to_thread(ingestion.find_nearest_cases, batch)
    return batch


@step
async def score_sample(ingestion: Ingestion, batch: Batch, network: Network) -> None:
    sampler, trust = ingestion.sampler, ingestion.trust
    sample = await asyncio.to_thread(sampler.check, batch)
    judgements = await sampler.judge(sample, ingestion.assessor(network))
    served = {each.served_model or UNNAMED for each in judgements if each.served_model or each.cost is not None}
    if trust.state == "calibrated" and (strangers := sorted(served - set(trust.served_models))):
        examiner = await asyncio.to_thread(ingestion.examiner)
        ingestion.trust = await trust_model(examiner, strangers[0], ingestion.advice)
        judgements = await sampler.judge(sample, ingestion.assessor(network))
    if ingestion.trust.state != "refused":
        _require_a_working_judge(judgements)
    sampler.record(batch, sample)
    batch.scoring["judge"] = ingestion.trust.state


def _require_a_working_judge(judgements: list[Judgement]) -> None:
    """A batch is read only once, so one that was stored now would never be judged."""
    if len(judgements) >= FAILURES_THAT_STOP and all(map(has_failed, judgements)):
        reason = next(score.reason for score in judgements[0].scores.values() if score.status == "error")
        raise AssayError(
            f"The ingest stopped, since {reason.rstrip('.')}. Run it again to go on, or add --sample 0 for no scores."
        )


@step
async def store_batch(ingestion: Ingestion, batch: Batch) -> None:
    await asyncio.to_thread(ingestion.intake.store_batch, batch)


@step
async def summarise(ingestion: Ingestion) -> IngestSummary:
    summary = await asyncio.to_thread(ingestion.intake.summary)
    summary.judge = ingestion.trust
    return summary
