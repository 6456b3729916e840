"""A run's summary where Prefect's UI shows it."""

import asyncio
import re

from prefect import get_run_logger, task
from prefect.artifacts import acreate_markdown_artifact
from prefect.cache_policies import NO_CACHE

from assay.masking import describe, mask
from assay.report.markdown import markdown_summary
from assay.runs.catalog import find_run
from assay.runs.run import Run
from assay.store.schema import path_part

PATIENCE_SECONDS = 5


@task(cache_policy=NO_CACHE, persist_result=False)
async def leave_summary(run: Run) -> None:
    """For a published run. The store is the record, so a failure here costs only a log line."""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            summary = (await asyncio.to_thread(find_run, run.store, run.plan.run_id)).summary
            # One key for each eval, so that the UI lists its runs as versions.
            key = "assay-" + re.sub("[^a-z0-9]+", "-", path_part(summary.eval)).strip("-")
            await acreate_markdown_artifact(
                mask(markdown_summary(summary)), key, f"{summary.verdict}: {summary.run_id}"
            )
    except Exception as error:
        get_run_logger().warning("The summary was not left as an artifact: %s", describe(error))
