"""The `gate` section of the eval file."""

from typing import Any, Self

from pydantic import Field, model_validator

from assay.config.base import Amount, Config, problem_at


class Limits(Config):
    min: Amount | None = None
    max: Amount | None = None
    max_drop: Amount | None = Field(None, ge=0, description="The most it may fall below the baseline.")
    max_ratio: float | None = Field(None, gt=0, description="The most it may be, as a multiple of the baseline.")
    confidence: float | None = Field(None, gt=0.5, lt=1, description="The interval must clear the limit too.")

    @property
    def is_empty(self) -> bool:
        return all(limit is None for limit in (self.min, self.max, self.max_drop, self.max_ratio))

    @model_validator(mode="before")
    @classmethod
    def _limits_are_named_and_filled(cls, data: Any) -> Any:
        if isinstance(data, str | int | float):
            raise ValueError(f"say which limit it is, as in {{min: {data}}} or {{max: {data}}}.")
        for key, value in data.items() if isinstance(data, dict) else ():
            if value is None and key in cls.model_fields:
                raise problem_at(key, "it is empty. Fill it in, or remove it.")
        return data

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if self.is_empty and not getattr(self, "tags", None):
            raise ValueError("it sets no limit. Give it min, max, max_drop or max_ratio.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass. Swap them.")
        return self


class Threshold(Limits):
    tags: dict[str, Limits] = Field({}, description="Limits for the cases with a tag.")
