"""From sealed shards to a published verdict."""

import asyncio

from assay.calibration.corrected import fill_corrected
from assay.findings import find
from assay.runs import publishing
from assay.runs.run import Run
from assay.runs.summarising import Aggregate, summarise
from assay.tasks.step import step


@step
async def aggregate(run: Run) -> Aggregate:
    return await asyncio.to_thread(Aggregate, run)


@step
async def gate(run: Run, figures: Aggregate) -> None:
    def decide() -> None:
        summary = summarise(run, figures)
        fill_corrected(figures.record, summary)
        summary.findings = find(run, figures.record, summary)
        publishing.seal_verdict(run, summary)

    await asyncio.to_thread(decide)


@step
async def publish(run: Run) -> None:
    await asyncio.to_thread(publishing.publish, run)
