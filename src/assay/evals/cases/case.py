"""A case: an input, and what a good answer to it must hold."""

from typing import Annotated, Any, Literal, get_args
from unicodedata import normalize

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from assay.core.files.cells import as_list, as_structure, as_text
from assay.core.files.row import column_key
from assay.core.hashing import digest
from assay.core.messages import RawMessage, transcript_text
from assay.core.transcript import read_message, read_transcript
from assay.evals.cases.attachments import Attachment

Kind = Literal["typical", "hard", "edge", "refusal", "regression"]
Split = Literal["dev", "holdout"]


def read_input(value: Any) -> Any:
    messages = as_structure(value)
    if isinstance(messages, list) and messages and all(isinstance(m, dict) and "role" in m for m in messages):
        return messages
    return as_text(value)


def _accepted(value: Any) -> list[Any]:
    """Typed numbers stay numbers, since no locale may change what they mean."""
    several = as_structure(value)
    items = several if isinstance(several, list) and several else [value]
    return [item if type(item) in (int, float) else as_text(item) for item in items if item not in ("", None, [])]


def _lines(value: Any) -> list[str]:
    several = as_structure(value)
    if isinstance(several, dict):
        several = list(several.values())
    items = several if isinstance(several, list) else as_text(several).splitlines()
    return [text for item in items if (text := as_text(item).strip())]


def _relevant(value: Any) -> dict[str, Any]:
    graded = as_structure(value)
    return graded if isinstance(graded, dict) else dict.fromkeys(as_list(value), 1.0)


def _calls(value: Any) -> list[Any]:
    calls = as_structure(value)
    return calls if isinstance(calls, list) else [calls] if isinstance(calls, dict) else as_list(value)


def _one_of(field: str, choices: Any) -> BeforeValidator:
    def read(value: Any) -> str:
        if (word := as_text(value).strip().lower()) in get_args(choices):
            return word
        raise ValueError(
            f'"{value}" is not one of {", ".join(get_args(choices))}. Correct it, or if this column '
            f"means something else, add `fields: {{{field}: null}}` to the eval to make it a variable."
        )

    return BeforeValidator(read)


def _objects(field: str, example: str) -> BeforeValidator:
    def read(value: Any) -> Any:
        if isinstance(given := as_structure(value), dict):
            is_named = all(isinstance(each, dict) for each in given.values()) and field == "checks"
            given = list(given.values()) if is_named else [given]
        if isinstance(given, list) and all(isinstance(each, dict) for each in given):
            return given
        raise ValueError(
            f"write them as a list, such as {example}. If this column means something else, "
            f"add `fields: {{{field}: null}}` to the eval to make it a variable."
        )

    return BeforeValidator(read)


Lines = Annotated[list[str], BeforeValidator(_lines)]


class Case(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: Annotated[str, BeforeValidator(lambda value: plain(as_text(value)))] = ""
    input: Annotated[str | list[RawMessage], BeforeValidator(read_input)]
    turns: Lines = Field(default_factory=list)
    # What a simulated user wants. Where it is the input too, that user speaks first.
    goal: Annotated[str | None, BeforeValidator(as_text)] = None
    attachments: list[Attachment] = Field(default_factory=list)
    tools: Annotated[list[dict[str, Any]], _objects("tools", '[{"name": "search"}]')] = Field(default_factory=list)
    checks: Annotated[list[dict[str, Any]], _objects("checks", '[{"type": "contains", "value": "Paris"}]')] = Field(
        default_factory=list
    )
    accepted: Annotated[list[Any], BeforeValidator(_accepted)] = Field(default_factory=list, alias="expected")
    criteria: Lines = Field(default_factory=list)
    key_points: Lines = Field(default_factory=list)
    tags: Annotated[list[str], BeforeValidator(lambda tags: sorted(set(map(plain, as_list(tags)))))] = Field(
        default_factory=list
    )
    kind: Annotated[Kind, _one_of("kind", Kind)] = "typical"
    split: Annotated[Split, _one_of("split", Split)] = "dev"
    relevant: Annotated[dict[str, float] | None, BeforeValidator(_relevant)] = None
    expected_tools: Annotated[list[Any] | None, BeforeValidator(_calls)] = None
    expected_state: Annotated[Any, BeforeValidator(as_structure)] = None
    source: Annotated[str | None, BeforeValidator(as_text)] = None
    variables: dict[str, Any] = Field(default_factory=dict)

    @property
    def expected(self) -> Any:
        """As the file gave it: nothing, one answer or a list of them. `accepted` is always the list."""
        return self.accepted[0] if len(self.accepted) == 1 else self.accepted or None

    @property
    def question(self) -> str:
        """The input's text, or that of its last message."""
        return self.input if isinstance(self.input, str) else read_message(self.input[-1]).text

    @property
    def input_text(self) -> str:
        """The whole input, for a person or a judge to read."""
        return self.input if isinstance(self.input, str) else transcript_text(read_transcript(self.input))

    @property
    def messages(self) -> list[RawMessage]:
        return [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.goal)

    @property
    def has_answer(self) -> bool:
        """Whether the case itself shows that there is something to say."""
        return self.kind != "refusal" and bool(self.accepted or self.key_points or self.relevant)

    def record(self) -> dict[str, Any]:
        """The fields that say something, under their names in a file."""
        return {
            _COLUMN_OF[name]: [each.model_dump() for each in value] if name == "attachments" else value
            for name, value in self.__dict__.items()
            if value is not None and value != _UNSAID.get(name)
        }

    def content(self) -> dict[str, Any]:
        """What counts in hashes: the record without its id, the same from every file format."""
        content = self.record()
        content.pop("id", None)
        content["input"] = _comparable(self.input)
        for name in ("expected", "criteria", "key_points", "turns", "source", "goal", "tools", "checks"):
            if name in content:
                content[name] = _comparable(content[name])
        if self.tags:
            content["tags"] = sorted({tag.casefold() for tag in self.tags})
        if self.variables:
            content["variables"] = {column_key(name): _comparable(value) for name, value in self.variables.items()}
        return content

    def asked(self) -> str:
        """A hash of all that a system gets to see."""
        content = self.content()
        further = {name: content[name] for name in ("goal", "attachments", "tools") if name in content}
        return digest([content.get(name) for name in ("input", "turns", "variables")] + [further] * bool(further))

    def judged(self) -> str:
        """A hash of all that a judge's verdict can rest on."""
        return digest(
            {name: part for name, part in self.content().items() if name not in ("tags", "source", "split", "checks")}
        )


class LoggedCase(Case):
    """A request from a log. It expects nothing, and the earlier replies in its input are the system's own."""


_COLUMN_OF = {name: field.alias or name for name, field in Case.model_fields.items()}
_UNSAID = {name: field.get_default(call_default_factory=True) for name, field in Case.model_fields.items()}
CASE_FIELDS = tuple(column for column in _COLUMN_OF.values() if column != "variables")
# What a good answer must hold, which a system never gets to see.
EXPECTATIONS = ("expected", "criteria", "key_points", "relevant", "expected_tools", "expected_state", "checks")


def plain(text: str) -> str:
    return normalize("NFC", text).replace("\r\n", "\n").strip()


def _comparable(value: Any) -> Any:
    if isinstance(value, list):
        return [_comparable(item) for item in value]
    if isinstance(value, dict):
        return {key: _comparable(item) for key, item in value.items() if item is not None}
    return plain(as_text(value))
