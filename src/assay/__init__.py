"""Evaluate LLM systems. Start with `assay.run("eval.yaml")`."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# These libraries call home unless told not to, and read the switches when they are imported.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_OFFLINE_MODE": "true",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
}.items():
    os.environ.setdefault(_name, _value)

if TYPE_CHECKING:
    from assay.api import Result, run
    from assay.core.errors import InputError
    from assay.core.score import Score
    from assay.evals.config import Eval

__all__ = ["Eval", "InputError", "Result", "Score", "run"]

# Imported on first use, so that `assay --help` pays for none of them.
_HOMES = {"Eval": "evals.config", "InputError": "core.errors", "Result": "api", "Score": "core.score", "run": "api"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'assay' has no attribute {name!r}")
    return getattr(import_module(f"assay.{_HOMES[name]}"), name)
