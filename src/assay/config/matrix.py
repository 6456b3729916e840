"""`matrix`: models × prompts × parameters, as shorthand for systems."""

from itertools import product
from math import prod
from pathlib import PurePath
from typing import Any

MOST_SYSTEMS = 1000


def expand_matrix(matrix: Any) -> dict[str, Any]:
    """A system for each combination, named by the values that vary. Other keys are shared by all of them."""
    if not isinstance(matrix, dict) or not matrix.get("models") or not isinstance(matrix.get("params", {}), dict):
        raise ValueError("write it as matrix: {models: [a, b], prompts: [short.j2], params: {temperature: [0, 1]}}.")
    shared = {key: value for key, value in matrix.items() if key not in ("models", "prompts", "params")}
    models = _named(matrix["models"], lambda model: model.get("model", "") if isinstance(model, dict) else model)
    prompts = _named(matrix.get("prompts", [None]), lambda prompt: PurePath(str(prompt)).stem[:30])
    params = {key: value if isinstance(value, list) else [value] for key, value in matrix.get("params", {}).items()}
    if (count := len(models) * len(prompts) * prod(map(len, params.values()))) > MOST_SYSTEMS:
        raise ValueError(f"it makes {count:,} systems, and the limit is {MOST_SYSTEMS:,}. Try fewer values at a time.")
    systems = {}
    for (model_name, model), (prompt_name, prompt), *values in product(models, prompts, *params.values()):
        chosen = dict(zip(params, values, strict=True))
        parts = [model_name, *([prompt_name] if len(prompts) > 1 else [])]
        parts += [f"{key}={value}" for key, value in chosen.items() if len(params[key]) > 1]
        system = shared | (model if isinstance(model, dict) else {"model": model})
        system |= {"params": system.get("params", {}) | chosen} | ({} if prompt is None else {"prompt": prompt})
        systems[",".join(parts)] = system
    if len(systems) < count:
        raise ValueError("two combinations get the same name. Name them, as in prompts: {short: a.j2, long: b.j2}.")
    return systems


def _named(values: Any, name_of: Any) -> list[tuple[str, Any]]:
    if isinstance(values, dict):
        return list(values.items())
    return [(str(name_of(value)), value) for value in (values if isinstance(values, list) else [values])]
