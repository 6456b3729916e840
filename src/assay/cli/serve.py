"""`assay serve` and `assay deploy`."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import click

from assay.cli.monitor import pass_options
from assay.cli.output import Output, with_output
from assay.core.errors import InputError
from assay.server.connection import connect
from assay.server.home import configured_api
from assay.server.serve_process import as_serve_process, end_runs, stop_serving
from assay.server.servers import LocalServer, ensure_local

if TYPE_CHECKING:
    from assay.server.deployments import Scheduled


@click.command()
@click.argument("eval_paths", metavar="[EVAL]...", nargs=-1)
@click.option("--stop", is_flag=True, help="Stop the local server, and an `assay serve` that is running.")
@pass_options
@with_output
def serve(output: Output, eval_paths: tuple[str, ...], stop: bool, **options: Any) -> None:
    """Keep a local Prefect server, its UI and the evals' schedules, until Ctrl-C or --stop."""
    if stop:
        stopped = stop_serving()
        output.result({"stopped": stopped}, ["Stopped." if stopped else "No local server was running."])
        return
    # Runs are processes of their own, whose every task would log a line here. The UI has those lines.
    if "PREFECT_LOGGING_LEVEL" not in os.environ:
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    evals = _ready_to_run(output, eval_paths, options)
    with suppress(KeyboardInterrupt), as_serve_process():
        while True:
            _serve_while_server_lives(output, evals)
            end_runs()
            output.say("The Prefect server has died, so a new one is started.")
    output.say("Stopped.")


def _ready_to_run(output: Output, eval_paths: tuple[str, ...], options: dict[str, Any]) -> list[Scheduled]:
    from assay.production.monitoring.schedule import check_monitoring
    from assay.runs.preparation import prepare
    from assay.runs.request import checked_request
    from assay.server.deployments import Scheduled, require_distinct

    evals = []
    for path in dict.fromkeys(map(os.path.abspath, eval_paths)):
        request = checked_request(eval=path, store=output.store.uri, **options)
        run = prepare(request, dry=True).spec
        check_monitoring(run.file)
        evals.append(Scheduled(run.file, request))
    require_distinct(evals)
    return evals


def _serve_while_server_lives(output: Output, evals: list[Scheduled]) -> None:
    from assay.server.deployments import keep_schedules

    server = None if configured_api() else ensure_local(idle_minutes=None)
    with connect() as connection:
        connection.run(
            lambda: keep_schedules(evals, partial(_announce, output, evals, server), output.say),
            finished=lambda: True if server and not server.process() else None,
        )


def _announce(output: Output, evals: list[Scheduled], server: LocalServer | None) -> None:
    from assay.server.home import prefect_home
    from assay.server.servers import state_file

    ui = server.url.removesuffix("/api") if server else None
    # A log file is no place for a password.
    is_private = server and os.isatty(1)
    login = server.password if server and is_private else f'the "password" in {state_file(prefect_home())}'
    where = [f"Prefect's UI: {ui}", f"Log in with {login}"] if server else ["Using the Prefect API in your settings."]
    schedules, lines = _schedules(evals)
    output.result({"ui": ui, "evals": schedules}, [*where, *lines, "Stop with Ctrl-C, or: assay serve --stop"])


def _schedules(evals: list[Scheduled]) -> tuple[list[dict[str, Any]], list[str]]:
    from datetime import UTC, datetime
    from zoneinfo import ZoneInfo

    from assay.production.monitoring.schedule import due_times

    schedules, lines = [], []
    for one in evals:
        name, config = one.file.eval.name, one.file.eval.monitor
        due = next(due_times(config.cron, config.timezone, datetime.now(UTC))) if config.cron else None
        schedules.append({"eval": name, "cron": config.cron, "timezone": config.timezone, "next_run": due})
        when = "no monitor.cron, so it runs only from the UI"
        if due:
            when = f"{config.schedule}, next at {due.astimezone(ZoneInfo(config.timezone)):%Y-%m-%d %H:%M}"
        lines.append(f"{name}: {when}" + ("" if config.notify else "; no monitor.notify, so alerts are only stored"))
    return schedules, lines


@click.command()
@click.argument("eval_paths", metavar="EVAL...", nargs=-1, required=True)
@click.option("--pool", default="assay", show_default=True, metavar="NAME", help="The work pool.")
@click.option("--workdir", metavar="FOLDER", help="Where the workers have the current folder. [the same path]")
@pass_options
@with_output
def deploy(output: Output, eval_paths: tuple[str, ...], pool: str, workdir: str | None, **options: Any) -> None:
    """Put the evals' schedules on a work pool of the Prefect server in PREFECT_API_URL.

    The workers need assay, the evals' files, and the variables that these name.
    """
    if not configured_api():
        raise InputError("Set PREFECT_API_URL to your team's Prefect server. On one machine, `assay serve` will do.")
    if not (output.store_uri or os.environ.get("ASSAY_STORE")):
        raise InputError("Name a store that the workers can reach and that lasts, as in --store s3://bucket/prefix.")
    from assay.evals.loading import load_eval
    from assay.production.monitoring.schedule import check_schedule
    from assay.runs.request import checked_request
    from assay.server.deployments import Scheduled, deploy_to_pool, require_distinct
    from assay.store.objects import Objects

    # The workers may reach a store that this machine can't.
    store = Objects(output.store_uri or os.environ["ASSAY_STORE"]).uri
    evals = []
    for path in dict.fromkeys(map(os.path.abspath, eval_paths)):
        check_schedule(file := load_eval(path))
        evals.append(Scheduled(file, checked_request(eval=_on_workers(path, workdir), store=store, **options)))
    require_distinct(evals)
    with connect() as connection:
        deployed = connection.run(lambda: deploy_to_pool(evals, pool))
    schedules, lines = _schedules(evals)
    document = {"pool": pool, "store": store, "deployments": deployed, "evals": schedules}
    output.result(document, [f"Deployed to the pool {pool}, with the store {store}: {', '.join(deployed)}", *lines])


def _on_workers(path: str, workdir: str | None) -> str:
    if workdir is None:
        return path
    if not PurePosixPath(workdir).is_absolute():
        raise InputError(
            f'--workdir: "{workdir}" is relative, and workers start anywhere. Give it whole, as in /evals.'
        )
    if not Path(path).is_relative_to(Path.cwd()):
        raise InputError(f"{path} is outside the current folder, which --workdir stands for. Deploy from above it.")
    return str(PurePosixPath(workdir, *Path(path).relative_to(Path.cwd()).parts))
