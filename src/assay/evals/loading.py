"""From an eval file, or an `Eval` made in Python, to a validated eval whose errors name their line."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod
from pathlib import Path, PurePath
from typing import Any

from dotenv import dotenv_values
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from assay.core import masking
from assay.core.errors import InputError
from assay.core.files.text import decode, read_bytes
from assay.core.files.yaml_text import Document, load_yaml
from assay.evals.checks.base import Check
from assay.evals.config import Eval
from assay.evals.environment import Expansion, KeyPath
from assay.evals.judge.tuning import TUNING_SUFFIX, Tuning, read_tunings
from assay.evals.sources import Sources, beside

EvalSource = str | Path | Eval | dict[str, Any]

_WORDING = {
    "missing": "it is required. Add it.",
    "dict_type": "it must be a mapping of keys to values.",
    "model_type": "it must be a mapping of keys to values.",
    "too_short": "it is empty. Add at least one.",
}

MOST_SYSTEMS = 1000


@dataclass
class EvalFile:
    sources: Sources
    path: Path | None = None
    document: Document | None = None
    expansion: Expansion = field(default_factory=Expansion)
    eval: Eval = field(init=False)
    # False where its name is only that of its file.
    is_named: bool = True

    @cached_property
    def stored(self) -> dict[str, Any]:
        """The config as a run keeps it: `${VAR}` unexpanded, and without secrets or the text of cases."""
        config = self.eval.model_dump(mode="json", exclude_unset=True)
        return self.expansion.restore(config | ({} if self.eval.case_files else {"cases": "<inline>"}))

    def add_checks(self, checks: dict[str, Check]) -> None:
        """Those that run the cases' own checks. As a part of the config, they are stored and reach workers."""
        for name in checks.keys() & self.eval.checks.keys():
            if self.eval.checks[name] != checks[name]:
                raise self.problem(("checks", name), "this name is kept for the checks in cases. Choose another.")
        if checks:
            self.eval.checks = self.eval.checks | checks
            for holder, cached in ((self, "stored"), (self.eval, "scorers")):
                vars(holder).pop(cached, None)

    def beside(self, suffix: str) -> Path:
        return beside(self.path, self.sources.folder, self.eval.name, suffix)

    def problem(self, path: KeyPath, message: str) -> InputError:
        place = self.path.name if self.path else "the eval"
        if self.document and path:
            place += f", line {self.document.line(path)}"
        where = ".".join(map(str, path))
        if name := self._only_in_dotenv(message):
            message += f" {name} is in .env, which assay doesn't read. Load it with `set -a; . ./.env; set +a`."
        return InputError(masking.mask(f"{place}: {where}: {message}" if where else f"{place}: {message}"))

    @cached_property
    def tunings(self) -> dict[str, Tuning]:
        """By criterion."""
        judge = self.eval.judge
        if not (judge and judge.model and judge.tuning):
            return {}
        with self.at("judge", "tuning"):
            tunings = read_tunings(self.sources.text(judge.tuning), judge.tuning)
        for name in tunings.keys() - judge.all_criteria.keys():
            raise InputError(f'{judge.tuning}: there is no criterion "{name}". Rename that part, or delete it.')
        return tunings

    def _only_in_dotenv(self, message: str) -> str | None:
        unset = [name for name in re.findall(r"\b[A-Z][A-Z\d]*_[A-Z\d_]+\b", message) if name not in os.environ]
        files = [file for folder in (self.sources.folder, Path.cwd()) if (file := folder / ".env").is_file()]
        return next((name for file in files for name in unset if name in dotenv_values(file, encoding="latin-1")), None)

    @contextmanager
    def at(self, *path: str | int) -> Iterator[None]:
        """Work on one part of the eval: its variables must be set, and its faults name its line."""
        for unset_path, name in self.expansion.unset.items():
            if unset_path[: len(path)] == path:
                raise self.problem(unset_path, _unset(name))
        try:
            yield
        except (ValueError, InputError) as error:
            raise self.problem(path, str(error)) from None

    def _validate(self, data: Any) -> None:
        if not isinstance(data, dict):
            raise self.problem((), "an eval is a mapping with cases, systems and checks. `assay init` writes one.")
        masking.register_environment()
        data = {key: value for key, value in data.items() if value is not None}
        if "matrix" in data and isinstance(data.get("systems", {}), dict):
            with self.at("matrix"):
                made = expand_matrix(data.pop("matrix"))
                for name in made.keys() & data.get("systems", {}).keys():
                    raise ValueError(f'"{name}" is also under systems. Rename one of them.')
            data["systems"] = data.get("systems", {}) | made
        if self.path:
            self.is_named = "name" in data
            data.setdefault("name", self.path.stem)
            tuning = beside(self.path, self.sources.folder, "", TUNING_SUFFIX)
            if isinstance(data.get("judge"), dict) and tuning.exists():
                data["judge"] = {"tuning": tuning.name} | data["judge"]
        data = self.expansion.expand(data)
        for path, name in self.expansion.shell_forms.items():
            raise self.problem(
                path, f"a variable takes no default. Write ${{{name}}} and set it, or $${{ for the text."
            )
        for path, name in self.expansion.unset.items():
            # No command can do without these.
            if path[0] in ("name", "fields", "expectations"):
                raise self.problem(path, _unset(name))
        try:
            self.eval = Eval.model_validate(data)
        except ValidationError as invalid:
            raise InputError("\n".join(dict.fromkeys(map(self._explain, invalid.errors()[:5])))) from None

    def _explain(self, error: ErrorDetails) -> str:
        path = error["loc"][:1] if error["loc"][:1] == ("cases",) else error["loc"]
        if path in self.expansion.unset:
            return str(self.problem(path, _unset(self.expansion.unset[path])))
        if path == ("cases",) and error["type"] != "missing":
            return str(self.problem(path, "it must be a file, a list of files, or a list of mappings with an input."))
        context = error.get("ctx", {})
        if error["type"] == "at_key":
            return str(self.problem((*path, context["key"]), context["message"]))
        if error["type"] == "value_error":
            return str(self.problem(path, str(context["error"])))
        given = masking.excerpt(str(error["input"]), 40)
        fallback = f'{error["msg"].replace("Input should", "it should")}, not "{given}".'
        return str(self.problem(path, _WORDING.get(error["type"], fallback)))


def _unset(name: str) -> str:
    return f"the environment variable {name} is not set. Set it, as in `export {name}=…`."


def load_eval(source: EvalSource, sources: Sources | None = None) -> EvalFile:
    if isinstance(source, Eval):
        source = source.model_dump(exclude_unset=True)
    if isinstance(source, dict):
        file, data = EvalFile(sources or Sources(Path.cwd())), source
    else:
        path = Path(source).expanduser().absolute()
        document = load_yaml(decode(read_bytes(str(path))), path.name)
        file, data = EvalFile(Sources(path.parent), path, document), document.data
    file._validate(data)
    return file


def load_eval_or_cases(location: str) -> EvalFile:
    """For commands about a set alone. A file of cases stands for an eval of its name, which has no `path`."""
    path = Path(location)
    if path.suffix.lower() in (".yaml", ".yml", ".json") and "://" not in location:
        data = load_yaml(decode(read_bytes(location)), path.name).data
        if isinstance(data, dict) and (isinstance(data.get("cases"), str) or data.keys() & {"systems", "matrix"}):
            return load_eval(location)
    file = EvalFile(Sources(Path.cwd()))
    file.eval = Eval.model_construct(name=path.stem, cases=location, systems={})
    return file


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
