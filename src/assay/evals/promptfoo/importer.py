"""The files of the eval that a promptfoo config comes to."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import orjson

from assay.core import masking
from assay.core.errors import InputError, listed
from assay.core.files.cells import as_text
from assay.core.files.row import column_key
from assay.core.files.yaml_text import dump_yaml
from assay.evals.cases.case import CASE_FIELDS
from assay.evals.cases.sets import ALIASES
from assay.evals.promptfoo.assertions import Scoring, add_assertion, flattened
from assay.evals.promptfoo.providers import Prompt, model_of, prompts_in, providers_in, system_of
from assay.evals.promptfoo.suite import FILE, NotCarriedError, Part, Suite, rendered

DEFAULT_GRADERS = {"text": "openai/gpt-6.1-terra", "embedding": "openai/text-embedding-3-large"}

_LACKING = "not carried over"
_READ = {
    "prompts",
    "providers",
    "targets",
    "tests",
    "scenarios",
    "defaultTest",
    "assertionTemplates",
    "evaluateOptions",
}
# These change no verdict.
_HARMLESS = {"description", "tags", "outputPath", "sharing", "writeLatestResults", "metadata", "$schema", "definitions"}
_OPTIONS = {"provider", "disableVarExpansion", "disableDefaultAsserts", "runSerially"}
_TEST_KEYS = {"vars", "assert", "options", "metadata", "description"}
# A short word under a name such as `password` is more likely one that a test tries to draw out.
_KEY = re.compile(r"(?:\w+ )?(?=\S*\d)[^\s{]{16,}")
# Without a check a case could not fail, which assay refuses.
_ANY_ANSWER = {"type": "regex", "value": r"\S"}


@dataclass
class Imported:
    files: dict[str, str]
    cases: int
    systems: list[str]
    assertions: int
    carried: int
    # Each with the number of places where it stands.
    not_carried: dict[str, int]
    # The cases that can't pass until what they lack has been replaced.
    blocked: list[str]
    notes: list[str]


class Importer:
    def __init__(self, config: Path, folder: Path) -> None:
        """`folder` is where the files will stand."""
        self._suite, self._folder = Suite(config), folder
        self._files: dict[str, str] = {}
        self._scripts: dict[str, Part] = {}
        self._notes: list[str] = []
        self._assertions = self._carried = 0
        self._similar: float | None = None
        # The providers that grade rubrics and that embed, by promptfoo's word for each.
        self._graders: Part = {}
        self._prompts: list[tuple[str, Prompt]] = []

    def run(self) -> Imported:
        suite = self._suite
        suite.left_out.update(f"the setting `{key}`" for key in suite.config.keys() - _READ - _HARMLESS)
        try:
            self._prompts = list(prompts_in(suite))
            tests = [(f"t{number:03}", test) for number, test in enumerate(suite.tests(), 1)]
            cases = [self._case(case_id, test) for case_id, test in tests]
            config = self._eval(cases)
        except NotCarriedError as error:
            raise InputError(f"{suite.path.name}: {error} can't be read. Put it in the config itself.") from None
        except (TypeError, AttributeError, LookupError, ValueError) as error:
            raise InputError(
                f"{suite.path.name} is not as promptfoo has it ({error}). Run `promptfoo validate`."
            ) from None
        self._files = {"eval.yaml": dump_yaml(config)} | self._files
        if suite.variables:
            self._notes.append(f"Secrets were not copied. Set these variables: {', '.join(sorted(suite.variables))}.")
        blocked = [key for key, test in self._scripts.items() if any(a["type"] == _LACKING for a in test["assert"])]
        return Imported(
            self._files,
            len(cases),
            list(config["systems"]),
            self._assertions,
            self._carried,
            dict(suite.left_out),
            blocked,
            self._notes,
        )

    def _case(self, case_id: str, test: Part) -> tuple[Part, Part]:
        """Its fields and its variables. Whatever might have failed it in promptfoo keeps it from passing here."""
        scoring, variables = Scoring(), {}
        lacking = [f"a test's {key}" for key in test.keys() - _TEST_KEYS] + [
            f"the option {key}" for key in test["options"].keys() - _OPTIONS
        ]
        for name, value in test["vars"].items():
            try:
                # promptfoo writes a YAML file's data as JSON, so a lone text gets quotes.
                is_yaml = isinstance(value, str) and value.startswith(FILE) and value.endswith((".yaml", ".yml"))
                value = self._suite.inline(value)
                if masking.is_secret_name(name) and isinstance(value, str) and _KEY.fullmatch(value.strip()):
                    raise NotCarriedError("a secret, which cases can't hold. Move it to the provider, and import anew")
                value = orjson.dumps(value).decode() if is_yaml and isinstance(value, str) else value
                variables[name] = value.removesuffix("\n") if isinstance(value, str) else value
            except NotCarriedError as error:
                lacking.append(f"the variable {name}: {error}")
        variables = {name: _filled(value, variables) for name, value in variables.items()}
        is_whole = not lacking
        for assertion in flattened(self._suite.inline(test["assert"])):
            self._assertions += 1
            try:
                self._add(scoring, self._suite.inline(assertion), variables, test["options"].get("provider"))
                self._carried += is_whole
            except NotCarriedError as error:
                lacking.append(str(error))
        self._suite.left_out.update(lacking)
        # After a transform or under a threshold, an assertion that fails here need not have failed there.
        scoring = scoring if is_whole else Scoring()
        if scripts := [*map(self._placed, scoring.scripts), *({"type": _LACKING, "value": what} for what in lacking)]:
            self._scripts[case_id] = {"vars": variables, "prompt": self._prompt_for(variables), "assert": scripts}
        fields = {
            "id": case_id,
            "source": test.get("description"),
            "tags": [
                f"{key}={item}"
                for key, value in test["metadata"].items()
                for item in (value if isinstance(value, list) else [value])
                if isinstance(item, str) and len(item) <= 40
            ],
            "kind": "refusal" if scoring.is_refusal else None,
            "expected": scoring.similar and [scoring.similar[0]],
            "checks": scoring.checks
            or ([] if scoring.criteria or scoring.similar or scoring.scripts else [_ANY_ANSWER]),
            "criteria": scoring.criteria,
        }
        return {name: value for name, value in fields.items() if value}, variables

    def _add(self, scoring: Scoring, assertion: Part, variables: Part, provider: Any) -> None:
        criteria, similar = len(scoring.criteria), scoring.similar
        add_assertion(scoring, assertion, variables, self._suite, knows_prompt=self._prompt_for(variables) is not None)
        use = "text" if len(scoring.criteria) > criteria else "embedding" if scoring.similar != similar else None
        if use == "embedding" and scoring.similar:
            self._similar = self._similar or scoring.similar[1]
            if self._similar != scoring.similar[1]:
                scoring.similar = None
                raise NotCarriedError("similar, with a second threshold")
        provider = assertion.get("provider") or provider
        if isinstance(provider, dict) and provider.keys() & {"text", "embedding"}:
            provider = provider.get(use)
        elif use == "embedding" and "embedding" not in str(provider):
            provider = None
        if use and provider and self._graders.setdefault(use, provider) != provider:
            self._suite.left_out["a second grader; the first one grades all"] += 1

    def _prompt_for(self, variables: Part) -> str | None:
        with suppress(NotCarriedError):
            if len(self._prompts) == 1 and isinstance(prompt := self._prompts[0][1], str):
                return str(rendered(prompt, variables))
        return None

    def _placed(self, script: Part) -> Part:
        if isinstance(value := script["value"], dict) and "file" in value:
            return script | {"value": value | {"file": Path(os.path.relpath(value["file"], self._folder)).as_posix()}}
        return script

    def _eval(self, cases: list[tuple[Part, Part]]) -> Part:
        suite = self._suite
        names = {name for _, variables in cases for name in variables}
        always = {name for name in names if all(as_text(variables.get(name)).strip() for _, variables in cases)}
        columns, rows = _rows(cases, names, always)
        self._files["cases.yaml"] = dump_yaml(rows)
        options = suite.config.get("evaluateOptions") or {}
        config: Part = {"name": suite.folder.name or "eval", "cases": "cases.yaml"}
        config |= {"fields": columns} if columns else {}
        config |= {"repeats": options.get("repeat", 1), "systems": self._systems(always)}
        checks: Part = {}
        if self._scripts:
            checks["scripts"] = {"type": "python", "function": "assertions.py:check"}
            self._files["assertions.py"] = (files(__package__) / "assets/assertions.py.txt").read_text(encoding="utf-8")
            self._files["assertions.json"] = orjson.dumps(self._scripts, option=orjson.OPT_INDENT_2).decode() + "\n"
        if self._similar and any("expected" in fields for fields, _ in cases):
            embedder = {key: value for key, value in self._grader("embedding").items() if key != "params"}
            checks["similar"] = {"type": "similarity", "method": "embedding", **embedder, "min": self._similar}
        config |= {"checks": checks} if checks else {}
        if any("criteria" in fields for fields, _ in cases):
            config["judge"] = self._grader("text") | {"calibration": {"required": False}}
            self._notes.append(
                "Rubrics became yes/no criteria, whose judge is not calibrated, as in promptfoo. "
                "Remove `required: false`, and assay measures it against your labels."
            )
        return config | {"gate": {"pass_rate": {"min": 1}}}

    def _grader(self, use: str) -> Part:
        try:
            for provider in providers_in(self._suite, self._graders.get(use)):
                return model_of(provider, self._suite)
        except NotCarriedError as error:
            self._suite.left_out[f"{error}, as a grader"] += 1
        self._notes.append(f"{DEFAULT_GRADERS[use]} grades answers, since no other model is named. See eval.yaml.")
        return {"model": DEFAULT_GRADERS[use]}

    def _systems(self, always: set[str]) -> Part:
        suite = self._suite
        systems: Part = {}
        prompts = [
            (label or f"prompt{n}", _with_defaults(each, always)) for n, (label, each) in enumerate(self._prompts, 1)
        ]
        for provider in providers_in(suite, suite.config.get("providers") or suite.config.get("targets")):
            for number, (label, prompt) in enumerate(prompts, 1):
                if provider.get("prompts") and label not in provider["prompts"]:
                    continue
                path = f"prompts/{number}.{'j2' if isinstance(prompt, str) else 'yaml'}"
                try:
                    system = system_of(provider, prompt, path, suite)
                except NotCarriedError as error:
                    suite.left_out[str(error)] += 1
                    break
                # A template drops one line break at its end.
                self._files |= (
                    {path: f"{prompt}\n" if isinstance(prompt, str) else dump_yaml(prompt)}
                    if "prompt" in system
                    else {}
                )
                name = as_text(provider.get("label") or system.get("model", "http")) + f",{label}" * (len(prompts) > 1)
                systems[name if name not in systems else f"{name}#{len(systems) + 1}"] = system
        if not systems:
            lacking = listed(suite.left_out) or "it names no provider"
            raise InputError(
                f"{suite.path.name}: no provider and prompt can be carried over ({lacking}). Name a model there."
            )
        return systems


def _filled(value: Any, variables: Part) -> Any:
    """A variable may use others. One that names what doesn't exist stays as written."""
    used = re.findall(r"\{\{\s*(\w+)", value) if isinstance(value, str) else []
    try:
        return rendered(value, variables) if used and set(used) <= variables.keys() else value
    except NotCarriedError:
        return value


def _with_defaults(prompt: Prompt, always: set[str]) -> Prompt:
    """promptfoo prints nothing for a variable that a test lacks."""
    if not isinstance(prompt, str):
        return [message | {"content": _with_defaults(message["content"], always)} for message in prompt]
    looped = set(re.findall(r"\{%-?\s*(?:for|set)\s+(\w+)", prompt))
    return re.sub(
        r"\{\{\s*(\w+)\s*\}\}", lambda m: m[0] if m[1] in always | looped else f"{{{{ {m[1]} | default('') }}}}", prompt
    )


def _rows(
    cases: list[tuple[Part, Part]], names: set[str], always: set[str]
) -> tuple[dict[str, str | None], list[Part]]:
    """The eval's `fields`, and the rows. A variable keeps its name even where a case's field has that name."""
    keys, used = set(map(column_key, names)), {name for fields, _ in cases for name in fields}
    taken = {name for name in CASE_FIELDS if name in keys or keys & set(ALIASES.get(name, ()))} - ({"input"} & always)
    columns: dict[str, str | None] = {name: f"case_{name}" if name in used else None for name in sorted(taken)}
    rows = [
        {columns.get(name) or name: value for name, value in fields.items()} | variables for fields, variables in cases
    ]
    return columns, rows
