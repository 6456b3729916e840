"""`assay monitor` and `assay alerts`."""

import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import click

from assay.cli.output import Output, eval_argument, with_output
from assay.cli.run import is_interactive, resume_command, run_through_flow

if TYPE_CHECKING:
    from datetime import datetime

    from assay.production.monitoring.alerting import Alerts
    from assay.production.monitoring.incidents import Incident
    from assay.report.document import Block, Tone
    from assay.runs.request import RunRequest

RECENTLY_ENDED = 5


def pass_options[F: Callable[..., Any]](command: F) -> F:
    budget = click.option("--budget", type=float, metavar="USD", help="Stop a run once this much is spent.")
    workers = click.option("--workers", type=int, default=1, metavar="N", help="Processes for a run to use.")
    return budget(workers(command))


@click.command()
@eval_argument
@pass_options
@with_output
def monitor(output: Output, eval_path: str, **options: Any) -> int:
    """Run an eval, read its logs and raise alerts: exit 1 while an alert lasts, else 3 if the run is incomplete."""
    try:
        stored = run_through_flow(output, eval_path, options | {"trigger": "monitor"}, _load_flow)
    except Exception as error:
        from assay.production.monitoring.watch import report_failure
        from assay.store.lease import LeaseTaken

        # Under cron nobody reads the message.
        if not is_interactive() and not isinstance(error, LeaseTaken):
            report_failure(os.path.abspath(eval_path), output.store_uri, error)
        raise
    from assay.production.monitoring.incidents import read_incidents
    from assay.report.document import next_step
    from assay.report.summary import summary_document

    summary = stored.summary
    incidents = read_incidents(stored.store, summary.eval)
    lasting = [incident for incident in incidents if not incident.ending]
    recovered = [i for i in incidents if any(event.run_id == summary.run_id for event in i.events("recovered"))]
    summary.alerts = [incident.document() for incident in lasting]
    *lines, last = summary_document(
        summary, resume=resume_command(output, eval_path, summary.run_id), store=output.store.option
    )
    quiet = [] if lasting else ["No alert is open."]
    if summary.exit_code == 0 and lasting:
        # The run's own advice may be to pin it, which would accept what alarms.
        last = next_step(
            f'assay alerts --ack {lasting[0].opening.incident} --note "what was done"{output.store.option}'
        )
    logs = _logs_read(output, eval_path, summary.started_at)
    output.result(summary, [*lines, "", *logs, *_lines([*recovered, *lasting]), *quiet, last])
    return 1 if lasting else summary.exit_code


def _logs_read(output: Output, eval_path: str, since: datetime) -> list[Block | str]:
    """What the logs have given since the pass began."""
    import polars as pl

    from assay.cli.ingest import reading_lines, scoring_lines
    from assay.evals.loading import load_eval
    from assay.production.logs.personal_data import masking_notice
    from assay.production.logs.summary import summarise_batches
    from assay.production.logs.traffic import Traffic

    config = load_eval(eval_path).eval
    if not config.monitor.logs:
        return []
    traffic = Traffic(output.store, config.name)
    new = traffic.batches.filter(pl.col("at") >= since)["batch_id"].to_list()
    summary = summarise_batches(traffic, new)
    summary.eval, summary.least_like = "logs", []
    summary.notices = [masking_notice(config)] if 0 < len(new) == traffic.batches.height else []
    return [*reading_lines(summary, output), *scoring_lines(summary), ""]


def _load_flow() -> Callable[[RunRequest], Awaitable[Any]]:
    from assay.flows.monitor import monitor

    return monitor


@click.command()
@click.argument("eval_path", metavar="[EVAL]", required=False)
@click.option("--all", "show_all", is_flag=True, help="Every incident, however long ago it ended.")
@click.option("--ack", metavar="INCIDENT", help="Acknowledge an incident.")
@click.option("--note", default="", metavar="TEXT", help="With --ack: what was done about it.")
@click.option(
    "--check", is_flag=True, help="Look for a missed run, send the notices still owed, and exit 1 on an alert."
)
@click.option("--test", is_flag=True, help="Send a test notice to each recipient.")
@with_output
def alerts(
    output: Output, eval_path: str | None, show_all: bool, ack: str | None, note: str, check: bool, test: bool
) -> int:
    """List and acknowledge alerts."""
    from assay.evals.loading import load_eval
    from assay.production.monitoring.incidents import acknowledge, read_incidents
    from assay.store.store import current_user

    if note and ack is None:
        raise click.UsageError("--note goes with --ack INCIDENT.")
    if ack is not None:
        incident = acknowledge(output.store, ack, note, current_user())
        output.result(incident.document(), _lines([incident]))
        return 0
    if test:
        return _send_test(output, _checked_alerts(output, eval_path))
    if check:
        from assay.production.monitoring.watch import look_for_missed_run

        look_for_missed_run(watched := _checked_alerts(output, eval_path))
        watched.deliver()
    incidents = read_incidents(output.store, load_eval(eval_path).eval.name if eval_path else None)
    lasting = [incident for incident in incidents if not incident.ending]
    ended = [incident for incident in incidents if incident.ending]
    shown = [*(ended if show_all else ended[-RECENTLY_ENDED:]), *lasting]
    hint = f'next: assay alerts --ack {lasting[0].opening.incident} --note "what was done"' if lasting else None
    ending = hint + output.store.option if hint else "No alert is open."
    output.result({"alerts": [incident.document() for incident in shown]}, [*_lines(shown), ending])
    return int(check and bool(lasting))


def _checked_alerts(output: Output, eval_path: str | None) -> Alerts:
    from assay.evals.loading import load_eval
    from assay.production.monitoring.alerting import Alerts
    from assay.production.monitoring.schedule import check_monitoring

    if not eval_path:
        raise click.UsageError("--check and --test need the eval file, as in: assay alerts eval.yaml --test")
    check_monitoring(file := load_eval(eval_path))
    return Alerts(output.store, file.eval.name, file.eval.monitor)


def _send_test(output: Output, watched: Alerts) -> int:
    from assay.core.errors import InputError
    from assay.production.monitoring.alerting import Recipient

    if not watched.config.notify:
        raise InputError('The eval has nobody to notify. Add, say, monitor: {notify: ["${ALERT_URL}"]}.')
    title, body = f"{watched.eval}: test notice", "Alerts of this eval will arrive here."
    tried = [
        {"recipient": number, "service": recipient.service, "sent": recipient.send(title, body, is_good_news=True)}
        for number, recipient in enumerate(map(Recipient, watched.config.notify), 1)
    ]
    lines = [f"recipient {t['recipient']} ({t['service']}): {'sent' if t['sent'] else 'NOT TAKEN'}" for t in tried]
    output.result({"recipients": tried}, lines)
    return 0 if all(one["sent"] for one in tried) else 3


def _lines(incidents: list[Incident]) -> list[Block]:
    from assay.core.formatting import counted
    from assay.report.document import line, paragraph

    lines: list[Block] = []
    for incident in incidents:
        opening, ending = incident.opening, incident.ending
        state: tuple[str, Tone] = (
            ("ALERT", "bad") if incident.state == "open" else (incident.state, "good" if ending else "warning")
        )
        where = opening.eval + (f", {opening.system}" if opening.system else "")
        times = f"{opening.at.astimezone():%Y-%m-%d %H:%M}" + (
            f" to {ending.at.astimezone():%m-%d %H:%M}" if ending else ""
        )
        lines.append(
            line(state, (f"  {opening.kind}", "strong"), f"  {where}  ", (f"{opening.incident} · {times}", "quiet"))
        )
        lines += paragraph(opening.message, tone="quiet" if ending else "")
        lines += paragraph(ending.message) if ending and ending.message else []
        for event in incident.events("acknowledged"):
            lines += paragraph(f"acknowledged by {event.by}: {event.message}".removesuffix(": "))
        if unsent := incident.document()["unsent"]:
            lines += paragraph(f"{counted(unsent, 'notice')} could not be sent so far", tone="warning")
    return lines
