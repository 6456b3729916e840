"""What every flow of assay has in common."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from prefect import Flow
from prefect.states import Completed
from pydantic_core import to_jsonable_python

from assay.core.masking import mask

P = ParamSpec("P")
R = TypeVar("R")


class LeanFlow(Flow[P, R]):
    """Starts a fifth of a second sooner than Prefect's own, which import FastAPI to turn their parameters into JSON."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return {
            name: to_jsonable_python(value, fallback=lambda unknown: f"<{type(unknown).__name__}>")
            for name, value in parameters.items()
        }


def lean_flow(run_name: str) -> Callable[[Callable[P, R]], LeanFlow[P, R]]:
    """`run_name` names each run in Prefect's UI, and is filled in from the parameters."""
    return lambda function: LeanFlow(function, flow_run_name=run_name, persist_result=False)


def ended_as[R](name: str, message: str, result: R) -> R:
    """Give a flow's result inside a final state that names the outcome. Its caller gets the result itself.

    A failed gate is a completed flow: the pipeline did its work.
    """
    return cast(R, Completed(name=name, message=mask(message), data=result))
