"""Sandboxed Jinja templates. A case's text is only ever a value in one, never a template itself."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from jinja2 import FunctionLoader, StrictUndefined, TemplateSyntaxError, Undefined, meta, pass_context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from assay.core.errors import InputError
from assay.core.files.cells import as_structure, as_text
from assay.core.files.row import column_key
from assay.core.masking import describe
from assay.evals.cases.case import CASE_FIELDS, Case
from assay.evals.sources import Sources

FILE_NAME = re.compile(r"[^\n{}:?]+\.(j2|jinja2?|txt|md|prompt|tmpl|ya?ml|json)", re.IGNORECASE)


class _Lacking(StrictUndefined):
    """An error when printed, but false in `{% if note %}`, which is how an optional column is used."""

    def __bool__(self) -> bool:  # type: ignore[override]
        return False

    def _fail_with_undefined_error(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _LacksVariable(self._undefined_name)

    __str__ = __iter__ = __len__ = __getitem__ = _fail_with_undefined_error


class _LacksVariable(Exception):
    pass


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """`order.items` is the key where there is one, and not the mapping's method."""
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)


class _AsWritten:
    """A list or mapping that prints as its cell has it, or else as JSON."""

    text: str

    def __str__(self) -> str:
        return self.text


class _List(_AsWritten, list[Any]):
    pass


class _Mapping(_AsWritten, dict[str, Any]):
    pass


def _variable(value: Any) -> Any:
    if not isinstance(structure := as_structure(value), list | dict):
        return value
    held = _List(structure) if isinstance(structure, list) else _Mapping(structure)
    held.text = as_text(value)
    return held


def _printed(value: Any) -> str:
    if not isinstance(value, Undefined) and (callable(value) or isinstance(value, Iterator)):
        raise TypeError("it prints a method or an iterator. Check the key's name, or add `| list`")
    return as_text(value) if type(value) in (list, dict) else str(value)


def text_or_file(written: str, sources: Sources) -> str:
    """The text of the file that `written` names, or else `written` itself."""
    return sources.text(written) if FILE_NAME.fullmatch(written) else written


class Template:
    def __init__(self, text: str, sources: Sources, escape: Callable[[str], str] = str) -> None:
        """`escape` is applied to each value that is filled in."""
        self._environment = _Environment(
            loader=FunctionLoader(sources.text),
            undefined=_Lacking,
            auto_reload=False,
            finalize=pass_context(lambda _, value: escape(_printed(value))),
        )
        self._environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
        self._sources, self._included = sources, set[str]()
        self.variables: set[str] = set()
        self._scan(text, "the template")
        self._template = self._environment.from_string(text)
        is_plain = not any(opening in text for opening in ("{{", "{%", "{#"))
        self._constant = text.removesuffix("\n") if is_plain else None
        self._keys = {name: column_key(name) for name in self.variables}

    def _scan(self, text: str, name: str) -> None:
        try:
            tree = self._environment.parse(text)
            self.variables |= meta.find_undeclared_variables(tree)
        except TemplateSyntaxError as error:
            raise ValueError(f"line {error.lineno} of {name} is not valid Jinja: {error.message}") from None
        for included in meta.find_referenced_templates(tree):
            if included and included not in self._included:
                self._included.add(included)
                self._scan(self._sources.text(included), included)

    def render(self, case: Case, **more: Any) -> str:
        if self._constant is not None:
            return self._constant
        folded = {column_key(name): _variable(value) for name, value in case.variables.items()}
        values = {**folded, **{name: folded[key] for name, key in self._keys.items() if key in folded}}
        try:
            return self._template.render(values, **{"input": case.question, **more})
        except _LacksVariable as lacking:
            has = ", ".join(["input", *more, *folded])
            raise ValueError(
                f'case "{case.id}" has no variable "{lacking}" (it has: {has}). '
                f"Fill that column, or write {{{{ {lacking} | default('') }}}}."
                + (" A system never gets this field of a case." if str(lacking) in CASE_FIELDS else "")
            ) from None
        except InputError:
            raise
        except Exception as error:
            raise ValueError(f'the template fails on case "{case.id}": {describe(error)}') from None
