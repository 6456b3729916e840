"""The tuning file: by criterion, guidance and worked examples for the judge."""

from collections.abc import Mapping
from typing import Annotated

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from assay.core.errors import InputError
from assay.core.files.yaml_text import dump_yaml, load_yaml, typed
from assay.core.models import Config

TUNING_SUFFIX = "tuning.yaml"
_HEAD = "# The judge reads this before each answer. You may edit it; the judge is then calibrated again.\n"


class Example(Config):
    """An answer as the judge sees one, with the verdict or grade that people gave it."""

    shown: dict[str, str] = Field(min_length=1)
    verdict: Annotated[bool | int, BeforeValidator(typed)]
    note: str = ""


class Tuning(Config):
    guidance: str = ""
    examples: list[Example] = []


def read_tunings(text: str, name: str) -> dict[str, Tuning]:
    document = load_yaml(text, name)
    try:
        return TypeAdapter(dict[str, Tuning]).validate_python(document.data or {})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        place = f"{name}, line {document.line(error['loc'])}: {'.'.join(map(str, error['loc']))}"
        raise InputError(f"{place}: {error['msg'].rstrip('.')}. Mend it, or restore the file from git.") from None


def tunings_text(tunings: Mapping[str, Tuning]) -> str:
    data = {name: tuning.model_dump(exclude_defaults=True) for name, tuning in tunings.items()}
    return _HEAD + dump_yaml(data)
