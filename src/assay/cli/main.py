"""The entry point. A command's module is imported only when it is used, so that `--help` is instant."""

import os
import sys
from importlib import import_module
from typing import NoReturn

import click

from assay.cli.exits import Terminated, leave, raise_on_sigterm
from assay.core.errors import AssayError

# By heading: each command's module in assay.cli, and its line in the help.
COMMANDS = {
    "Run": {
        "init": ("init", "Write a first eval, from an example or from your logs."),
        "import": ("init", "Turn a promptfoo config into an eval."),
        "run": ("run", "Run an eval and give a verdict."),
        "cases": ("cases", "Check a set of cases, and see how it changed."),
        "schema": ("init", "Print the eval file's JSON Schema, for editors."),
    },
    "Look": {
        "ui": ("ui", "Browse, compare and label in a web app."),
        "invite": ("ui", "Give a colleague a personal link to the web app."),
        "runs": ("runs", "List runs."),
        "show": ("runs", "Show a run, or one case of it."),
        "report": ("runs", "Write a run as one HTML file."),
        "sql": ("runs", "Query the stored results with SQL."),
    },
    "Compare": {
        "baseline": ("compare", "Choose the run that later runs are compared with."),
        "compare": ("compare", "Say whether one run or system is worse than another."),
        "pairwise": ("calibrate", "Ask the judge which of two systems answers better."),
    },
    "Trust the judge": {
        "review": ("review", "Label answers in a web page or a sheet."),
        "calibrate": ("calibrate", "Measure the judge against people's labels."),
    },
    "Keep watch": {
        "monitor": ("monitor", "Run an eval and raise alerts."),
        "alerts": ("monitor", "List and acknowledge alerts."),
        "serve": ("serve", "Run the evals on their schedules, on this machine."),
        "deploy": ("serve", "Put the evals' schedules on a Prefect work pool."),
        "ingest": ("ingest", "Read and score answers logged in production."),
        "feedback": ("feedback", "Turn corrections and escalations into cases."),
        "workflow": ("feedback", "Import workflow figures, to see them beside the scores."),
    },
    "Keep records": {
        "evidence": ("evidence", "Write an archive for an auditor."),
        "verify": ("evidence", "Find stored files that are changed or missing."),
        "purge": ("evidence", "Delete runs or batches, leaving a record."),
    },
}
_MODULES = {name: module for group in COMMANDS.values() for name, (module, _) in group.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"assay.cli.{_MODULES[cmd_name]}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, group in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{name:9}", summary) for name, (_, summary) in group.items()])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="assay")
def assay() -> None:
    """Does your AI system do the job, did a change make it worse, and does it still work?

    \b
    Exit codes: 0 pass, 1 fail, 2 bad usage or input, 3 incomplete.
    """


def main() -> NoReturn:
    raise_on_sigterm()
    # Together these save 60 MB on a large run, and cost no time.
    os.environ.setdefault("POLARS_IDEAL_MORSEL_SIZE", "10000")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    leave(_exit_code())


def _exit_code() -> int:
    try:
        with assay.make_context("assay", sys.argv[1:]) as context:
            return int(assay.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show()
        if "--json" in sys.argv:
            from assay.cli.output import Output

            (Output.current or Output(None, is_json=True)).result({"error": error.format_message()}, [])
        return 2
    except (KeyboardInterrupt, click.Abort) as stop:
        return _complain("Stopped.", stop, 143 if isinstance(stop, Terminated) else 130)
    except BrokenPipeError:
        return 141
    except AssayError as error:
        return _complain(str(error), error, error.exit_code)
    except BaseException as error:
        # Python's own exit code for a crash is 1, which CI would read as a verdict. A Rust panic is no `Exception`.
        from assay.core.masking import describe

        if os.environ.get("ASSAY_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        return _complain(f"Internal fault: {describe(error)}. ASSAY_DEBUG=1 shows where.", error, 3)


def _complain(message: str, error: BaseException, code: int) -> int:
    from assay.cli.output import complain

    complain(" ".join([message, *getattr(error, "__notes__", ())]), code)
    return code
