"""Measures YAML before it is built: aliases multiply, and deep nesting would overflow the composer's C stack."""

from dataclasses import dataclass

import yaml

from assay.errors import InputError
from assay.files.limits import MAX_NESTING, MAX_YAML_CHARACTERS, MAX_YAML_NODES, TOO_DEEP


@dataclass(slots=True)
class _Size:
    anchor: str | None
    nodes: int = 1
    characters: int = 0
    levels: int = 0


def check_yaml_limits(text: str, name: str) -> None:
    anchors: dict[str | None, _Size] = {}
    parents = [_Size(None)]
    nodes = characters = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            size = parents.pop()
        else:
            if isinstance(event, yaml.ScalarEvent):
                size = _Size(event.anchor, characters=len(event.value))
            elif isinstance(event, yaml.CollectionStartEvent):
                size = _Size(event.anchor, levels=1)
            elif not isinstance(event, yaml.AliasEvent):
                continue
            elif event.anchor in anchors:
                size = anchors[event.anchor]
            else:
                fix = 'Define it above, or put quotes around a value that starts with "*"'
                raise _refusal(name, event, f"*{event.anchor} refers to no finished anchor. {fix}")
            nodes += size.nodes
            characters += size.characters
            if nodes > MAX_YAML_NODES or characters > MAX_YAML_CHARACTERS:
                limit = f"{MAX_YAML_NODES:,} values or {MAX_YAML_CHARACTERS:,} characters, with what aliases repeat"
                raise _refusal(name, event, f"the file passes the limit of {limit}. Use fewer aliases, or JSONL")
            if len(parents) - 1 + size.levels > MAX_NESTING:
                raise _refusal(name, event, TOO_DEEP)
            if isinstance(event, yaml.CollectionStartEvent):
                parents.append(size)
                continue
        if size.anchor:
            anchors[size.anchor] = size
        parent = parents[-1]
        parent.nodes += size.nodes
        parent.characters += size.characters
        parent.levels = max(parent.levels, size.levels + 1)


def _refusal(name: str, event: yaml.Event, message: str) -> InputError:
    return InputError(f"{name}, line {event.start_mark.line + 1 if event.start_mark else 1}: {message}.")
