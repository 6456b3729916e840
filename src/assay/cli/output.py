"""What every command shares: `--store`, `--json`, and where its words go."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, ClassVar

import click

if TYPE_CHECKING:
    from assay.report.document import Block
    from assay.store.store import Store


class Output:
    """With `--json`, stdout gets one document and nothing else, whatever the user's own code prints."""

    current: ClassVar[Output | None] = None

    def __init__(self, store_uri: str | None, is_json: bool) -> None:
        self.store_uri, self.is_json = store_uri, is_json
        self._document = os.fdopen(os.dup(1), "wb") if is_json else None
        if is_json:
            os.dup2(2, 1)
            # The old object would still take its descriptor for what it was, such as a file that can seek.
            sys.stdout = sys.stderr
        Output.current = self

    @cached_property
    def store(self) -> Store:
        from assay.store.store import Store

        return Store(self.store_uri)

    def result(self, document: Any, lines: Iterable[Block | str]) -> None:
        """The command's result, for a program and for a person. `document` may hold pydantic models."""
        if self._document:
            from pydantic_core import to_json

            self._document.write(to_json(document, indent=2, inf_nan_mode="null", fallback=str) + b"\n")
            self._document.close()
            self._document = None
        _print(lines, to_stderr=False)

    def say(self, text: str) -> None:
        """A notice beside the result."""
        _print([text], to_stderr=True, style="dim")


def _print(lines: Iterable[Block | str], *, to_stderr: bool, style: str | None = None) -> None:
    from rich.console import Console

    from assay.report.terminal import terminal_lines

    stream = sys.stderr if to_stderr else sys.stdout
    stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    console = Console(file=stream, soft_wrap=True, highlight=False)
    texts = list(terminal_lines(lines))
    if texts:
        console.print(*texts, sep="\n", style=style)


def complain(message: str, exit_code: int) -> None:
    from assay.core.masking import mask

    if Output.current:
        verdict = {"verdict": "incomplete"} if exit_code != 2 else {}
        Output.current.result({"error": mask(message), **verdict}, [])
    _print([message], to_stderr=True, style="red" if exit_code < 128 else None)


def with_output(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds `--store` and `--json`, and passes an `Output` first. What the command returns is the exit code."""

    @click.option(
        "--store",
        "store_uri",
        metavar="URI",
        help="Where results are kept: a folder or s3://bucket/prefix. [ASSAY_STORE, or .assay]",
    )
    @click.option("--json", "is_json", is_flag=True, help="Print one JSON document on stdout, and all else on stderr.")
    @wraps(command)
    def with_options(store_uri: str | None, is_json: bool, **arguments: Any) -> int | None:
        return command(Output(store_uri, is_json), **arguments)

    return with_options


def is_eval_file(name: str) -> bool:
    """Where a command takes either that or the name of something in the store."""
    return name.lower().endswith((".yaml", ".yml", ".json"))


eval_argument = click.argument("eval_path", metavar="EVAL")
reveal_option = click.option("--reveal", is_flag=True, help="Show the text of holdout cases. This is recorded.")


def _above_zero(_context: click.Context, _option: click.Parameter, amount: float | None) -> float | None:
    if amount is not None and not amount > 0:
        raise click.BadParameter(f"it should be greater than 0, not {amount:g}.")
    return amount


budget_option = click.option(
    "--budget", type=float, callback=_above_zero, metavar="USD", help="Stop once this much is spent."
)


def pairs(_context: click.Context, _option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f'"{pair}" has no "=". Write it as NAME=VALUE.')
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in given)}


field_option = click.option(
    "--field",
    "fields",
    metavar="FIELD=COLUMN",
    multiple=True,
    callback=pairs,
    help="Read a field from another column, as in input=request.question. Repeatable.",
)


def located(paths: tuple[str, ...]) -> list[str]:
    return [path if "://" in path else os.path.abspath(os.path.expanduser(path)) for path in paths]
