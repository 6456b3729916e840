"""A Prefect flow that starts a fifth of a second sooner."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow
from pydantic_core import to_jsonable_python

P = ParamSpec("P")
R = TypeVar("R")


class LeanFlow(Flow[P, R]):
    """Prefect's own flows import all of FastAPI just to turn their parameters into JSON."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return {
            name: to_jsonable_python(value, fallback=lambda unknown: f"<{type(unknown).__name__}>")
            for name, value in parameters.items()
        }


def lean_flow(function: Callable[P, R]) -> LeanFlow[P, R]:
    return LeanFlow(function, persist_result=False)
