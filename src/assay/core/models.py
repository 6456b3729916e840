"""Base models: `Config` for the parts of the eval file, and `Record` for what is stored as JSON."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from assay.core.errors import suggest
from assay.core.files.cells import as_text
from assay.core.files.yaml_text import typed


class Config(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        defer_build=True,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                raise problem_at(key, f'unknown key "{key}". {suggest(str(key), known)}')
        return data


def problem_at(key: str, message: str) -> PydanticCustomError:
    """A validation error that points at one key below the part being validated."""
    return PydanticCustomError("at_key", "{message}", {"key": key, "message": message})


def by_type[ConfigT: Config](
    kinds: Mapping[str, type[ConfigT]], default: str | None = None
) -> Callable[[Any], ConfigT]:
    """A validator that picks the class named by `type`."""

    def pick(data: Any) -> ConfigT:
        if isinstance(data, BaseModel):
            return data  # type: ignore[return-value]
        name = data.get("type", default) if isinstance(data, dict) else None
        if name is None:
            raise ValueError(f"give it a type, as in {{type: {next(iter(kinds))}}}. {suggest('', kinds)}")
        if (kind := str(name).strip().lower()) not in kinds:
            raise problem_at("type", f'unknown type "{name}". {suggest(str(name), kinds)}')
        return kinds[kind].model_validate(data | {"type": kind} if "type" in data else data)

    return pick


def _one_or_more(value: Any) -> Any:
    return [as_text(item) for item in (value if isinstance(value, list) else [value])]


def _share(value: Any) -> Any:
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


# Free-form values, such as a request's parameters, where an unquoted 0.5 or true is meant as JSON would read it.
JsonData = Annotated[Any, BeforeValidator(typed)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(typed)]
Texts = Annotated[list[str], BeforeValidator(_one_or_more, json_schema_input_type=str | float | list[str | float])]
Amount = Annotated[float, BeforeValidator(_share, json_schema_input_type=float | str)]
Share = Annotated[Amount, Field(ge=0, le=1)]


class Record(BaseModel):
    """Stored as JSON. A later release may add fields, each with a default."""

    model_config = ConfigDict(defer_build=True)
