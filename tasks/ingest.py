"""The tasks of an ingest. A batch goes from one to the next in memory, since unmasked text must not be stored."""

import asyncio
from collections.abc import Callable
from datetime import datetime

from assay.calibration.judging import JudgingService
from assay.core.formatting import counted
from assay.production.logs.batches import Batch
from assay.production.logs.ingest import Ingest, IngestRequest
from assay.production.logs.scoring import Sample
from assay.production.logs.summary import IngestSummary
from assay.results.record.plan import Trust
from assay.tasks.base import log, step

_EVAL = "{logs.file.eval.name}"


@step("{request.label}")
async def find_logs(request: IngestRequest) -> Ingest:
    return await asyncio.to_thread(Ingest, request)


@step(_EVAL)
async def trust_judge(logs: Ingest, judging: JudgingService) -> Trust:
    return await judging.decide_trust()


@step(_EVAL)
async def read_batch(logs: Ingest, read: Callable[[], Batch | None]) -> Batch | None:
    """Read the next new rows, hold them to the contract and mask them."""
    if batch := await asyncio.to_thread(read):
        log(f"{counted(len(batch.answers), 'new answer')}.")
    return batch


@step(_EVAL)
async def check_batch(logs: Ingest, batch: Batch) -> Sample:
    """Check every answer, and draw the judge's sample."""
    sample = await asyncio.to_thread(logs.check, batch)
    log(f"{counted(len(batch.answers), 'answer')} checked.")
    return sample


@step(_EVAL)
async def judge_batch(logs: Ingest, judging: JudgingService, sample: Sample, trust: Trust) -> Trust:
    """Judge the sample, and give the trust in the judge afterwards."""
    trust = await logs.judge_sample(judging, trust, sample)
    log(f"{counted(len(sample.jobs), 'answer')} put to the judge.")
    return trust.model_copy()


@step(_EVAL)
async def store_batch(logs: Ingest, batch: Batch, sample: Sample, trust: Trust) -> None:
    await asyncio.to_thread(logs.store_batch, batch, sample, trust)


@step(_EVAL)
async def store_judgements(logs: Ingest, sample: Sample, trust: Trust, at: datetime) -> None:
    await asyncio.to_thread(logs.store_judgements, sample, trust, at)


@step(_EVAL)
async def summarise(logs: Ingest, trust: Trust) -> IngestSummary:
    return await asyncio.to_thread(logs.summary, trust)
