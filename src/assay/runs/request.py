"""What a user asks of a run. It is the flow's parameter, which Prefect stores in clear, so it holds no secret."""

from pathlib import PurePath
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.json_schema import SkipJsonSchema

from assay.core.errors import InputError
from assay.results.record.stored import LATEST


class RunRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    eval: str = Field(description="The eval file's path.")
    store: str | None = Field(None, description="A folder or s3://bucket/prefix. Default: ASSAY_STORE, or .assay.")
    systems: list[str] = Field([], description="Only these systems.")
    tags: list[str] = Field([], description="Only the cases with one of these tags.")
    cases: list[str] = Field([], description="Only the cases with these ids.")
    failed: bool = Field(False, description="Only the cases that did not pass in the latest run.")
    holdout: bool = False
    reuse: bool = Field(False, description="Take unchanged answers and judgements from earlier runs.")
    amend: str | None = Field(None, description="Why cases that the baseline froze were changed.")
    resume: str | None = Field(None, min_length=1, description=f"A run to finish, or `{LATEST}`.")
    rescore: str | None = Field(None, min_length=1, description="A run whose answers are scored anew.")
    baseline: str | None = Field(
        None, min_length=1, description="A run to compare with, in place of the pinned baseline."
    )
    no_baseline: bool = False
    budget: float | None = Field(None, gt=0, description="USD.")
    stop_early: bool = False
    race: bool = Field(False, description="Find the best system, and drop each other one once it can't win.")
    workers: int = Field(1, ge=1, le=256)
    dask: str | None = Field(None, description="A Dask scheduler's address.")
    trigger: str = "deployment"
    name: str | None = Field(None, description="What Prefect calls the run. Default: the eval file's name.")
    # The caller's `LiveRun`, where it has prepared one. It never leaves this process.
    live: SkipJsonSchema[Any] = Field(None, exclude=True, repr=False)

    @property
    def label(self) -> str:
        return self.name or PurePath(self.eval).stem


def checked_request(**options: Any) -> RunRequest:
    try:
        return RunRequest(**options)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        if error["type"] == "string_too_short":
            raise InputError(f"--{error['loc'][0]} is empty. Name a run, or leave the option out.") from None
        raise InputError(f"{error['loc'][0]}: {error['msg'].replace('Input', 'it')}, not {error['input']!r}.") from None
