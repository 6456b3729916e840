"""The parameters of the `calibrate` and `pairwise` flows. Prefect stores them in clear, so they hold no secret."""

from pathlib import PurePath

from pydantic import BaseModel, ConfigDict, Field


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    store: str | None = Field(None, description="A folder or s3://bucket/prefix. Default: ASSAY_STORE, or .assay.")
    budget: float | None = Field(None, gt=0, description="USD.")


class CalibrationRequest(_Request):
    eval: str = Field(description="The eval file's path.")
    pairwise: bool = Field(False, description="Measure the judge on labelled pairs, not on the criteria.")
    probe: bool = Field(False, description="Spend one call on learning which model is served now.")
    tune: bool = Field(False, description="Try to improve the judge from the open half of the labels.")
    reorder: bool = False
    rewordings: list[str] = Field([], description="Each is NAME=QUESTION.")
    reveal: bool = False
    name: str | None = Field(None, description="What Prefect calls the run. Default: the eval file's name.")

    @property
    def label(self) -> str:
        return self.name or PurePath(self.eval).stem


class PairwiseRequest(_Request):
    a: str = Field(description="RUN or RUN:SYSTEM.")
    b: str = Field(description="RUN or RUN:SYSTEM.")
    eval: str | None = Field(None, description="The eval file with the judge. Default: that of B.")
