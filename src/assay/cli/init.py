"""`assay init`, `assay import` and `assay schema`."""

import json
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

import click

from assay.cli.output import Output, with_output
from assay.core.errors import InputError, listed
from assay.core.formatting import counted

_SCHEMA_FILE = "eval.schema.json"


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@with_output
def init(output: Output, folder: Path) -> None:
    """Write a small eval that runs without a key: an app, its cases and the eval file. Nothing is overwritten."""
    starter = files("assay.starter")
    contents = {name: (starter / name).read_bytes() for name in ("eval.yaml", "cases.csv", "app.py")}
    contents |= {f"articles/{article.name}": article.read_bytes() for article in (starter / "articles").iterdir()}
    contents["eval.yaml"] = f"# yaml-language-server: $schema={_SCHEMA_FILE}\n".encode() + contents["eval.yaml"]
    contents[_SCHEMA_FILE] = _schema_text().encode()
    _write_new(folder, contents, "assay init FOLDER")
    wrote = "Wrote eval.yaml, cases.csv (made-up cases), and app.py with its articles/ (a small keyword search)."
    output.result(
        {"files": [str(folder / name) for name in contents]}, [wrote, f"next: assay run {folder / 'eval.yaml'}"]
    )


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
