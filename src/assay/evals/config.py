"""The eval file's shape, and its JSON Schema."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePath
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from assay.core.errors import suggest
from assay.core.files.numbers import notation_of
from assay.core.files.rows import format_of, split_sheet
from assay.core.metrics import BUILT_IN, is_built_in
from assay.core.models import Amount, Config, JsonObject, Share, Texts, problem_at
from assay.evals.cases.case import CASE_FIELDS, Case
from assay.evals.checks import AnyCheck
from assay.evals.judge.config import JudgeConfig
from assay.evals.judge.criterion import Criterion
from assay.evals.scorer import Scorer
from assay.evals.systems import AnySystem
from assay.evals.systems.user import SimulatedUser
from assay.evals.usercode.functions import FunctionReference


class Limits(Config):
    """Limits on one metric."""

    min: Amount | None = Field(None, description="The lowest value that passes.")
    max: Amount | None = Field(None, description="The highest value that passes.")
    max_drop: Amount | None = Field(None, ge=0, description="The most it may fall below the baseline.")
    max_ratio: float | None = Field(None, gt=0, description="The most it may be, as a multiple of the baseline.")
    confidence: float | None = Field(
        None, gt=0.5, lt=1, description="With 0.95, the 95% interval must clear the limit too."
    )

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
    """What a metric must reach for a run to pass."""

    tags: dict[str, Limits] = Field({}, description="Limits for the cases with a tag.")


class MonitorConfig(Config):
    """When the eval runs by itself, what it watches, and who is told."""

    cron: str | None = Field(None, description='When runs are due, as in "0 6 * * *".')
    timezone: str = Field("UTC", description="The schedule's time zone, as in Europe/Copenhagen.")
    notify: Texts = Field([], description="The Apprise URLs that get each notice.")
    max_cost_ratio: float = Field(1.5, gt=1, description="Alert past this multiple of the usual cost per case.")
    max_latency_ratio: float = Field(2, gt=1, description="Alert past this multiple of the usual median latency.")
    max_errors: Share = Field(0.1, description="Alert at once when a larger share of the results is missing.")
    logs: Texts = Field([], description="Files, folders or globs of production logs, which each pass reads.")
    log_fields: dict[str, str] = Field(
        {}, description="Which column holds a field of a log, where it has another name."
    )
    max_judged: int = Field(300, ge=0, description="The most logged answers that one pass puts to the judge.")
    max_silence_hours: float = Field(36, gt=0, description="Alert when the logs have had no request for so long.")
    spot_check_days: int = Field(90, ge=1, description="Alert when people have not checked the judge for so long.")

    @property
    def schedule(self) -> str | None:
        return f"{self.cron} ({self.timezone})" if self.cron else None


class MaskStep(Config):
    """A function of your own that masks logged text."""

    function: FunctionReference = Field(description="Takes a text and returns it masked, as in names.py:mask.")
    interpreter: str | None = Field(None, description="The Python that runs it, as in .venv/bin/python.")


def _function_alone(data: Any) -> Any:
    return data if data is None or isinstance(data, dict | MaskStep) else {"function": data}


class Eval(Config):
    """An eval: its cases, the systems that answer them, how answers are scored, and what is good enough."""

    name: str = Field(
        "eval", min_length=1, description="The eval's name in the store. The default is the name of the file."
    )
    cases: str | list[str] | list[dict[str, Any]] = Field(
        description="A csv, tsv, xlsx, jsonl, json, yaml or parquet file, a list of files, or the cases."
    )
    fields: dict[str, str | None] = Field(
        {}, description="Which column holds a field of a case, where it has another name."
    )
    expectations: list[JsonObject] = Field(
        [], description="Great Expectations that each new version of the set must meet."
    )
    repeats: int = Field(3, ge=1, le=1000, description="How many times each case is asked.")
    locale: str | None = Field(None, description="The language code that says how to read 1.500 and 03/04/2026.")
    allow_errors: Share = Field(0, lt=1, description="The share of results that may be missing.")
    systems: dict[str, AnySystem] = Field(
        min_length=1, description="The models or apps that answer the cases, by name."
    )
    user: SimulatedUser | None = Field(None, description="A model that plays the user in cases with a `goal`.")
    checks: dict[str, AnyCheck] = Field({}, description="The rules that score each answer without a judge, by name.")
    judge: JudgeConfig | None = Field(None, description="The model that answers questions about each answer.")
    gate: dict[str, Threshold] = Field({}, description="The thresholds that a run must meet, by metric.")
    monitor: MonitorConfig = Field(
        MonitorConfig(), description="The schedule, the logs to watch, and who gets the alerts."
    )
    mask: Annotated[MaskStep | None, BeforeValidator(_function_alone, json_schema_input_type=str | MaskStep)] = Field(
        None, description="Your own step in masking logs, after the built-in ones."
    )

    @cached_property
    def scorers(self) -> dict[str, Scorer]:
        return {**self.checks, **(self.judge.all_criteria if self.judge else {})}

    @field_validator("cases", mode="before")
    @classmethod
    def _path_is_text(cls, cases: Any) -> Any:
        if isinstance(cases, list):
            if not cases or any(isinstance(item, str) and not format_of(split_sheet(item)[0]) for item in cases):
                raise ValueError("it is empty, or an item is no file's name")
            return [str(item) if isinstance(item, PurePath) else item for item in cases]
        return str(cases) if isinstance(cases, PurePath) else cases

    @property
    def case_fields(self) -> dict[str, str | None]:
        """Without anyone to pursue it, a `goal` is a variable."""
        return self.fields if self.user else self.fields | {"goal": None}

    @property
    def case_files(self) -> list[str]:
        """Empty where the cases stand in the eval itself."""
        return [self.cases] if isinstance(self.cases, str) else [item for item in self.cases if isinstance(item, str)]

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

    @model_validator(mode="after")
    def _each_unless_leaves_work_for_the_judge(self) -> Self:
        for name, criterion in self.judge.criteria.items() if self.judge else ():
            if (check := criterion.unless) and check not in self.checks:
                raise problem_at("judge", f'{name}: `unless` names no check "{check}". {suggest(check, self.checks)}')
            if check and self.checks[check].role != "measure" and criterion.role != "boundary":
                cause = f"an answer that fails {check} has failed, so the judge would never be asked about {name}"
                raise problem_at("checks", f"{cause}. Give {check} `role: measure`.")
        return self


def eval_schema() -> dict[str, Any]:
    schema = Eval.model_json_schema()
    # A matrix becomes systems before validation, so the model doesn't know of it.
    schema["properties"]["matrix"] = {
        "description": "Models × prompts × parameters, as shorthand for systems.",
        "type": "object",
        "required": ["models"],
    }
    schema["required"].remove("systems")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
