"""YAML whose scalars stay text as typed, with the line of every key."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from assay.core.errors import InputError
from assay.core.files.limits import MAX_NESTING, MAX_YAML_CHARACTERS, MAX_YAML_NODES, TOO_DEEP

_UNTAGGED = "untagged"
_STANDARD_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "int", "float", "bool", "null", "seq", "map")}
_BOOLEANS = {"true": True, "True": True, "false": False, "False": False}
_JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,300})((?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?)")
_QUOTE_BRACES = 'Put quotes around a value with ${...} or {{ ... }} in it, as in "${NAME}" or "{{ input }}".'


class Plain(str):
    """A scalar typed without quotes. Whoever reads it decides whether `007` or `no` is more than text."""

    __slots__ = ()


class _Composer(yaml.CBaseLoader):
    DEFAULT_SCALAR_TAG = _UNTAGGED  # type: ignore[misc]


@dataclass(frozen=True, slots=True)
class Document:
    data: Any
    _root: yaml.Node | None

    def line(self, path: Sequence[str | int]) -> int:
        """The line of the key or item at that path, or else of its nearest parent that exists."""
        if (node := self._root) is None:
            return 1
        mark = node.start_mark
        for step in path:
            if isinstance(node, yaml.MappingNode) and (entry := _entries(node).get(str(step))):
                mark, node = entry[0].start_mark, entry[1]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and 0 <= step < len(node.value):
                mark, node = node.value[step].start_mark, node.value[step]
            else:
                break
        return int(mark.line) + 1


def load_yaml(text: str, name: str) -> Document:
    """Unquoted `null`, `~` and nothing are None; other unquoted scalars are `Plain`, and quoted ones `str`."""
    try:
        check_yaml_limits(text, name)
        roots = [root for root in yaml.compose_all(text, _Composer) if root.value != ""]
        if len(roots) > 1:
            raise _Fault(roots[1], "a second document starts here. Remove the --- above it.")
        if not roots:
            return Document(None, None)
        # The same line breaks as YAML's, since it refuses the control characters that Python splits at too.
        lines = text.splitlines() if re.search(r" #\d", text) else []
        return Document(_value(roots[0], lines), roots[0])
    except _Fault as fault:
        raise InputError(f"{name}, line {fault.line}: {fault}") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, name) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise InputError(f"{name}, line {line}: YAML allows no control characters. Remove it.") from None


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        # Quoted where our reader would take the text for a number.
        is_quoted = tag.endswith(":str") and _JSON_NUMBER.fullmatch(value)
        return super().represent_scalar(tag, value, "|" if "\n" in value else "'" if is_quoted else style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def dump_yaml(data: Any) -> str:
    """For people to read and edit: in the order given, and with texts of several lines as blocks."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=116)


def typed(value: Any) -> Any:
    """Each `Plain` that is written as a JSON number or boolean becomes one, and every other a `str`."""
    return _map_plain(value, _json_scalar)


def untyped(value: Any) -> Any:
    """Each `Plain` becomes a `str`."""
    return _map_plain(value, str)


def _map_plain(value: Any, convert: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _map_plain(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [_map_plain(item, convert) for item in value]
    return convert(value) if isinstance(value, Plain) else value


def _json_scalar(text: str) -> Any:
    if (number := _JSON_NUMBER.fullmatch(text)) and math.isfinite(float(text)):
        return float(text) if number[1] else int(text)
    return _BOOLEANS.get(text, str(text))


class _Fault(Exception):
    def __init__(self, node: yaml.Node, message: str) -> None:
        super().__init__(message)
        self.line = node.start_mark.line + 1


def _value(node: yaml.Node, lines: list[str]) -> Any:
    if node.tag != _UNTAGGED and node.tag not in _STANDARD_TAGS:
        raise _Fault(node, f'"{node.tag}" is read as a YAML tag. Put quotes around a value that starts with "!".')
    if isinstance(node, yaml.MappingNode):
        return {key: _value(child, lines) for key, (_, child) in _entries(node).items()}
    if isinstance(node, yaml.SequenceNode):
        return [_value(child, lines) for child in node.value]
    if (isinstance(node, yaml.ScalarNode) and node.style) or node.tag.endswith(":str"):
        return node.value
    end = node.end_mark
    if end.line < len(lines) and re.fullmatch(r" #\d", lines[end.line][end.column : end.column + 3]):
        raise _Fault(node, 'YAML drops the text from "#" on. Put quotes around the value, or a space after the "#".')
    return None if node.value in ("", "~", "null") else Plain(node.value)


def _entries(node: yaml.MappingNode) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """The key and value nodes by key, with those that `<<` merges in."""
    own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, child in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _Fault(key, f"a list or mapping stands where a key should. {_QUOTE_BRACES}")
        if key.value == "<<" and not key.style:
            for source in child.value if isinstance(child, yaml.SequenceNode) else [child]:
                if not isinstance(source, yaml.MappingNode):
                    raise _Fault(key, "<< merges only mappings. Point it at the anchor of one, as in <<: *defaults.")
                for merged_key, entry in _entries(source).items():
                    merged.setdefault(merged_key, entry)
        elif key.value in own:
            first = own[key.value][0].start_mark.line + 1
            raise _Fault(key, f'the key "{key.value}" is already set in line {first}. Remove one of them.')
        else:
            own[key.value] = key, child
    return merged | own


def _syntax_error(error: yaml.MarkedYAMLError, text: str, name: str) -> InputError:
    lines = text.splitlines() or [""]
    # An open quote or bracket is noticed only later, so the place to mend is where it opened.
    left_open = re.search("quoted scalar|flow (mapping|sequence)|simple key", error.context or "")
    mark = (left_open and error.context_mark) or error.problem_mark
    number = min(mark.line + 1 if mark else 1, len(lines))
    line, problem = lines[number - 1], error.problem or ""
    if "nesting depth" in problem:
        return InputError(f"{name}, line {number}: {TOO_DEEP}.")
    if re.match(r" *\t", line) or "tab character" in problem:
        fix = "Indent with spaces, not tabs."
    elif ":\u00a0" in "".join(lines[max(0, number - 2) : number]):
        fix = "Replace the no-break space after the colon, in this line or the one above, with a plain space."
    elif "escape" in problem or "hexdecimal" in problem:
        fix = "Put single quotes around a value with a backslash in it."
    elif "${" in line or "{{" in line:
        fix = _QUOTE_BRACES
    else:
        fix = 'Check the indentation, close every quote and bracket, and put quotes around text with ": " in it.'
    return InputError(f"{name}, line {number}: this is not valid YAML ({problem}). {fix}")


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
