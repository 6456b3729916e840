"""The tools that a model system may call, and what they give back."""

from copy import copy, deepcopy
from typing import Annotated, Any

from pydantic import (
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapSerializer,
    WrapValidator,
    model_validator,
)

from assay.core.files.cells import as_structure, as_text
from assay.core.files.yaml_text import load_yaml, typed
from assay.core.messages import ToolCall
from assay.core.models import Config, JsonData, JsonObject
from assay.evals.cases.case import Case
from assay.evals.scorer import Setup
from assay.evals.usercode.functions import FunctionError, FunctionReference, Functions
from assay.evals.usercode.worker import Variables


class Tool(Config):
    """A tool that a model may call."""

    name: str = Field(pattern="^[\\w.-]+$", description="The name that the model calls it by.")
    description: str = Field("", description="What the model is told about it.")
    parameters: JsonObject = Field(
        {"type": "object", "properties": {}}, description="The JSON Schema of its arguments."
    )
    strict: bool | None = Field(None, description="Asks the provider to hold the arguments to the schema.")
    result: JsonData = Field(None, description="What every call gives back.")
    python: FunctionReference | None = Field(None, description="A function f(arguments, state) that gives the result.")

    @model_validator(mode="before")
    @classmethod
    def _unwrap_openai_format(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("function"), dict):
            return data["function"] | {key: value for key, value in data.items() if key not in ("type", "function")}
        return data


def _file_or_list(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
    """Not a union, whose errors would speak of both forms."""
    return str(value) if isinstance(value, str) else handler(value)


Tools = Annotated[
    list[Tool],
    WrapValidator(_file_or_list, json_schema_input_type=list[Tool] | str),
    WrapSerializer(lambda value, handler: value if isinstance(value, str) else handler(value)),
]


class Toolbox:
    def __init__(self, tools: list[Tool] | str, setup: Setup) -> None:
        listed = _read_file(tools, setup) if isinstance(tools, str) else tools
        self._tools = {tool.name: tool for tool in listed}
        if len(self._tools) < len(listed):
            raise ValueError("two tools have the same name. Rename one of them.")
        for tool in listed:
            if tool.python and tool.result is not None:
                raise ValueError(f'the tool "{tool.name}" has both `result` and `python`. Remove one of them.')
        self._references = {tool.name: tool.python for tool in listed if tool.python}
        self._functions = Functions("tool", list(self._references.values()), setup.sources)
        for case in setup.cases:
            self.first_state(case)
            if (silent := self.for_case(case)._silent) and case.is_conversation:
                raise ValueError(
                    f'case "{case.id}" has turns, which can\'t go on after a call to "{silent[0]}". '
                    "Give that tool a `result` or a `python` function."
                )

    def for_case(self, case: Case) -> Toolbox:
        """With the case's own tools, which take the place of those of the same name."""
        if not case.tools:
            return self
        own = {tool.name: tool for tool in _validated(case.tools, f'case "{case.id}"')}
        if any(tool.python for tool in own.values()):
            raise ValueError(
                f'case "{case.id}": a case\'s tool runs no code. Give it a `result`, or move it to the system.'
            )
        toolbox = copy(self)
        toolbox._tools = self._tools | own
        toolbox._references = {name: each for name, each in self._references.items() if name not in own}
        return toolbox

    @property
    def definitions(self) -> list[dict[str, Any]]:
        return [
            {"type": "function", "function": tool.model_dump(exclude={"result", "python"}, exclude_none=True)}
            for tool in self._tools.values()
        ]

    @property
    def _silent(self) -> list[str]:
        return [name for name, tool in self._tools.items() if tool.result is None and not tool.python]

    def first_state(self, case: Case) -> dict[str, Any] | None:
        """Each trial starts from its own copy of the case's `initial_state`. Without functions there is no state."""
        if not self._references:
            return None
        state = typed(as_structure(Variables(case.variables).get("initial_state") or {}))
        if not isinstance(state, dict):
            raise ValueError(f'the initial_state of case "{case.id}" is no JSON object. Write it as {{"key": …}}.')
        return deepcopy(state)

    def can_answer(self, calls: list[ToolCall]) -> bool:
        return not any(call["name"] in self._silent for call in calls)

    async def result(self, call: ToolCall, state: dict[str, Any] | None, timeout: float) -> str:
        """The model is told of its own mistakes, and of a ValueError. Any other exception is the tool's fault."""
        name, arguments = call["name"], {} if call["arguments"] is None else call["arguments"]
        if name not in self._tools:
            return f"Error: there is no tool named {name}."
        if not isinstance(arguments, dict):
            return "Error: the arguments are not a JSON object."
        required = self._tools[name].parameters.get("required") or ()
        if lacking := [str(key) for key in required if key not in arguments]:
            return f"Error: the arguments lack {', '.join(lacking)}."
        if name not in self._references:
            return as_text(self._tools[name].result)
        assert state is not None
        try:
            reply = await self._functions.call(self._references[name], [arguments, state], timeout)
        except FunctionError as error:
            if "ValueError" not in error.types:
                raise
            reply = error.reply | {"value": f"Error: {error.text}"}
        state.clear()
        state.update(reply["state"])
        return as_text(reply["value"])


def _read_file(name: str, setup: Setup) -> list[Tool]:
    tools = load_yaml(setup.sources.text(name), name).data
    if not isinstance(tools, list) or not tools:
        raise ValueError(f"{name} holds no list of tools. Write each as {{name, description, parameters}}.")
    return _validated(tools, name)


def _validated(tools: list[Any], name: str) -> list[Tool]:
    try:
        return [Tool.model_validate(tool) for tool in tools]
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{name}: {' '.join([*map(str, first['loc']), first['msg']])}") from None
