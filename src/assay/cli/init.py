"""`assay init`, `assay import` and `assay schema`."""

import json
import shlex
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import click

from assay.cli.output import Output, field_option, located, with_output
from assay.core.errors import InputError, listed
from assay.core.formatting import counted

_SCHEMA_FILE = "eval.schema.json"


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--from", "logs", metavar="LOGS", multiple=True, help="Make the cases of real requests. Repeatable.")
@field_option
@click.option("--judge", metavar="MODEL", help="With --from: the judge. [by the provider's key that is set]")
@click.option("--endpoint", metavar="URL", help="With --judge: its OpenAI-compatible server.")
@click.option("--mask", metavar="FILE.py:FUNCTION", help="With --from: your own step in masking the logs.")
@with_output
def init(output: Output, folder: Path, logs: tuple[str, ...], **choices: Any) -> None:
    """Write an eval: a small one that runs without a key, or one made of your logs. Nothing is overwritten."""
    if choices["endpoint"] and not choices["judge"]:
        raise click.UsageError("--endpoint goes with --judge MODEL.")
    if choices["mask"] and ":" not in choices["mask"]:
        raise click.UsageError("--mask names a function, as in names.py:mask.")
    if logs:
        _init_from_logs(output, folder, logs, choices)
        return
    if any(choices.values()):
        raise click.UsageError("--field, --judge and --mask go with --from LOGS.")
    starter = files("assay.starter")
    contents = {name: (starter / name).read_bytes() for name in ("eval.yaml", "cases.csv", "app.py")}
    contents |= {f"articles/{article.name}": article.read_bytes() for article in (starter / "articles").iterdir()}
    contents = _with_schema(contents)
    _write_new(folder, contents, "assay init FOLDER")
    wrote = "Wrote eval.yaml, cases.csv (made-up cases), and app.py with its articles/ (a small keyword search)."
    output.result(
        {"files": [str(folder / name) for name in contents]}, [wrote, f"next: assay run {folder / 'eval.yaml'}"]
    )


def _init_from_logs(output: Output, folder: Path, logs: tuple[str, ...], choices: dict[str, Any]) -> None:
    from assay.production.logs.first_eval import Choices, first_eval

    if any(folder.resolve().is_relative_to(path) for path in located(logs)):
        raise InputError(
            "The eval's files would be among the logs. Name a folder outside them: assay init FOLDER --from …"
        )
    made = first_eval(folder, Choices(located(logs), **choices))
    contents = _with_schema({name: text.encode() for name, text in made.files.items()})
    _write_new(folder, contents, "assay init FOLDER --from LOGS")
    lines = [
        f"Wrote eval.yaml, cases.jsonl and logged.jsonl (what production answered). The judge is {made.judge}.",
        f"{counted(made.cases, 'case')} from {counted(made.requests, 'request')}: {made.hard} are hard, since they "
        f"had an error or feedback, and {made.holdout} are the holdout.",
        *(f"! {note}" for note in made.notes),
        f"next: assay ingest {shlex.quote(str(folder / 'eval.yaml'))}{output.store.option}",
    ]
    output.result(vars(made) | {"files": [str(folder / name) for name in contents]}, lines)


def _with_schema(contents: Mapping[str, bytes]) -> dict[str, bytes]:
    head = f"# yaml-language-server: $schema={_SCHEMA_FILE}\n".encode()
    return {**contents, "eval.yaml": head + contents["eval.yaml"], _SCHEMA_FILE: _schema_text().encode()}


def _write_new(folder: Path, contents: Mapping[str, bytes], command: str) -> None:
    if taken := [name for name in contents if (folder / name).exists()]:
        raise InputError(f"{folder.absolute()} already has {listed(taken, 3)}. Name a new folder: {command}")
    try:
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"{folder} can't be written ({error.strerror}). Name another folder.") from None


@click.group("import")
def import_suite() -> None:
    """Turn another tool's tests into an eval."""


@import_suite.command()
@click.argument("config", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@with_output
def promptfoo(output: Output, config: Path, folder: Path) -> None:
    """Write an eval with the prompts, providers and tests of a promptfoo config. Nothing is overwritten."""
    from assay.evals.promptfoo.importer import Importer

    found = Importer(config, folder).run()
    contents = {name: text.encode() for name, text in found.files.items()}
    _write_new(folder, contents, f"assay import promptfoo {config} DIR")
    lines = [
        f"Wrote {listed(contents, 6)}: {counted(found.cases, 'case')} and {counted(len(found.systems), 'system')}.",
        f"{found.carried:,} of {counted(found.assertions, 'assertion')} carried over.",
        *(["Not carried over:"] if found.not_carried else []),
        *(f"  {what}" + f" ({count:,} times)" * (count > 1) for what, count in found.not_carried.items()),
    ]
    if found.blocked:
        lines.append(
            f"Until you replace that, these cases can't pass: {listed(found.blocked, 8)}. See assertions.json."
        )
    result = vars(found) | {"files": [str(folder / name) for name in contents]}
    output.result(result, [*lines, *found.notes, f"next: assay run {folder / 'eval.yaml'}"])


@click.command()
@with_output
def schema(output: Output) -> None:
    """Print the eval file's JSON Schema, for editors."""
    text = _schema_text()
    output.result(json.loads(text), [] if output.is_json else [text])


def _schema_text() -> str:
    from assay.evals.config import eval_schema

    return json.dumps(eval_schema(), indent=1, ensure_ascii=False) + "\n"
