"""`assay init` and `assay schema`."""

import json
from importlib.resources import files
from pathlib import Path

import click

from assay.cli.output import Output, with_output
from assay.core.errors import InputError, listed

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
    if taken := [name for name in contents if (folder / name).exists()]:
        raise InputError(f"{folder.absolute()} already has {listed(taken, 3)}. Name a new folder: assay init FOLDER")
    try:
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise InputError(f"{folder} can't be written ({error.strerror}). Name another folder.") from None
    wrote = "Wrote eval.yaml, cases.csv (made-up cases), and app.py with its articles/ (a small keyword search)."
    output.result(
        {"files": [str(folder / name) for name in contents]}, [wrote, f"next: assay run {folder / 'eval.yaml'}"]
    )


@click.command()
@with_output
def schema(output: Output) -> None:
    """Print the eval file's JSON Schema, for editors."""
    text = _schema_text()
    output.result(json.loads(text), [] if output.is_json else [text])


def _schema_text() -> str:
    from assay.evals.config import eval_schema

    return json.dumps(eval_schema(), indent=1, ensure_ascii=False) + "\n"
