"""The kinds of system that answer cases. A new kind is one class and one line here."""

from typing import Annotated, Any, Union

from pydantic import BeforeValidator, SerializeAsAny

from assay.core.errors import suggest
from assay.core.models import problem_at
from assay.evals.systems.base import System
from assay.evals.systems.command import CommandSystem
from assay.evals.systems.http import HttpSystem
from assay.evals.systems.model import ModelSystem
from assay.evals.systems.python import PythonSystem
from assay.evals.systems.recorded import RecordedSystem

# Each under the key that marks it in the eval file.
KINDS: dict[str, type[System]] = {
    "model": ModelSystem,
    "python": PythonSystem,
    "command": CommandSystem,
    "http": HttpSystem,
    "recorded": RecordedSystem,
}


def _by_key(data: Any) -> Any:
    if isinstance(data, System):
        return data
    if callable(data):
        data = {"python": data}
    keys = list(data) if isinstance(data, dict) else []
    named = [key for key in KINDS if key in keys]
    if len(named) == 1:
        return KINDS[named[0]].model_validate(data)
    known = {name for kind in KINDS.values() for name in kind.model_fields}
    for key in keys:
        if key not in known:
            raise problem_at(key, f'unknown key "{key}". {suggest(key, sorted(known))}')
    raise ValueError(
        f"a system needs exactly one of the keys {', '.join(KINDS)}, as in {{model: openai/gpt-6.1-terra}}."
    )


AnySystem = Annotated[
    SerializeAsAny[System],
    BeforeValidator(_by_key, json_schema_input_type=Union[*KINDS.values()]),
]
