"""Reading a promptfoo config: its files, references and tests."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from glob import glob
from itertools import product
from pathlib import Path
from typing import Any

from jinja2 import ChainableUndefined
from jinja2.sandbox import ImmutableSandboxedEnvironment

from assay.core.errors import InputError
from assay.core.files.cells import as_text
from assay.core.files.paths import value_at
from assay.core.files.rows import read_rows
from assay.core.files.text import decode, read_bytes
from assay.core.files.yaml_text import load_yaml, typed
from assay.evals.cases.attachments import project_of

Part = dict[str, Any]

FILE = "file://"
MOST_TESTS = 1_000_000
_STRUCTURED = (".yaml", ".yml", ".json")
_CODE = (".js", ".cjs", ".mjs", ".ts", ".py", ".rb", ".sh")
_MEDIA = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf", ".mp3", ".mp4", ".wav")
_SHORT_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
# Any other word before a colon is a part of the expected text.
_TYPES = (
    "answer-relevance|bleu|classifier|i?contains(?:-(?:all|any|html|json|sql|xml))?|context-[a-z]+|cost|equals|eval|fn"
    "|factuality|finish-reason|g-eval|gleu|grade|guardrails|is-[a-z-]+|javascript|latency|levenshtein|llm-rubric|meteor"
    "|model-graded-[a-z]+|moderation|perplexity(?:-score)?|pi|python|regex|rouge-[nls]|ruby|similar(?::[a-z]+(?=[:(]))?"
    "|starts-with|tool-call-f1|trace-[a-z-]+|webhook|word-count"
)
_IN_A_CELL = re.compile(rf"(not-)?({_TYPES})(?:\((\d+(?:\.\d+)?)\))?(?::(.*))?", re.DOTALL)
_templates = ImmutableSandboxedEnvironment(undefined=ChainableUndefined, keep_trailing_newline=True)


class NotCarriedError(Exception):
    """Its message names what has no counterpart."""


def rendered(value: Any, variables: Part) -> Any:
    """With a test's variables filled in, as promptfoo does for an assertion's value."""
    if isinstance(value, list):
        return [rendered(item, variables) for item in value]
    if not isinstance(value, str) or not ("{{" in value or "{%" in value):
        return value
    if re.search(r"\{\{\s*env\b", value):
        raise NotCarriedError("a template that reads the environment")
    try:
        return _templates.from_string(value).render(variables)
    except Exception:
        raise NotCarriedError("a template that Jinja can't fill") from None


def comma_separated(value: Any) -> list[str]:
    items = (
        value if isinstance(value, list) else map(str.strip, next(csv.reader([as_text(value)], skipinitialspace=True)))
    )
    return [as_text(item) for item in items if item != ""]


class Suite:
    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.absolute().parent
        # What is not carried over, with the number of places where it stands.
        self.left_out: Counter[str] = Counter()
        # The environment variables that take the place of secrets.
        self.variables: set[str] = set()
        if path.suffix.lower() not in _STRUCTURED:
            raise InputError(f"{path.name}: only a config in YAML or JSON is read. Save it as promptfooconfig.yaml.")
        self.config = self._document(path)
        if not isinstance(self.config, dict) or not self.config.keys() & {"prompts", "providers", "targets"}:
            raise InputError(f"{path.name} has no prompts or providers, so it is no promptfoo config. Name that file.")
        self.config = self._resolved(self.config, 0)

    def _document(self, path: Path) -> Any:
        return typed(load_yaml(decode(read_bytes(str(path))), path.name).data)

    def _resolved(self, value: Any, depth: int) -> Any:
        if depth > 100:
            raise InputError(f"{self.path.name}: a $ref leads back to itself. Remove it.")
        if isinstance(value, dict) and isinstance(reference := value.get("$ref"), str):
            name, _, inner = reference.partition("#")
            try:
                return self._resolved(
                    value_at(inner.replace("/", "."), self.load(name) if name else self.config), depth + 1
                )
            except LookupError:
                # A JSON Schema has references of its own.
                return value
        if isinstance(value, dict):
            return {key: self._resolved(item, depth + 1) for key, item in value.items()}
        return [self._resolved(item, depth + 1) for item in value] if isinstance(value, list) else value

    def locate(self, name: str) -> Path:
        """A file's text ends up in cases and goes to a model, so it must be the project's."""
        path = (self.folder / name.removeprefix(FILE)).resolve()
        if not path.is_relative_to(project_of(self.folder)):
            raise InputError(f"{self.path.name}: {name} is outside the project. Copy it beside the config.")
        return path

    def files(self, pattern: str) -> list[Path]:
        name = pattern.removeprefix(FILE)
        found = sorted(glob(name, root_dir=self.folder, recursive=True)) if re.search(r"[*?]", name) else [name]
        if not found:
            raise InputError(f"{self.path.name}: no file matches {pattern}. Check its path.")
        return list(map(self.locate, found))

    def load(self, name: str) -> Any:
        """A file's data, or its text."""
        path = self.locate(name)
        ending = path.suffix.lower().partition(":")[0]
        if ending in _CODE or ending in _MEDIA:
            raise NotCarriedError(f"a value from a {ending} file")
        return self._document(path) if ending in _STRUCTURED else decode(read_bytes(str(path))).strip()

    def inline(self, value: Any) -> Any:
        return self.load(value) if isinstance(value, str) and value.startswith(FILE) else value

    def tests(self) -> Iterator[Part]:
        """Each with the defaults laid under it, and one for each combination of its variables."""
        default = self.inline(self.config.get("defaultTest")) or {}
        default = self._with_vars(default, self.folder)
        tests = list(self._listed(self.config.get("tests")))
        for scenario in self._listed(self.config.get("scenarios")):
            own = list(self._listed(scenario.get("tests"))) or [{}]
            tests += [_merged(base, test) for base in self._listed(scenario.get("config")) for test in own]
        count = 0
        for test in tests or [{}]:
            test = _merged(default, test)
            expands = not test["options"].get("disableVarExpansion")
            for values in product(*(self._choices(value, expands) for value in test["vars"].values())):
                if (count := count + 1) > MOST_TESTS:
                    raise InputError(f"{self.path.name}: its variables make over {MOST_TESTS:,} tests. List fewer.")
                yield test | {"vars": dict(zip(test["vars"], values, strict=True))}

    def _choices(self, value: Any, expands: bool) -> list[Any]:
        if isinstance(value, str) and value.startswith(FILE) and "*" in value:
            return [f"{FILE}{path}" for path in self.files(value)]
        return value if expands and isinstance(value, list) and value and isinstance(value[0], str) else [value]

    def _with_vars(self, test: Part, folder: Path) -> Part:
        """Files of variables are found from the file that holds the test."""
        if not isinstance(names := test.get("vars"), str | list):
            return test
        patterns = (str(folder / name.removeprefix(FILE)) for name in (names if isinstance(names, list) else [names]))
        found = (self._document(path) for pattern in patterns for path in self.files(pattern))
        return test | {"vars": {name: value for each in found for name, value in each.items()}}

    def _listed(self, written: Any, folder: Path | None = None) -> Iterator[Part]:
        for item in written if isinstance(written, list) else [written] if written else []:
            if isinstance(item, dict) and "path" not in item:
                yield self._with_vars(item, folder or self.folder)
                continue
            name = as_text(item["path"] if isinstance(item, dict) else item)
            if "://" in name.removeprefix(FILE) or Path(name).suffix.partition(":")[0] in _CODE:
                raise InputError(f"{self.path.name}: the tests in {name} can't be read. Save them as CSV or YAML.")
            for path in self.files(name):
                if path.suffix.lower() in _STRUCTURED:
                    yield from self._listed(self._resolved(self._document(path), 0), path.parent)
                else:
                    rows = (row.cells for row in read_rows(str(path), ["__expected", "__expected1", "vars"]))
                    yield from rows if path.suffix.lower() == ".jsonl" else map(_test_in, rows)


def _merged(default: Part, test: Part) -> Part:
    merged = default | test
    for key in ("vars", "options", "metadata"):
        merged[key] = (default.get(key) or {}) | (test.get(key) or {})
    inherited = [] if merged["options"].get("disableDefaultAsserts") else default.get("assert") or []
    return merged | {"assert": [*inherited, *(test.get("assert") or [])]}


def _test_in(cells: Part) -> Part:
    """A row of a sheet."""
    test: Part = {"vars": {}, "assert": [], "options": {}, "metadata": {}}
    for column, value in cells.items():
        if column.startswith("__expected"):
            threshold = cells.get(f"__config:{column}:threshold")
            test["assert"].append(
                _assertion_in(as_text(value).strip()) | ({"threshold": float(threshold)} if threshold else {})
            )
        elif column in ("__prefix", "__suffix"):
            test["options"][column[2:]] = value
        elif column in ("__description", "__threshold", "__providerOutput"):
            test[column[2:]] = value
        elif column.startswith("__metadata:"):
            test["metadata"][column.partition(":")[2].removesuffix("[]")] = (
                [item.strip().replace("\\,", ",") for item in re.split(r"(?<!\\),", value)]
                if column.endswith("[]")
                else value
            )
        elif not column.startswith(("__metric", "__config:", "__metadata")):
            test["vars"][column] = value
    return test


def _assertion_in(cell: str) -> Part:
    if cell.startswith(FILE) and re.search(r"\.(py|[cm]?js)(:\w+)?$", cell):
        return {"type": "python" if ".py" in cell else "javascript", "value": cell}
    if not (found := _IN_A_CELL.fullmatch(cell)) or (found[2] in _SHORT_NAMES and found[4] is None):
        return {"type": "equals", "value": cell}
    assertion: Part = {
        "type": (found[1] or "") + _SHORT_NAMES.get(found[2], found[2]),
        "value": (found[4] or "").strip() or None,
    }
    has_default = found[2] in ("cost", "latency", "levenshtein", "similar")
    threshold = float(found[3]) if found[3] else (0.8 if found[2] == "similar" else 0.75) if has_default else None
    return assertion if threshold is None else assertion | {"threshold": threshold}
