"""`assay workflow`."""

import click

from assay.cli.output import Output, eval_argument, with_output
from assay.config.loading import load_eval
from assay.metrics.names import percent
from assay.production.workflow import period_scores, read_workflow, workflow_warning
from assay.production.workflow_import import import_workflow
from assay.report.lines import counted, line, table

BAR_WIDTH = 10


@click.command()
@eval_argument
@click.argument("figures_path", metavar="[FILE]", required=False)
@click.option("--higher-is-better", "higher", metavar="FIGURE", multiple=True, help="For the others, lower is better.")
@with_output
def workflow(output: Output, eval_path: str, figures_path: str | None, higher: tuple[str, ...]) -> None:
    """Show workflow figures beside the scores, after importing those in FILE.

    FILE has a `period` (2026-03, 2026-W10, 2026-Q1 or its first day) and a column for each figure.
    """
    config, store = load_eval(eval_path).eval, output.store
    if figures_path:
        output.say(import_workflow(store, config.name, figures_path, config.locale, higher))
    elif higher:
        raise click.UsageError("--higher-is-better goes with a FILE to import.")
    figures = read_workflow(store, config.name)
    periods = figures["period"].unique().sort().to_list()
    scores, warning = period_scores(store, config.name, periods), workflow_warning(store, config.name)
    columns: dict[str, dict[object, str]] = {}
    for score in scores:
        cell = f"{_bar(score.pass_rate)} {percent(score.pass_rate, 0)} ({counted(score.runs, 'run')})"
        columns.setdefault(f"pass_rate of {score.system}", {})[score.period] = cell
    for (figure,), own in figures.group_by("figure", maintain_order=True):
        largest = max(map(abs, own["value"])) or 1
        columns[figure] = {period: f"{_bar(value / largest)} {value:g}" for period, _, value in own.rows()}
    rows = [[f"{period:%Y-%m-%d}", *(cells.get(period, "–") for cells in columns.values())] for period in periods]
    lines = table([["period", *columns], *rows]) if rows else [line("No figures yet. Name a FILE to import some.")]
    if rows and not scores:
        lines.append(line("No complete run falls in these periods, so there are no scores to show."))
    if warning:
        lines.append(line((f"! {warning}", "yellow")))
    output.result({"figures": figures.to_dicts(), "scores": scores, "warning": warning}, lines)


def _bar(share: float) -> str:
    return ("█" * round(share * BAR_WIDTH)).ljust(BAR_WIDTH, "·")
