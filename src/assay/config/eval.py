"""The eval file's shape."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePath
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from assay.cases.case import CASE_FIELDS, Case
from assay.checks import AnyCheck
from assay.config.base import Config, JsonObject, Share, problem_at
from assay.config.monitor import MonitorConfig
from assay.config.thresholds import Threshold
from assay.errors import suggest
from assay.files.numbers import notation_of
from assay.judge.config import JudgeConfig
from assay.judge.criterion import Criterion
from assay.metrics.names import BUILT_IN, is_built_in
from assay.scoring import Scorer
from assay.systems import AnySystem


class Eval(Config):
    """An eval: its cases, the systems that answer them, how answers are scored, and what is good enough."""

    name: str = Field("eval", min_length=1, description="Defaults to the file's name.")
    cases: str | list[dict[str, Any]] = Field(description="A csv, tsv, xlsx, jsonl, json, yaml or parquet file.")
    fields: dict[str, str | None] = Field({}, description="The column for a field of a case, where its name differs.")
    expectations: list[JsonObject] = Field([], description="Great Expectations for each new version of the set.")
    repeats: int = Field(3, ge=1, le=1000, description="Trials of each case.")
    locale: str | None = Field(None, description="Settles forms such as 1.500 and 03/04/2026.")
    allow_errors: Share = Field(0, lt=1, description="The share of results that may be missing.")
    systems: dict[str, AnySystem] = Field(min_length=1)
    checks: dict[str, AnyCheck] = {}
    judge: JudgeConfig | None = None
    gate: dict[str, Threshold] = {}
    monitor: MonitorConfig = MonitorConfig()

    @cached_property
    def scorers(self) -> dict[str, Scorer]:
        return {**self.checks, **(self.judge.all_criteria if self.judge else {})}

    @field_validator("cases", mode="before")
    @classmethod
    def _path_is_text(cls, cases: Any) -> Any:
        return str(cases) if isinstance(cases, PurePath) else cases

    def criteria_for(self, cases: Iterable[Case]) -> dict[str, Criterion]:
        """The eval's own, and the cases' where any has some."""
        if not self.judge:
            return {}
        return self.judge.all_criteria if any(case.criteria for case in cases) else self.judge.criteria

    @field_validator("fields")
    @classmethod
    def _fields_exist(cls, fields: dict[str, str | None]) -> dict[str, str | None]:
        for name in fields:
            if name not in CASE_FIELDS:
                raise problem_at(name, f'a case has no field "{name}". {suggest(name, CASE_FIELDS)}')
        return fields

    @field_validator("locale")
    @classmethod
    def _locale_exists(cls, locale: str | None) -> str | None:
        if locale:
            notation_of(locale)
        return locale

    @model_validator(mode="after")
    def _scorers_have_names_of_their_own(self) -> Self:
        if not self.checks and not self.judge:
            raise ValueError("nothing scores the answers. Add a check, as in checks: {correct: {type: equals}}.")
        criteria = self.judge.all_criteria if self.judge else {}
        for section, names in (("checks", self.checks), ("judge", criteria)):
            for name in names:
                if is_built_in(name):
                    raise problem_at(section, f'"{name}" is a built-in metric ({", ".join(BUILT_IN)}). Rename it.')
                if "." in name:
                    raise problem_at(section, f'"{name}" has a dot, which sets a scorer\'s metrics apart. Rename it.')
        for name in self.checks.keys() & criteria.keys():
            raise problem_at("checks", f'"{name}" is both a check and a criterion. Rename one of them.')
        return self
